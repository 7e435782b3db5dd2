//! Which split of its source each record of a stream comes from.
//!
//! Watermarks are kept for each split, and may be derived several operators after the source. So the
//! source describes its splits in [`SplitEvent`]s, which travel between the records.

use serde::{Deserialize, Serialize};

/// News of the splits of a stream. A split's number is free for another once it is closed.
///
/// A stream starts out expecting splits, with none open and none selected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SplitEvent {
    /// Whether splits may be about to open. Time waits for them.
    Expecting(bool),
    /// A split starts, with a backlog. Its number is the next one, or that of a closed split.
    Opened(usize),
    /// The records from here on come from this split. Records of no split move no watermark.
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
    /// Describes a stream with no source of its own, such as a window's output, as a single split.
    pub const SINGLE_SPLIT: [Self; 4] =
        [Self::Opened(0), Self::Selected(Some(0)), Self::Backlog(0, false), Self::Expecting(false)];
}

/// The numbers of the open splits. Those of closed ones are reused, so that tables by split stay small.
pub(crate) type SplitNumbers = slab::Slab<()>;

/// Stores `value` under the number of a split that has just opened, which is a reused one or the next.
pub(crate) fn set_or_push<T>(by_split: &mut Vec<T>, split: usize, value: T) {
    match by_split.get_mut(split) {
        Some(old) => *old = value,
        None => by_split.push(value),
    }
}

/// Merges the [`SplitEvent`]s of several channels into one stream's, and renumbers the splits, whose
/// numbers would clash.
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
                let merged = self.numbers.insert(());
                set_or_push(&mut own.merged, split, Some(merged));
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
                self.numbers.remove(merged);
                Some(SplitEvent::Closed(merged))
            }
        }
    }

    /// The event that selects the split of the next records of `channel`, unless that is selected already.
    #[inline]
    pub fn select(&mut self, channel: usize) -> Option<SplitEvent> {
        let split = self.channels.get(channel).and_then(|own| *own.merged.get(own.selected?)?);
        (std::mem::replace(&mut self.selected, split) != split)
            .then_some(SplitEvent::Selected(split))
    }

    /// Closes the splits of `channel`, which has ended. The last channel needs no events, since the stream
    /// ends with it.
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::{SplitEvent, SplitMerger, SplitNumbers};

    /// What the events of one stream have said. Each open split has a name, and whether it has a backlog.
    #[derive(Default)]
    struct Listener {
        open: BTreeMap<usize, (u32, bool)>,
        selected: Option<usize>,
        has_all_splits: bool,
    }

    impl Listener {
        fn hear(&mut self, event: SplitEvent, name: u32) {
            match event {
                SplitEvent::Expecting(is_expecting) => self.has_all_splits = !is_expecting,
                SplitEvent::Opened(split) => {
                    assert_eq!(self.open.insert(split, (name, true)), None);
                }
                SplitEvent::Selected(split) => self.selected = split,
                SplitEvent::Backlog(split, has_backlog) => {
                    self.open.get_mut(&split).unwrap().1 = has_backlog;
                }
                SplitEvent::CaughtUp(split, _) => self.open.get_mut(&split).unwrap().1 = false,
                SplitEvent::Closed(split) => _ = self.open.remove(&split).unwrap(),
            }
        }

        fn source_of_records(&self) -> Option<u32> {
            Some(self.open.get(&self.selected?)?.0)
        }
    }

    #[test]
    fn the_merged_stream_has_the_splits_of_all_its_channels() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut channels: Vec<(Listener, SplitNumbers)> =
                (0..random.usize(1..5)).map(|_| Default::default()).collect();
            let (mut merger, mut whole) = (SplitMerger::new(channels.len()), Listener::default());
            let mut unfinished: Vec<_> = (0..channels.len()).collect();
            for name in 0..200 {
                let channel = *random.choice(&unfinished).unwrap();
                let (own, numbers) = &mut channels[channel];
                let event = match (random.u8(..50), random.choice(own.open.keys().copied())) {
                    (0, _) if unfinished.len() > 1 => {
                        unfinished.retain(|&other| other != channel);
                        *own = Listener { has_all_splits: true, ..Listener::default() };
                        merger
                            .finish(channel)
                            .into_iter()
                            .for_each(|event| whole.hear(event, name));
                        continue;
                    }
                    (0..10, _) => SplitEvent::Expecting(random.bool()),
                    (10..20, Some(split)) => SplitEvent::Selected(Some(split)),
                    (20..27, Some(split)) => SplitEvent::Backlog(split, random.bool()),
                    (27..30, Some(split)) => SplitEvent::CaughtUp(split, name.into()),
                    (30..40, Some(split)) => {
                        numbers.remove(split);
                        SplitEvent::Closed(split)
                    }
                    _ => SplitEvent::Opened(numbers.insert(())),
                };
                own.hear(event, name);
                let told =
                    merger.translate(channel, event).into_iter().chain(merger.select(channel));
                told.for_each(|event| whole.hear(event, name));

                assert_eq!(whole.source_of_records(), own.source_of_records(), "seed {seed}");
                assert_eq!(
                    whole.has_all_splits,
                    channels.iter().all(|(own, _)| own.has_all_splits)
                );
                let splits: BTreeMap<_, _> =
                    channels.iter().flat_map(|(own, _)| own.open.values().copied()).collect();
                assert_eq!(splits, whole.open.values().copied().collect(), "seed {seed}");
            }
        }
    }
}
