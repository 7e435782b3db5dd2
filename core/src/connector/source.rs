//! Where records enter a job.

use crate::fusion::{Chunk, Failed, Setup, Timekeeper, bulk};
use crate::rules::Hints;
use crate::{BoxError, Record, Result};

/// Where a stream's records come from.
///
/// A source is cut into splits once, before the job starts. Each subtask opens one reader and is
/// handed some of the splits, perhaps none. The two sides share nothing but the splits, which are
/// records so that they can cross processes. A checkpoint stores what
/// [remains](SourceReader::remaining) of them, and a restored job deals that out in place of a new list.
///
/// A source that grows, as a watched folder does, gives each split an [owner](Source::owner). Every
/// reader then looks for new splits, and [starts](SourceOutput::start_split) those that it owns.
///
/// ```
/// use std::ops::Range;
///
/// use chainfuse::connectors::{Progress, Source, SourceOutput, SourceReader};
/// use chainfuse::prelude::*;
///
/// #[derive(Clone)]
/// struct Hundreds(u64);
///
/// impl Source for Hundreds {
///     type Item = u64;
///     type Split = Range<u64>;
///     type Reader = Counter;
///     const NAME: &str = "hundreds";
///
///     fn splits(&self, _parallelism: usize) -> Result<Vec<Range<u64>>> {
///         Ok((0..self.0).map(|n| 100 * n..100 * (n + 1)).collect())
///     }
///
///     fn open(self, _: &Setup) -> Result<Counter> {
///         Ok(Counter(Vec::new()))
///     }
/// }
///
/// struct Counter(Vec<Range<u64>>);
///
/// impl SourceReader for Counter {
///     type Item = u64;
///     type Split = Range<u64>;
///
///     fn add_split(&mut self, split: Range<u64>) -> Result<()> {
///         self.0.push(split);
///         Ok(())
///     }
///
///     fn poll(&mut self, out: &mut SourceOutput<u64>) -> Result<Progress> {
///         let Some(split) = self.0.last_mut() else { return Ok(Progress::End) };
///         let room = out.room();
///         out.extend(split.take(room));
///         self.0.pop_if(|split| split.is_empty());
///         Ok(Progress::More)
///     }
///
///     fn remaining(&mut self) -> Result<Vec<Range<u64>>> {
///         Ok(self.0.clone())
///     }
/// }
///
/// let numbers = collect();
/// Job::build("count", |env| {
///     env.source(Hundreds(3)).sink(numbers.clone());
/// })?
/// .run(Config::new())?;
/// assert_eq!(numbers.take().len(), 300);
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "a source is a connector such as `iter(..)` or `files(..).lines()`, \
            or an `#[operator]` function that returns an iterator"
)]
pub trait Source: Clone + Send + 'static {
    /// The records that it yields.
    type Item: Record;
    /// A part of the input that one subtask can read alone.
    type Split: Record;
    /// What reads the splits of one subtask.
    type Reader: SourceReader<Item = Self::Item, Split = Self::Split>;

    /// Its name in plans and errors, unless the job gives another.
    const NAME: &'static str;
    /// False if only one subtask can read it. It then has parallelism 1 whatever the job's is.
    const PARALLEL: bool = true;
    /// False if it cannot go back to a position, as a socket cannot. It then has no state, starts
    /// anew after a restore, and is named at start-up as one that can lose or repeat records.
    const REPLAYS: bool = true;
    #[doc(hidden)]
    const HINTS: Hints<'static> = Hints::named(Self::NAME);

    /// Lists the splits, which are dealt out in turn to `parallelism` subtasks.
    fn splits(&self, parallelism: usize) -> Result<Vec<Self::Split>>;

    /// The subtask that has to read `split`, taken modulo the parallelism, if it is not just any.
    /// Restored splits stay with their subtasks, so a later build has to give the same answer.
    fn owner(_split: &Self::Split) -> Option<usize> {
        None
    }

    /// Creates the reader of one subtask, on that subtask's thread.
    fn open(self, setup: &Setup) -> Result<Self::Reader>;

    #[doc(hidden)]
    fn timekeeper(&self) -> Option<Box<dyn Timekeeper<Self::Item>>> {
        None
    }
}

/// Reads the splits of one subtask of a [`Source`].
pub trait SourceReader: 'static {
    /// The records that it yields.
    type Item;
    /// The splits that it reads.
    type Split;

    /// Takes on one more split.
    fn add_split(&mut self, split: Self::Split) -> Result<()>;

    /// Hands over the records that are at hand, up to [`out.room()`](SourceOutput::room).
    ///
    /// It must not wait for more. With none at hand it returns [`Progress::Pending`] and later
    /// wakes [`Setup::waker`]. Records handed over before an error still go on.
    fn poll(&mut self, out: &mut SourceOutput<Self::Item>) -> Result<Progress>;

    /// Its unfinished splits, each starting just after the last record that was handed over.
    ///
    /// It is called between polls, for each checkpoint, if the source [replays](Source::REPLAYS).
    fn remaining(&mut self) -> Result<Vec<Self::Split>>;

    /// Hears that the checkpoint with these `splits` is complete, so that what came before them will
    /// not be read again and may be acknowledged.
    fn checkpointed(&mut self, _splits: Vec<Self::Split>) -> Result<()> {
        Ok(())
    }

    /// What metrics call the split with that [number](SourceOutput::select_split).
    fn name_of_split(&self, _split: usize) -> Option<String> {
        None
    }

    /// Releases what the reader holds, however the job ends.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What a [`SourceReader`] has left after a poll.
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

/// Takes the records of one poll.
#[derive(Debug)]
pub struct SourceOutput<T> {
    pub(crate) chunk: Chunk<T>,
    pub(crate) limit: usize,
    /// Each with the number of records that come before it.
    pub(crate) notes: Vec<(usize, SplitNote)>,
    /// Present if the job takes bad records as a stream.
    pub(crate) rejected: Option<Vec<Failed<String>>>,
    /// How many split numbers have been given out, and those that are free again.
    numbered: usize,
    finished: Vec<usize>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum SplitNote {
    Started(usize),
    Next(usize),
    Finished(usize),
}

impl<T> SourceOutput<T> {
    pub(crate) fn new(takes_rejected: bool) -> Self {
        Self {
            chunk: Chunk::new(),
            limit: 0,
            notes: Vec::new(),
            rejected: takes_rejected.then(Vec::new),
            numbered: 0,
            finished: Vec::new(),
        }
    }

    /// How many more records this poll should hand over at most.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.chunk.len())
    }

    /// Says which split the records from now on come from, so that each has its own watermark.
    ///
    /// A reader's splits are numbered from 0, in the order in which it was given them. Records come
    /// from the first until this is called.
    pub fn select_split(&mut self, split: usize) {
        self.notes.push((self.chunk.len(), SplitNote::Next(split)));
    }

    /// Says that the reader has found a split on its own, and returns the number for it.
    pub fn start_split(&mut self) -> usize {
        let split = self.finished.pop().unwrap_or(self.numbered);
        self.numbered = self.numbered.max(split + 1);
        self.notes.push((self.chunk.len(), SplitNote::Started(split)));
        split
    }

    /// Says, once, that a split has no more records. It no longer holds time back, and its number
    /// may be given to another.
    pub fn finish_split(&mut self, split: usize) {
        self.finished.extend((split < self.numbered).then_some(split));
        self.notes.push((self.chunk.len(), SplitNote::Finished(split)));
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
        bulk::extend(&mut self.chunk.records, records.into_iter());
    }
}
