//! A source that makes checkpoints fall between known records.

use std::ops::Range;
use std::task::Waker;

use chainfuse::connectors::{Progress, Source, SourceOutput, SourceReader};
use chainfuse::prelude::*;

/// The numbers below 120 in three splits, of which a subtask yields ten between two checkpoints.
#[derive(Clone)]
pub struct Paced;

pub const ALL: Range<u64> = 0..120;
const BETWEEN_CHECKPOINTS: usize = 10;

impl Source for Paced {
    type Item = u64;
    type Split = Range<u64>;
    type Reader = Reader;
    const NAME: &str = "paced";

    fn splits(&self, _: usize) -> Result<Vec<Range<u64>>> {
        Ok(vec![0..5, 5..60, 60..ALL.end])
    }

    fn open(self, setup: &Setup) -> Result<Reader> {
        Ok(Reader { splits: Vec::new(), allowance: BETWEEN_CHECKPOINTS, waker: setup.waker() })
    }
}

pub struct Reader {
    splits: Vec<Range<u64>>,
    allowance: usize,
    waker: Waker,
}

impl SourceReader for Reader {
    type Item = u64;
    type Split = Range<u64>;

    fn add_split(&mut self, split: Range<u64>) -> Result<()> {
        self.splits.push(split);
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<u64>) -> Result<Progress> {
        self.splits.retain(|split| !split.is_empty());
        let Some(split) = self.splits.last_mut() else { return Ok(Progress::End) };
        let Some(left) = self.allowance.checked_sub(1) else { return Ok(Progress::Pending) };
        self.allowance = left;
        out.extend(split.next());
        Ok(Progress::More)
    }

    fn remaining(&mut self) -> Result<Vec<Range<u64>>> {
        self.allowance = BETWEEN_CHECKPOINTS;
        self.waker.wake_by_ref();
        Ok(self.splits.clone())
    }
}
