//! Where records enter a job.

use std::path::Path;
use std::time::Duration;

use super::open_splits::OpenSplits;
use super::{Restored, SplitOrder};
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
///
///     fn is_bounded(&self) -> bool {
///         true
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
    /// False if its records have no order to keep, as after [`unordered`](super::SourceExt::unordered).
    const ORDERED: bool = true;
    #[doc(hidden)]
    const HINTS: Hints<'static> = Hints::named(Self::NAME);

    /// Lists the splits, cut for `parallelism` subtasks. They are dealt out in turn.
    fn splits(&self, parallelism: usize) -> Result<Vec<Self::Split>>;

    /// How its splits make up its input, and so which order the job has to keep. A source that wraps
    /// another gives that one's answer.
    fn split_order(&self) -> SplitOrder {
        SplitOrder::Concurrent
    }

    /// The subtask that has to read `split`, taken modulo the number of [readers](Setup::readers),
    /// if it is not just any.
    fn owner(_split: &Self::Split) -> Option<usize> {
        None
    }

    /// The options that give its positions their meaning, by name. Each checkpoint stores them for
    /// [`resume`](Self::resume).
    fn settings(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Brings what a checkpoint holds up to date with the input, before that is dealt out. An error
    /// refuses the checkpoint.
    ///
    /// ```
    /// # use chainfuse::{connectors::Restored, prelude::*};
    /// # struct Tables { schema: String }
    /// # impl Tables {
    /// // Each split is the name of a table and the next row in it.
    /// fn resume(&self, restored: &mut Restored<'_, (String, u64)>) -> Result<()> {
    ///     if restored.settings.get("schema").is_some_and(|old| *old != self.schema) {
    ///         return Err("`schema` has changed since the checkpoint".into());
    ///     }
    ///     let mut tables = restored.list()?;
    ///     tables.retain(|(table, _)| restored.splits().all(|(known, _)| known != table));
    ///     restored.added = tables;
    ///     Ok(())
    /// }
    /// # }
    /// ```
    fn resume(&self, _restored: &mut Restored<'_, Self::Split>) -> Result<()> {
        Ok(())
    }

    /// Creates the reader of one subtask, on that subtask's thread.
    fn open(self, setup: &Setup) -> Result<Self::Reader>;

    /// Where its files are, so that a URI is refused before the job creates anything.
    #[doc(hidden)]
    fn path(&self) -> Option<&Path> {
        None
    }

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

    /// Whether its input is known to end, and another run could read it again, as a file can be.
    ///
    /// It is asked once, when the reader has been given its splits. If all readers say so, a run
    /// that is interrupted and stores no state publishes nothing, rather than a part of its result.
    fn is_bounded(&self) -> bool {
        false
    }

    /// Where a new reader would start if the job restarted now. A job does not restart by itself where
    /// that would skip or repeat records.
    ///
    /// It is asked around each poll, and after [`close`](Self::close). For a source that does not
    /// [replay](Source::REPLAYS), the default counts as [`Reopening::Unknown`].
    fn reopening(&self) -> Reopening {
        Reopening::AtCheckpoint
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

/// Where a reader starts that takes over from another in the same process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reopening {
    /// At the positions in the checkpoint, as in a file.
    AtCheckpoint,
    /// After the last record that was handed over, as in a channel.
    AtNextRecord,
    /// At the first record of the input, as a function does that is called again.
    AtStart,
    /// Anywhere, as on a socket, or where records that were read ahead are lost.
    Unknown,
}

/// Takes the records of one poll.
#[derive(Debug)]
pub struct SourceOutput<T> {
    pub(crate) chunk: Chunk<T>,
    pub(crate) limit: usize,
    pub(crate) splits: OpenSplits,
    /// Present if the job takes bad records as a stream.
    pub(crate) rejected: Option<Vec<Failed<String>>>,
}

impl<T> SourceOutput<T> {
    /// If its reader `is_awaited`, time waits for it even while it has no split.
    pub(crate) fn new(takes_rejected: bool, is_awaited: bool) -> Self {
        Self {
            chunk: Chunk::new(),
            limit: 0,
            splits: OpenSplits::new(is_awaited),
            rejected: takes_rejected.then(Vec::new),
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
    /// A split of which it never says so has a backlog unless the last poll was [pending](Progress::Pending).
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
        bulk::extend(&mut self.chunk.records, records.into_iter());
    }
}
