//! A source that waits for a checkpoint after each round of numbers, and can fail after any.

use std::task::Waker;

use chainfuse::connectors::{Progress, Source, SourceOutput, SourceReader};
use chainfuse::prelude::*;

/// The numbers from zero on, in one split.
#[derive(Clone)]
pub struct Rounds {
    /// Where each round ends. Without checkpoints they follow each other at once.
    ends: Vec<u64>,
    fails_at: Option<u64>,
}

impl Rounds {
    /// Rounds of these `lengths`.
    pub fn new(lengths: impl IntoIterator<Item = u64>) -> Self {
        let ends =
            lengths.into_iter().scan(0, |end, length| Some(*end + length).inspect(|it| *end = *it));
        Self { ends: ends.collect(), fails_at: None }
    }

    /// Fails instead of starting round `number`, once the checkpoint before that is complete.
    pub fn failing_before(&self, number: usize) -> Self {
        Self { fails_at: Some(self.ends[number - 1]), ..self.clone() }
    }

    pub fn end(&self) -> u64 {
        self.ends[self.ends.len() - 1]
    }
}

impl Source for Rounds {
    type Item = u64;
    type Split = u64;
    type Reader = Reader;
    const NAME: &str = "rounds";

    fn splits(&self, _: usize) -> Result<Vec<u64>> {
        Ok(vec![0])
    }

    fn open(self, setup: &Setup) -> Result<Reader> {
        let (waits, waker) = (setup.is_checkpointed(), setup.waker());
        Ok(Reader { rounds: self, next: None, confirmed: 0, waits, waker })
    }
}

pub struct Reader {
    rounds: Rounds,
    next: Option<u64>,
    /// The position in the last complete checkpoint.
    confirmed: u64,
    waits: bool,
    waker: Waker,
}

impl SourceReader for Reader {
    type Item = u64;
    type Split = u64;

    fn add_split(&mut self, next: u64) -> Result<()> {
        (self.next, self.confirmed) = (Some(next), next);
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<u64>) -> Result<Progress> {
        let Some(next) = self.next.filter(|&next| next < self.rounds.end()) else {
            return Ok(Progress::End);
        };
        if self.waits && self.confirmed < next && self.rounds.ends.contains(&next) {
            return Ok(Progress::Pending);
        }
        if self.rounds.fails_at == Some(next) {
            return Err("it is told to fail".into());
        }
        let end = self.rounds.ends[self.rounds.ends.partition_point(|&end| end <= next)];
        let end = end.min(next + out.room() as u64);
        out.extend(next..end);
        self.next = Some(end);
        Ok(Progress::More)
    }

    fn remaining(&mut self) -> Result<Vec<u64>> {
        Ok(self.next.into_iter().collect())
    }

    fn checkpointed(&mut self, splits: Vec<u64>) -> Result<()> {
        self.confirmed = splits.first().copied().unwrap_or(self.confirmed);
        self.waker.wake_by_ref();
        Ok(())
    }
}
