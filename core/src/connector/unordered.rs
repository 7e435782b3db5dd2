//! A source whose order does not matter.

use std::path::Path;

use super::{Restored, Source, SplitOrder};
use crate::rules::Hints;
use crate::time::Timestamps;
use crate::{Result, Setup};

/// The source `S`, whose records may overtake each other. See [`unordered`](super::SourceExt::unordered).
#[derive(Debug, Clone)]
#[must_use]
pub struct Unordered<S>(pub(super) S);

impl<S: Source> Source for Unordered<S> {
    type Item = S::Item;
    type Split = S::Split;
    type Reader = S::Reader;
    const NAME: &'static str = S::NAME;
    const PARALLEL: bool = S::PARALLEL;
    const REPLAYS: bool = S::REPLAYS;
    const ORDERED: bool = false;
    const HINTS: Hints<'static> = S::HINTS;

    fn splits(&self, parallelism: usize) -> Result<Vec<S::Split>> {
        self.0.splits(parallelism)
    }

    fn split_order(&self) -> SplitOrder {
        self.0.split_order()
    }

    fn owner(split: &S::Split) -> Option<usize> {
        S::owner(split)
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        self.0.settings()
    }

    fn resume(&self, restored: &mut Restored<'_, S::Split>) -> Result<()> {
        self.0.resume(restored)
    }

    fn open(self, setup: &Setup) -> Result<S::Reader> {
        self.0.open(setup)
    }

    fn path(&self) -> Option<&Path> {
        self.0.path()
    }

    fn timestamps(&self) -> Option<Timestamps<S::Item>> {
        self.0.timestamps()
    }
}
