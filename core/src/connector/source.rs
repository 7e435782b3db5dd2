//! Where records enter a job.

use std::path::Path;

use super::{Progress, Restored, SourceOutput, SplitOrder};
use crate::rules::Hints;
use crate::time::Timestamps;
use crate::{Record, Result, Setup};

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
/// A source that wraps another forwards every constant and method, and so does its reader.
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
    /// The options of an `#[operator]` that is a source, such as its uid. A wrapper passes on those of
    /// the source inside, and any other source keeps the default.
    const HINTS: Hints<'static> = Hints::named(Self::NAME);

    /// Lists the splits, cut for `parallelism` subtasks. They are dealt out in turn.
    fn splits(&self, parallelism: usize) -> Result<Vec<Self::Split>>;

    /// Lists the splits in place of [`splits`](Self::splits) if a later operator goes by event time.
    ///
    /// A subtask that is far ahead in event time is paused. So a source whose input tends to be in the order
    /// of time cuts many short splits here, and its subtasks go through it side by side.
    fn stripes(&self, parallelism: usize) -> Result<Vec<Self::Split>> {
        self.splits(parallelism)
    }

    /// How its splits make up its input, and so which order the job has to keep. A source that wraps
    /// another gives that one's answer.
    fn split_order(&self) -> SplitOrder {
        SplitOrder::Concurrent
    }

    /// Whether it is known never to end. Batch mode then refuses the job while it plans, and a cluster does not take a
    /// stopped run for a finished one.
    fn is_endless(&self) -> bool {
        false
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

    /// The local file, folder or glob that it reads, if any. A URI there is refused before the job creates
    /// anything.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// How its records get their event time, if [`event_time`](super::SourceExt::event_time) has been
    /// called on it. Only a wrapper implements it, by returning that of the source inside.
    ///
    /// A wrapper that changes the records cannot, so call `event_time` on the wrapper then. Without
    /// either, the stream has no timestamps, and whatever needs them is refused when the job is built.
    fn timestamps(&self) -> Option<Timestamps<Self::Item>> {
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

    /// Whether batch mode has to refuse it, since it may never end. It is asked like [`is_bounded`](Self::is_bounded),
    /// and differs for input that ends but cannot be read again, such as a pipe.
    fn is_endless(&self) -> bool {
        !self.is_bounded()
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
