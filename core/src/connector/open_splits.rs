//! The splits of one reader, and the [`SplitEvent`]s that follow from what it says of them.

use std::time::Duration;

use crate::time::{SplitEvent, SplitNumbers, millis, set_or_push};

/// What a [`SourceReader`](super::SourceReader) has left after a poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// It may have more at once.
    More,
    /// It has nothing until it wakes its task.
    Pending,
    /// It has read all its splits.
    End,
}

/// Each method takes the `position` in the current poll: the number of records handed over so far.
#[derive(Debug)]
pub(crate) struct OpenSplits {
    /// What has happened during the current poll, each with its position.
    pub events: Vec<(usize, SplitEvent)>,
    /// By number. A closed split leaves a gap.
    splits: Vec<Option<Backlog>>,
    numbers: SplitNumbers,
    selected: Option<usize>,
    is_expecting: bool,
    /// Whether the last poll was pending, unless a split has opened since.
    was_pending: Option<bool>,
    /// Whether time has to wait for the reader even when it has no split.
    is_awaited: bool,
    /// The split that holds time back for such a reader. The reader does not know of it.
    stand_in: Option<usize>,
}

/// What was last said of whether a split has a backlog.
#[derive(Debug, Clone, Copy)]
enum Backlog {
    /// Unless the reader reports it, a split has a backlog while any of the reader's has.
    Inferred(bool),
    Reported(bool),
    /// It had none when the reader last checked.
    CaughtUp,
}

impl OpenSplits {
    pub fn new(is_awaited: bool) -> Self {
        Self {
            events: Vec::new(),
            splits: Vec::new(),
            numbers: SplitNumbers::default(),
            selected: None,
            is_expecting: true,
            was_pending: None,
            is_awaited,
            stand_in: None,
        }
    }

    pub fn open(&mut self, position: usize) -> usize {
        let split = self.numbers.insert(());
        set_or_push(&mut self.splits, split, Some(Backlog::Inferred(true)));
        self.events.push((position, SplitEvent::Opened(split)));
        self.was_pending = None;
        if self.selected.is_none() {
            self.select(position, split);
        }
        self.expect(position, false);
        if let Some(stand_in) = self.stand_in.take() {
            self.close(position, stand_in);
        }
        split
    }

    pub fn select(&mut self, position: usize, split: usize) {
        if self.selected.replace(split) != Some(split) {
            self.events.push((position, SplitEvent::Selected(self.selected)));
        }
    }

    pub fn report_backlog(&mut self, position: usize, split: usize, is_present: bool) {
        let Some(Some(backlog)) = self.splits.get_mut(split) else { return };
        match std::mem::replace(backlog, Backlog::Reported(is_present)) {
            Backlog::Inferred(old) | Backlog::Reported(old) if old == is_present => {}
            _ => self.events.push((position, SplitEvent::Backlog(split, is_present))),
        }
    }

    pub fn report_caught_up(&mut self, position: usize, split: usize, at: Duration) {
        let Some(Some(backlog)) = self.splits.get_mut(split) else { return };
        *backlog = Backlog::CaughtUp;
        self.events.push((position, SplitEvent::CaughtUp(split, millis(at))));
    }

    /// Whether some split was last said to have no backlog.
    pub fn lack_backlog(&self) -> bool {
        let lacks =
            |it: &Backlog| matches!(it, Backlog::Inferred(false) | Backlog::Reported(false));
        self.splits.iter().flatten().any(lacks)
    }

    pub fn close(&mut self, position: usize, split: usize) {
        if self.splits.get_mut(split).and_then(Option::take).is_some() {
            self.numbers.remove(split);
            // The reader may open its next split at once.
            self.expect(position, self.numbers.is_empty());
            self.events.push((position, SplitEvent::Closed(split)));
        }
    }

    /// Closes all the splits, and opens so many others, numbered from 0. Time waits in between.
    pub fn replace_all(&mut self, position: usize, count: usize) {
        self.expect(position, true);
        let open = self.splits.drain(..).enumerate().filter(|(_, it)| it.is_some());
        self.events.extend(open.map(|(split, _)| (position, SplitEvent::Closed(split))));
        self.numbers.clear();
        (self.selected, self.stand_in) = (None, None);
        for _ in 0..count {
            self.open(position);
        }
    }

    /// Hears that a poll has handed over so many `records`, and has returned `progress`.
    pub fn end_poll(&mut self, records: usize, progress: Progress) {
        if self.splits.is_empty() && records > 0 {
            // A reader that needs no splits is one sequence.
            self.open(0);
        }
        let is_pending = progress == Progress::Pending;
        let has_run_dry = is_pending || progress == Progress::More && self.splits.is_empty();
        if has_run_dry && self.is_expecting {
            if self.is_awaited {
                self.stand_in = Some(self.open(records));
            }
            self.expect(records, false);
        }
        if self.was_pending.replace(is_pending) != Some(is_pending) {
            for (split, backlog) in self.splits.iter_mut().enumerate() {
                if let Some(Backlog::Inferred(is_present)) = backlog
                    && std::mem::replace(is_present, !is_pending) == is_pending
                {
                    self.events.push((records, SplitEvent::Backlog(split, !is_pending)));
                }
            }
        }
    }

    fn expect(&mut self, position: usize, is_expecting: bool) {
        if std::mem::replace(&mut self.is_expecting, is_expecting) != is_expecting {
            self.events.push((position, SplitEvent::Expecting(is_expecting)));
        }
    }
}
