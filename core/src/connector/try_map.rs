//! A source whose records are converted as they are read.

use std::marker::PhantomData;
use std::mem::swap;

use derive_where::derive_where;

use super::adapters::as_inner_source;
use super::{Progress, Reopening, Source, SourceOutput, SourceReader};
use crate::{Parameter, Record, Result, Setup};

/// The source `S` with records `U`. See [`try_map`](super::SourceExt::try_map).
#[derive_where(Clone; S, F)]
#[derive_where(Debug; S)]
#[must_use]
pub struct TryMap<S, F, U> {
    pub(super) source: S,
    #[derive_where(skip)]
    pub(super) convert: F,
    pub(super) records: PhantomData<fn() -> U>,
}

impl<S: Source, F: FnMut(S::Item) -> Result<U> + Parameter, U: Record> Source for TryMap<S, F, U> {
    type Item = U;
    type Reader = Converter<S::Reader, F>;
    const ORDERED: bool = S::ORDERED;

    as_inner_source!();

    fn open(self, setup: &Setup) -> Result<Self::Reader> {
        if self.source.timestamps().is_some() {
            return Err("`try_map` would lose the event time of the source before it\n\
                        help: call `event_time` after it"
                .into());
        }
        let polled = SourceOutput::new(false, false);
        Ok(Converter { reader: self.source.open(setup)?, convert: self.convert, polled })
    }
}

/// The reader of a [`TryMap`].
pub struct Converter<R: SourceReader, F> {
    reader: R,
    convert: F,
    /// Takes the records of `reader`. For each poll, it borrows the rest of the task's own.
    polled: SourceOutput<R::Item>,
}

impl<R: SourceReader, F: FnMut(R::Item) -> Result<U> + 'static, U> SourceReader
    for Converter<R, F>
{
    type Item = U;
    type Split = R::Split;

    fn add_split(&mut self, split: R::Split) -> Result<()> {
        self.reader.add_split(split)
    }

    fn poll(&mut self, out: &mut SourceOutput<U>) -> Result<Progress> {
        let Self { reader, convert, polled } = self;
        let exchange = |polled: &mut SourceOutput<_>, out: &mut SourceOutput<_>| {
            swap(&mut polled.splits, &mut out.splits);
            swap(&mut polled.rejected, &mut out.rejected);
        };
        (polled.limit, polled.can_interleave, polled.reached) =
            (out.limit, out.can_interleave, out.reached);
        exchange(polled, out);
        let progress = reader.poll(polled);
        exchange(polled, out);
        let converted =
            polled.chunk.records.drain(..).try_for_each(|it| convert(it).map(|it| out.emit(it)));
        // What has happened to the splits after a record that fails does not go on either.
        out.splits.events.retain(|(position, _)| *position <= out.chunk.len());
        converted.and(progress)
    }

    fn remaining(&mut self) -> Result<Vec<R::Split>> {
        self.reader.remaining()
    }

    fn checkpointed(&mut self, splits: Vec<R::Split>) -> Result<()> {
        self.reader.checkpointed(splits)
    }

    fn is_bounded(&self) -> bool {
        self.reader.is_bounded()
    }

    fn is_endless(&self) -> bool {
        self.reader.is_endless()
    }

    fn reopening(&self) -> Reopening {
        self.reader.reopening()
    }

    fn name_of_split(&self, split: usize) -> Option<String> {
        self.reader.name_of_split(split)
    }

    fn close(&mut self) -> Result<()> {
        self.reader.close()
    }
}
