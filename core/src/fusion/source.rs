//! A source at the head of a chain.

use std::sync::Arc;

use super::{
    Chunk, Entry, Factory, Flow, Halted, Head, Signal, Site, SourceEntry, SourceHead, Split, Stage,
    Task,
};
use crate::connector::{Progress, Source, SourceOutput, SourceReader};
use crate::plan::NodeId;
use crate::{Result, Template};

impl Entry {
    pub(crate) fn source<S, N>(node: NodeId, source: S, next: Factory<N>) -> Self
    where
        S: Source,
        N: Stage<In = S::Item>,
    {
        Self::Source(Arc::new(Described { node, source: Template::new(source), next }))
    }
}

struct Described<S, N> {
    node: NodeId,
    source: Template<S>,
    next: Factory<N>,
}

impl<S: Source, N: Stage<In = S::Item>> SourceEntry for Described<S, N> {
    fn splits(&self, parallelism: usize) -> Result<Vec<Split>> {
        let splits = self.source.copy().splits(parallelism)?;
        Ok(splits.into_iter().map(|split| Box::new(split) as Split).collect())
    }

    fn build(&self, splits: Vec<Split>, task: &Task) -> Box<dyn SourceHead> {
        Box::new(Reading {
            site: Site::new(self.node, task),
            source: self.source.clone(),
            splits,
            reader: None,
            out: SourceOutput { records: Chunk::new(), limit: 0 },
            next: N::build(&self.next.0, 0, task),
        })
    }
}

struct Reading<S: Source, N> {
    site: Site,
    source: Template<S>,
    splits: Vec<Split>,
    /// Present from a successful open until close.
    reader: Option<S::Reader>,
    out: SourceOutput<S::Item>,
    next: N,
}

impl<S: Source, N> Reading<S, N> {
    fn open(&mut self) -> Result<()> {
        let reader = self.reader.insert(self.source.copy().open(&self.site.setup)?);
        self.splits.drain(..).try_for_each(|split| {
            reader.add_split(*split.downcast().expect("a source gets the splits that it listed"))
        })
    }
}

impl<S: Source, N: Stage<In = S::Item>> Head for Reading<S, N> {
    fn signal(&mut self, signal: Signal) -> Flow {
        let outer = self.site.enter(0);
        let flow = self.next.signal(signal);
        let outcome = match signal {
            Signal::Open if flow.is_ok() => self.open(),
            Signal::Close => self.reader.take().map_or(Ok(()), |mut reader| reader.close()),
            _ => Ok(()),
        };
        self.site.leave(outer, outcome, flow)
    }
}

impl<S: Source, N: Stage<In = S::Item>> SourceHead for Reading<S, N> {
    fn poll(&mut self, limit: usize) -> Result<(usize, Progress), Halted> {
        let Some(reader) = &mut self.reader else { return Ok((0, Progress::End)) };
        let (outer, mut progress) = (self.site.enter(0), Progress::End);
        self.out.limit = limit;
        let outcome = reader.poll(&mut self.out).map(|polled| progress = polled);
        let records = self.out.records.len();
        self.site.meter.count_out(records);
        let pushed = if records == 0 { Ok(()) } else { self.next.push(&mut self.out.records) };
        self.site.leave(outer, outcome, pushed).map(|()| (records, progress))
    }
}
