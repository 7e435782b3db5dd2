//! Iterators as sources.

use std::fmt;

use chainfuse_core::Setup;
use chainfuse_core::connector::{Progress, Reopening, Source, SourceOutput, SourceReader};
use chainfuse_core::{BoxError, Record, Result};
use derive_where::derive_where;

use crate::background::BackgroundReader;
use crate::lease::SharedInput;

/// A source of the items of `records`, read once by one subtask.
///
/// An iterator that promises no items (the lower bound of its `size_hint` is 0) may have to wait
/// for them, as a channel's receiver does. It is read on a thread of its own, so that its records
/// go on at once and a failing job does not wait for it. Any other is read inside the chain.
///
/// It is [bounded](SourceReader::is_bounded) if its `size_hint` has an upper bound. Batch mode refuses it if that
/// says that it has no end, as for `0..` and `repeat`.
///
/// ```
/// # use chainfuse::prelude::*;
/// let (sender, receiver) = std::sync::mpsc::channel();
/// let lengths = collect();
/// let running = Job::build("lengths", |env| {
///     env.source(iter(receiver)).map(|word: String| word.len()).sink(lengths.clone());
/// })?
/// .start(Config::new())?;
/// sender.send("four".to_owned())?;
/// drop(sender);
/// running.wait()?;
/// assert_eq!(lengths.take(), [4]);
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
pub fn iter<I>(records: I) -> Iter<I::IntoIter>
where
    I: IntoIterator<Item: Record, IntoIter: Send + 'static>,
{
    Iter(SharedInput::new(records.into_iter()))
}

/// The source that [`iter`] returns.
#[derive_where(Clone)]
pub struct Iter<I>(SharedInput<I>);

impl<I: Iterator<Item: Record> + Send + 'static> Source for Iter<I> {
    type Item = I::Item;
    type Split = ();
    type Reader = IterReader<I::Item>;
    const NAME: &'static str = "iter";
    const PARALLEL: bool = false;
    const REPLAYS: bool = false;

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn open(self, setup: &Setup) -> Result<Self::Reader> {
        let records = self.0.lease().ok_or("this iterator is being read already")?;
        // A background thread reads ahead, and the records that it has taken are lost with it.
        let reopening =
            if may_block(&records) { Reopening::Unknown } else { Reopening::AtNextRecord };
        Ok(IterReader { reopening, ..IterReader::new(records, setup)? })
    }
}

impl<I> fmt::Debug for Iter<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// Reads an iterator whose type cannot be named, with one indirect call per chunk.
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct IterReader<T> {
    poll: Box<Poll<T>>,
    is_bounded: bool,
    is_endless: bool,
    reopening: Reopening,
}

type Poll<T> = dyn FnMut(&mut SourceOutput<T>) -> Result<Progress>;

impl<T: Send + 'static> IterReader<T> {
    /// Reads `records` as [`iter`] describes. A source function makes them anew for each reader.
    pub fn new<I>(records: I, setup: &Setup) -> Result<Self>
    where
        I: IntoIterator<Item = T, IntoIter: Send + 'static>,
    {
        let mut records = records.into_iter();
        let (is_bounded, is_endless) = (is_bounded(&records), is_endless(&records));
        if may_block(&records) {
            return Self::on_own_thread(move || records.map(Ok), is_bounded, setup);
        }
        let poll = Box::new(move |out: &mut SourceOutput<T>| {
            let room = out.room();
            out.extend(records.by_ref().take(room));
            Ok(if out.room() == 0 { Progress::More } else { Progress::End })
        });
        Ok(Self { poll, is_bounded, is_endless, reopening: Reopening::AtStart })
    }

    /// Like [`new`](Self::new), for items that may be errors. The first error fails the job.
    pub fn fallible<I, E>(records: I, setup: &Setup) -> Result<Self>
    where
        I: IntoIterator<Item = Result<T, E>, IntoIter: Send + 'static>,
        E: Into<BoxError> + 'static,
    {
        let mut records = records.into_iter().map(|record| record.map_err(Into::into));
        let (is_bounded, is_endless) = (is_bounded(&records), is_endless(&records));
        if may_block(&records) {
            return Self::on_own_thread(move || records, is_bounded, setup);
        }
        let poll = Box::new(move |out: &mut SourceOutput<T>| {
            for record in records.by_ref().take(out.room()) {
                out.emit(record?);
            }
            Ok(if out.room() == 0 { Progress::More } else { Progress::End })
        });
        Ok(Self { poll, is_bounded, is_endless, reopening: Reopening::AtStart })
    }

    pub(crate) fn on_own_thread<I>(
        open: impl FnOnce() -> I + Send + 'static,
        is_bounded: bool,
        setup: &Setup,
    ) -> Result<Self>
    where
        I: Iterator<Item = Result<T>>,
    {
        let mut background = BackgroundReader::start(setup.waker(), open)?;
        // An unbounded iterator may be a pipe or a queue, which would not replay its records.
        let reopening = if is_bounded { Reopening::AtStart } else { Reopening::Unknown };
        Ok(Self {
            poll: Box::new(move |out| background.poll(out)),
            is_bounded,
            is_endless: false,
            reopening,
        })
    }
}

fn is_bounded(records: &impl Iterator) -> bool {
    records.size_hint().1.is_some()
}

fn is_endless(records: &impl Iterator) -> bool {
    records.size_hint() == (usize::MAX, None)
}

fn may_block(records: &impl Iterator) -> bool {
    records.size_hint().0 == 0
}

impl<T: 'static> SourceReader for IterReader<T> {
    type Item = T;
    type Split = ();

    fn add_split(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn remaining(&mut self) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        (self.poll)(out)
    }

    fn is_bounded(&self) -> bool {
        self.is_bounded
    }

    fn is_endless(&self) -> bool {
        self.is_endless
    }

    fn reopening(&self) -> Reopening {
        self.reopening
    }
}
