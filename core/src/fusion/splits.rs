//! Which split of its source each record of a stream comes from.
//!
//! Watermarks are kept for each split, and may be derived several operators after the source. So the
//! source describes its splits in [`SplitEvent`]s, which travel between the records.

use super::Signal;

/// News of the splits of a stream. A split's number is free for another once it is closed.
///
/// A stream starts out expecting splits, with none open and none selected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum SplitEvent {
    /// Whether splits may be about to open. Time waits for them.
    Expecting(bool),
    /// A split starts, with a backlog. Its number is the next or a free one.
    Opened(usize),
    /// The records from here on come from this split. Those from none move no watermark.
    Selected(Option<usize>),
    /// Whether a split may have unread records. While it may, it is not idle.
    Backlog(usize, bool),
    /// A split had no unread records at this millisecond of its reader's clock. That clock measures
    /// its silence, so neither a delay on the way nor a server that stops answering adds to it.
    CaughtUp(usize, i64),
    /// A split has no more records.
    Closed(usize),
}

impl SplitEvent {
    /// The signals that make a stream with no source of its own one split.
    pub fn one_sequence() -> impl Iterator<Item = Signal> {
        [Self::Opened(0), Self::Selected(Some(0)), Self::Backlog(0, false), Self::Expecting(false)]
            .into_iter()
            .map(Signal::Split)
    }
}

/// Gives out the lowest numbers that do, so that tables by split stay small.
#[derive(Debug, Default)]
pub(crate) struct SplitNumbers {
    given: usize,
    free: Vec<usize>,
}

impl SplitNumbers {
    pub fn take(&mut self) -> usize {
        let number = self.free.pop().unwrap_or(self.given);
        self.given = self.given.max(number + 1);
        number
    }

    pub fn release(&mut self, number: usize) {
        self.free.push(number);
    }

    pub fn in_use(&self) -> usize {
        self.given - self.free.len()
    }
}

/// Puts `value` at the place of a split that has just opened.
pub(crate) fn put<T>(by_split: &mut Vec<T>, split: usize, value: T) {
    match by_split.get_mut(split) {
        Some(old) => *old = value,
        None => by_split.push(value),
    }
}

/// Makes one stream's [`SplitEvent`]s of those of several channels, whose numbers would clash.
#[derive(Debug)]
pub struct SplitMerger {
    channels: Vec<ChannelSplits>,
    numbers: SplitNumbers,
    /// The number of channels that expect splits.
    expecting: usize,
    unfinished: usize,
    selected: Option<usize>,
}

#[derive(Debug, Clone)]
struct ChannelSplits {
    /// The merged number of each open split, by the channel's own.
    merged: Vec<Option<usize>>,
    selected: Option<usize>,
    is_expecting: bool,
}

impl SplitMerger {
    /// A merger of so many `channels`, none of which has said anything yet.
    pub fn new(channels: usize) -> Self {
        let channel = ChannelSplits { merged: Vec::new(), selected: None, is_expecting: true };
        let numbers = SplitNumbers::default();
        Self {
            channels: vec![channel; channels],
            numbers,
            expecting: channels,
            unfinished: channels,
            selected: None,
        }
    }

    /// What `event`, which has come on `channel`, means for the merged stream.
    pub fn translate(&mut self, channel: usize, event: SplitEvent) -> Option<SplitEvent> {
        let own = &mut self.channels[channel];
        match event {
            SplitEvent::Expecting(is_expecting) => {
                let was_expecting = std::mem::replace(&mut own.is_expecting, is_expecting);
                let others = self.expecting - usize::from(was_expecting);
                self.expecting = others + usize::from(is_expecting);
                (others == 0 && is_expecting != was_expecting).then_some(event)
            }
            SplitEvent::Opened(split) => {
                let merged = self.numbers.take();
                put(&mut own.merged, split, Some(merged));
                Some(SplitEvent::Opened(merged))
            }
            SplitEvent::Selected(split) => {
                own.selected = split;
                None
            }
            SplitEvent::Backlog(split, has_backlog) => {
                Some(SplitEvent::Backlog((*own.merged.get(split)?)?, has_backlog))
            }
            SplitEvent::CaughtUp(split, at) => {
                Some(SplitEvent::CaughtUp((*own.merged.get(split)?)?, at))
            }
            SplitEvent::Closed(split) => {
                let merged = own.merged.get_mut(split)?.take()?;
                self.numbers.release(merged);
                Some(SplitEvent::Closed(merged))
            }
        }
    }

    /// What has to come before the next records of `channel`.
    #[inline]
    pub fn select(&mut self, channel: usize) -> Option<SplitEvent> {
        let split = self.channels.get(channel).and_then(|own| *own.merged.get(own.selected?)?);
        (std::mem::replace(&mut self.selected, split) != split)
            .then_some(SplitEvent::Selected(split))
    }

    /// What follows from the end of `channel`. That of the last ends the stream, which says it all.
    pub fn finish(&mut self, channel: usize) -> Vec<SplitEvent> {
        self.unfinished -= 1;
        if self.unfinished == 0 {
            return Vec::new();
        }
        let closed = (0..self.channels[channel].merged.len()).map(SplitEvent::Closed);
        let events = closed.chain([SplitEvent::Expecting(false)]);
        events.filter_map(|event| self.translate(channel, event)).collect()
    }
}
