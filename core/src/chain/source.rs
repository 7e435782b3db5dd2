//! A source at the head of a chain.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Entry, Head, SourceEntry, SourceHead, Split, Splits};
use crate::connector::{Progress, Reopening, Restored, Share, Source, SourceOutput, SourceReader};
use crate::fusion::{
    EventClock, Factory, Failed, Fanout, Flow, Fork, Halted, Marks, Output, Parcel, Signal, Site,
    SplitEvent, Stage, Task,
};
use crate::plan::{NodeId, Sharing};
use crate::schema::Redistribution;
use crate::snapshot::{Barrier, DeclaredState, Slot, StoredOperator};
use crate::{Result, Template};

/// What a source cannot make a record of.
pub(crate) type Rejected = Failed<String>;

impl Entry {
    pub(crate) fn source<S, N>(
        node: NodeId,
        source: S,
        rejected: Option<Fork<Rejected>>,
        next: Factory<N>,
    ) -> Self
    where
        S: Source,
        N: Stage<In = S::Item>,
    {
        Self::Source(Arc::new(Described { node, source: Template::new(source), rejected, next }))
    }
}

pub(crate) fn states_of_source<S: Source>(source: &S) -> Vec<DeclaredState> {
    let has_settings = S::REPLAYS && !source.settings().is_empty();
    let splits = S::REPLAYS.then(|| slot::<S>().declare());
    splits.into_iter().chain(has_settings.then(|| settings_slot().declare())).collect()
}

fn slot<S: Source>() -> Slot<(), (), S::Split> {
    Slot::new("splits", "source positions", Redistribution::Subtask)
}

fn settings_slot() -> Slot<(), String, String> {
    Slot::new("settings", "source settings", Redistribution::Subtask)
}

fn erased(splits: Vec<impl Send + 'static>) -> Vec<Split> {
    splits.into_iter().map(|split| Box::new(split) as Split).collect()
}

fn typed<S: Source>(split: Split) -> S::Split {
    *split.downcast().expect("a source gets the splits that it listed")
}

struct Described<S, N> {
    node: NodeId,
    source: Template<S>,
    rejected: Option<Fork<Rejected>>,
    next: Factory<N>,
}

impl<S: Source, N: Stage<In = S::Item>> SourceEntry for Described<S, N> {
    fn splits(&self, parallelism: usize) -> Result<Vec<Split>> {
        self.source.copy().splits(parallelism).map(erased)
    }

    #[cfg(feature = "packing")]
    fn packed_splits(&self, parallelism: usize) -> Result<Vec<u8>> {
        let mut encoder = crate::codec::Encoder::default();
        encoder.write(&self.source.copy().splits(parallelism)?)?;
        Ok(encoder.into_bytes())
    }

    #[cfg(feature = "packing")]
    fn unpack_splits(&self, bytes: &[u8]) -> Result<Vec<Split>> {
        let splits: Vec<S::Split> = crate::codec::Decoder::new(bytes).read()?;
        Ok(erased(splits))
    }

    fn owner(&self, split: &Split) -> Option<usize> {
        S::owner(split.downcast_ref()?)
    }

    fn resume(
        &self,
        stored: &StoredOperator,
        is_final: bool,
        list: &mut dyn FnMut() -> Result<Vec<Split>>,
    ) -> Result<Splits> {
        let (mut subtasks, mut settings) = (Vec::new(), BTreeMap::new());
        for saved in &stored.subtasks {
            let mut splits = Vec::new();
            slot::<S>().read_subtask(saved, |(), (), split| splits.push(split))?;
            subtasks.push(Share::new(splits, saved.finished));
        }
        settings_slot().read(stored, |(), name, value| _ = settings.insert(name, value))?;
        let mut list = || Ok(list()?.into_iter().map(typed::<S>).collect());
        let mut restored = Restored::new(subtasks, settings, is_final, &mut list);
        self.source.copy().resume(&mut restored)?;
        let Restored { subtasks, added, finished, .. } = restored;
        let erase = |share: Share<_>| Share::new(erased(share.splits), share.has_ended);
        Ok(Splits {
            subtasks: subtasks.into_iter().map(erase).collect(),
            added: erased(added),
            finished: erased(finished),
        })
    }

    fn build(&self, share: Share<Split>, task: &Task) -> Box<dyn SourceHead> {
        let sides: &[_] = if self.rejected.is_some() { &["failed"] } else { &[] };
        let site = Site::new(self.node, sides, task);
        let policy = site.setup.policy;
        // The other readers of a source hold time back for it. A sole one has to do that itself.
        let is_awaited = policy.demands.patience.is_some()
            && policy.sharing == Sharing::OneReader
            && task.subtask().index() == 0;
        Box::new(Reading {
            source: self.source.clone(),
            settings: Vec::new(),
            finished: share.has_ended,
            splits: share.splits,
            reader: None,
            last_reopening: Reopening::AtCheckpoint,
            unconfirmed: None,
            polled: SourceOutput::new(self.rejected.is_some(), is_awaited),
            time: None,
            out: Output::new(N::build(&self.next.0, 0, task), &site, 0),
            rejected: self.rejected.as_ref().map(|fork| Output::new(fork.build(task), &site, 1)),
            site,
        })
    }
}

struct Reading<S: Source, N> {
    site: Site,
    source: Template<S>,
    settings: Vec<(&'static str, String)>,
    splits: Vec<Split>,
    /// Present from a successful open until close.
    reader: Option<S::Reader>,
    finished: bool,
    /// What the reader said when it had been closed.
    last_reopening: Reopening,
    /// The splits of the last barrier, with its number, until its checkpoint is complete.
    unconfirmed: Option<(u64, Vec<S::Split>)>,
    polled: SourceOutput<S::Item>,
    time: Option<EventClock<S::Item>>,
    out: Output<S::Item, N>,
    rejected: Option<Output<Rejected, Fanout<Rejected>>>,
}

impl<S: Source, N: Stage<In = S::Item>> Reading<S, N> {
    fn open(&mut self) -> Result<()> {
        let source = self.source.copy();
        self.settings = source.settings();
        if self.finished && self.splits.is_empty() {
            return Ok(());
        }
        self.time =
            source.timekeeper().map(|timekeeper| EventClock::new(timekeeper, &self.site.setup));
        let reader = self.reader.insert(source.open(&self.site.setup)?);
        self.splits.drain(..).try_for_each(|split| {
            self.polled.start_split();
            reader.add_split(typed::<S>(split))
        })
    }

    fn save(&mut self, barrier: Barrier) -> Result<()> {
        self.site.task().snapshot(barrier, |snapshot| {
            snapshot.set_finished(self.finished);
            if !S::REPLAYS {
                return Ok(());
            }
            settings_slot().write(snapshot, |entries| {
                self.settings.iter().try_for_each(|(name, value)| entries.put(&(), name, value))
            })?;
            let Some(reader) = &mut self.reader else { return Ok(()) };
            let (_, splits) = self.unconfirmed.insert((barrier.number, reader.remaining()?));
            slot::<S>().write(snapshot, |entries| {
                splits.iter().try_for_each(|split| entries.put(&(), &(), split))
            })
        })
    }

    fn confirm(&mut self, complete: u64) -> Result<()> {
        match (self.unconfirmed.take_if(|(number, _)| *number <= complete), &mut self.reader) {
            (Some((_, splits)), Some(reader)) => reader.checkpointed(splits),
            _ => Ok(()),
        }
    }

    fn close(&mut self) -> Result<()> {
        let Some(mut reader) = self.reader.take() else { return Ok(()) };
        self.last_reopening = Self::reopening_of(&reader);
        reader.close()?;
        self.last_reopening = Self::reopening_of(&reader);
        Ok(())
    }

    fn reopening_of(reader: &S::Reader) -> Reopening {
        match reader.reopening() {
            Reopening::AtCheckpoint if !S::REPLAYS => Reopening::Unknown,
            reopening => reopening,
        }
    }

    fn slowest_split(&self) -> Option<String> {
        let split = self.time.as_ref().filter(|_| !self.finished)?.timekeeper.slowest()?;
        Some(self.reader.as_ref()?.name_of_split(split).unwrap_or_else(|| format!("split {split}")))
    }

    fn push_polled(&mut self) -> Flow {
        let SourceOutput { chunk, splits, rejected, .. } = &mut self.polled;
        if let Some((rejected, out)) = rejected.as_mut().zip(self.rejected.as_mut()) {
            self.site.meter().count_failed(rejected.len());
            out.chunk.records.append(rejected);
            out.pass_on()?;
        }
        let events = splits.events.drain(..);
        if let Some(time) = &mut self.time {
            return time.deliver(chunk, events, &mut self.out);
        }
        if self.site.setup.policy.demands.splits.is_none() || events.len() == 0 {
            std::mem::swap(chunk, &mut self.out.chunk);
            return self.out.pass_on();
        }
        let mut marks: Marks = events.map(|(at, event)| (at, Signal::Split(event))).collect();
        let mut parcel = Parcel::default();
        parcel.load(chunk, &mut marks);
        self.out.deliver(&mut parcel)
    }

    fn forward(&mut self, signal: Signal) -> Flow {
        let peak = self.time.as_ref().and_then(|time| time.ahead_of(signal));
        peak.into_iter().chain([signal]).try_for_each(|signal| self.out.signal(signal))?;
        let Some(rejected) = &mut self.rejected else { return Ok(()) };
        rejected.signal(signal)?;
        if signal == Signal::Restore && self.site.setup.policy.demands.splits.is_some() {
            SplitEvent::one_sequence().try_for_each(|signal| rejected.signal(signal))?;
        }
        Ok(())
    }
}

impl<S: Source, N: Stage<In = S::Item>> Head for Reading<S, N> {
    fn signal(&mut self, signal: Signal) -> Flow {
        let outer = self.site.enter(0);
        // A flush may wait for a reader that is behind, which is no silence of the source's.
        let since = self.time.as_ref().map(|_| self.site.task().now());
        let flow = self.forward(signal);
        if let Some((time, since)) = self.time.as_mut().zip(since) {
            time.timekeeper.excuse(since, self.site.task().now());
        }
        let outcome = match signal {
            Signal::Open if flow.is_ok() => self.open(),
            // Only a poll finds idle splits, and asks for the next tick.
            Signal::Tick(_) if self.time.is_some() => {
                self.site.task().waker().wake();
                Ok(())
            }
            Signal::Barrier(barrier) => self.save(barrier),
            Signal::Commit(complete) => self.confirm(complete),
            Signal::Census => {
                self.site.meter().note_slowest_split(self.slowest_split());
                Ok(())
            }
            Signal::Close => self.close(),
            _ => Ok(()),
        };
        self.site.leave(outer, outcome, flow)
    }
}

impl<S: Source, N: Stage<In = S::Item>> SourceHead for Reading<S, N> {
    fn poll(&mut self, limit: usize) -> Result<(usize, Progress), Halted> {
        let Some(reader) = self.reader.as_mut().filter(|_| !self.finished) else {
            return Ok((0, Progress::End));
        };
        let (outer, mut progress) = (self.site.enter(0), Progress::End);
        self.polled.limit = limit;
        let outcome = reader.poll(&mut self.polled).map(|polled| progress = polled);
        self.finished = progress == Progress::End;
        self.polled.splits.end_poll(self.polled.chunk.len(), progress);
        let records = self.polled.chunk.len() + self.polled.rejected.as_ref().map_or(0, Vec::len);
        let pushed = self.push_polled();
        self.site.leave(outer, outcome, pushed).map(|()| (records, progress))
    }

    fn is_bounded(&self) -> bool {
        self.finished || self.reader.as_ref().is_some_and(SourceReader::is_bounded)
    }

    fn reopening(&self) -> Reopening {
        self.reader.as_ref().map_or(self.last_reopening, Self::reopening_of)
    }
}
