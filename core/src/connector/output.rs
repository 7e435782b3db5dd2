//! What a source reader hands its records to.

use std::time::Duration;

use super::open_splits::OpenSplits;
use crate::record::{Chunk, Failed};
use crate::time::Preview;
use crate::{BoxError, Result, Timestamp, simd};

/// Takes the records of one [poll](super::SourceReader::poll).
#[derive(derive_more::Debug)]
pub struct SourceOutput<T> {
    pub(crate) chunk: Chunk<T>,
    pub(crate) limit: usize,
    pub(crate) splits: OpenSplits,
    /// Present if the job takes bad records as a stream.
    pub(crate) rejected: Option<Vec<Failed<String>>>,
    #[debug(skip)]
    pub(crate) preview: Option<Preview<T>>,
    pub(crate) can_interleave: bool,
    pub(crate) reached: Option<Timestamp>,
}

impl<T> SourceOutput<T> {
    /// If `is_awaited`, event time waits for the reader even while it has no split.
    pub(crate) fn new(takes_rejected: bool, is_awaited: bool) -> Self {
        Self {
            chunk: Chunk::default(),
            limit: 0,
            splits: OpenSplits::new(is_awaited),
            preview: None,
            can_interleave: false,
            reached: None,
            rejected: takes_rejected.then(Vec::new),
        }
    }

    /// How many more records this poll should hand over at most.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.chunk.len())
    }

    /// Whether the reader may hand over several splits as one, in the order of [`time_of`](Self::time_of).
    /// It may if the source has [bounded](crate::time::Watermarks::bounded) watermarks and no later operator
    /// tells its splits apart.
    pub fn can_merge(&self) -> bool {
        self.preview.is_some()
    }

    /// The event time that `record` will get. It is [`Timestamp::MIN`] for a record that will move no
    /// watermark, and for all unless the reader [can merge](Self::can_merge).
    #[inline]
    pub fn time_of(&mut self, record: &T) -> Timestamp {
        self.preview.as_mut().map_or(Timestamp::MIN, |preview| preview.time_of(record))
    }

    /// Whether the reader may take its splits in any order, and had best go on with the one that is furthest
    /// behind, by [`time_reached`](Self::time_reached). A later operator then holds less state.
    pub fn can_interleave(&self) -> bool {
        self.can_interleave
    }

    /// About the event time that the last poll's split has reached, if that poll has shown it. It is known also
    /// where `event_time` is on the stream, as long as that is in the source's chain.
    pub fn time_reached(&self) -> Option<Timestamp> {
        self.reached
    }

    /// Says which split the records from now on come from, so that each has its own watermark.
    ///
    /// A reader's splits are numbered from 0, in the order in which it was given them. Records come
    /// from the first until this is called.
    pub fn select_split(&mut self, split: usize) {
        self.splits.select(self.chunk.len(), split);
    }

    /// Says that the reader has found a split on its own, and returns the number for it.
    pub fn start_split(&mut self) -> usize {
        self.splits.open(self.chunk.len())
    }

    /// Says whether a split may have records that have not been handed over, as it may while their
    /// server is away. Until the reader says that it has none, the split is not
    /// [idle](crate::time::Watermarks::idle_after).
    ///
    /// A split of which it never says so has a backlog unless the last poll was [pending](super::Progress::Pending).
    pub fn report_backlog(&mut self, split: usize, has_backlog: bool) {
        self.splits.report_backlog(self.chunk.len(), split, has_backlog);
    }

    /// Says that a split had no unread records when the reader last asked its server. That was `at`
    /// this time of any steady clock, which had best stand still while the server is away.
    ///
    /// The split is [idle](crate::time::Watermarks::idle_after) once such reports span enough time
    /// with no record between them, and until a record or a [backlog](Self::report_backlog).
    pub fn report_caught_up(&mut self, split: usize, at: Duration) {
        self.splits.report_caught_up(self.chunk.len(), split, at);
    }

    /// Says, once, that a split has no more records. It no longer holds time back, and its number
    /// may be given to another.
    pub fn finish_split(&mut self, split: usize) {
        self.splits.close(self.chunk.len(), split);
    }

    /// Hands over one record.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.chunk.records.push(record);
    }

    /// Hands over `input` that is no valid record. That takes up room as a record does.
    ///
    /// Unless the job has split off what fails, it gives `error` back, for the poll to return.
    #[cold]
    pub fn reject(&mut self, input: String, error: BoxError) -> Result<()> {
        let Some(rejected) = &mut self.rejected else { return Err(error) };
        rejected.push(Failed::new(input, error));
        self.limit = self.limit.saturating_sub(1);
        Ok(())
    }
}

impl<T> Extend<T> for SourceOutput<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        simd::extend(&mut self.chunk.records, records.into_iter());
    }
}
