//! One subtask of a source, at the head of its chain.

use std::rc::Rc;

use super::{ChainBuilder, Factory, Fork, Output, SideOutput, Stage, TimestampAssigner};
use crate::Result;
use crate::connector::{Progress, Reopening, Share, Source, SourceOutput, SourceReader};
use crate::exchange::Batch;
use crate::plan::{NodeId, Sharing};
use crate::record::{Chunk, Failed, Template};
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, Snapshot, StateDescriptor};
use crate::task::{Execution, Flow, Halted, OperatorContext, Setup, Signal};
use crate::time::{Aligner, Mark, SplitEvent};

/// Input that a source cannot make a record of.
pub(crate) type Rejected = Failed<String>;

/// A chain that starts with a source.
pub trait SourceHead {
    /// Sends `signal` down the chain.
    fn signal(&mut self, signal: Signal) -> Flow;

    /// Reads at most `limit` records, pushes them down the chain, and says how many they were.
    fn poll(&mut self, limit: usize) -> Result<(usize, Progress), Halted>;

    /// Whether its input is known to end. It can tell once it has been opened.
    fn is_bounded(&self) -> bool;

    /// How many splits it has finished, and how many it was given.
    fn splits_read(&self) -> (usize, usize);

    /// Where the source would start if the job restarted now.
    fn reopening(&self) -> Reopening;
}

/// A reader that batch mode cannot wait for.
#[derive(Debug, thiserror::Error)]
#[error(
    "this source is endless, or does not say that it ends, and batch mode has to read all its input first\n\
     help: use `--mode streaming`; if it does end, have its reader's `is_bounded` say so"
)]
pub struct EndlessReader;

pub(crate) fn states_of_source<S: Source>(source: &S) -> Vec<DeclaredState> {
    let has_settings = S::REPLAYS && !source.settings().is_empty();
    let splits = S::REPLAYS.then(|| splits_state::<S>().declare());
    splits.into_iter().chain(has_settings.then(|| settings_state().declare())).collect()
}

pub(super) fn splits_state<S: Source>() -> StateDescriptor<(), (), S::Split> {
    StateDescriptor::new("splits", "source positions", Redistribution::Subtask)
}

/// The index is the name of a setting.
pub(super) fn settings_state() -> StateDescriptor<(), String, String> {
    StateDescriptor::new("settings", "source settings", Redistribution::Subtask)
}

/// One subtask of the source `S`, and the rest `N` of its chain.
pub(super) struct SourceStage<S: Source, N> {
    context: Rc<OperatorContext>,
    source: Template<S>,
    settings: Vec<(&'static str, String)>,
    /// The splits that the reader is given when it opens.
    splits: Vec<S::Split>,
    /// Present from a successful open until close.
    reader: Option<S::Reader>,
    has_ended: bool,
    /// See [`SourceHead::splits_read`].
    splits_read: (usize, usize),
    /// What the reader last said of its [reopening](SourceReader::reopening), once it has been closed.
    last_reopening: Reopening,
    /// The number of the last barrier.
    barrier: u64,
    /// The splits in the last snapshot, with its barrier's number, until its checkpoint is complete.
    unconfirmed: Option<(u64, Vec<S::Split>)>,
    polled: SourceOutput<S::Item>,
    timestamps: Option<TimestampAssigner<S::Item>>,
    /// Present if a later operator goes by the event time of its records.
    aligner: Option<Aligner>,
    /// If so, it does not pause while a split has no backlog, since it would not notice that it has one again.
    may_idle: bool,
    out: Output<S::Item, N>,
    rejected: Option<SideOutput<Rejected>>,
}

impl<S: Source, N: Stage<In = S::Item>> SourceStage<S, N> {
    pub fn new(
        node: NodeId,
        source: Template<S>,
        Share { splits, has_ended }: Share<S::Split>,
        (next, rejected): (&Factory<N>, Option<&Fork<Rejected>>),
        builder: &mut ChainBuilder,
    ) -> Self {
        let sides: &[&str] = if rejected.is_some() { &["failed"] } else { &[] };
        let context = OperatorContext::new(node, sides, &builder.host);
        // A sole reader holds event time back even while it has no split, since no other reader will.
        let is_awaited = context.policy.demands.holds_time.is_some()
            && context.policy.sharing == Sharing::OneReader
            && context.host.subtask().index() == 0;
        Self {
            source,
            settings: Vec::new(),
            splits_read: (0, splits.len()),
            splits,
            reader: None,
            has_ended,
            last_reopening: Reopening::AtCheckpoint,
            barrier: 0,
            unconfirmed: None,
            polled: SourceOutput::new(rejected.is_some(), is_awaited),
            timestamps: None,
            aligner: None,
            may_idle: Setup::new(&context).may_idle(),
            out: Output::new(N::build(&next.0, 0, builder), &context, 0),
            rejected: rejected.map(|fork| Output::new(fork.build(builder), &context, 1)),
            context,
        }
    }

    fn open(&mut self) -> Result<()> {
        let source = self.source.copy();
        self.settings = source.settings();
        if self.has_ended && self.splits.is_empty() {
            return Ok(());
        }
        self.timestamps = source.timestamps().map(|it| TimestampAssigner::new(it, &self.context));
        let (host, demands) = (Rc::clone(&self.context.host), self.context.policy.demands);
        let is_batch = host.job().execution.is_batch();
        self.aligner = demands.alignment.map(|meeting| {
            let nodes = (meeting.index(), self.context.node.index());
            Aligner::new(&host.job().alignment, nodes, host.now())
        });
        // The splits of a source with its own event time have no order among them.
        let has_order = if self.timestamps.is_some() { demands.watermarks } else { demands.order };
        self.polled.can_interleave = self.aligner.is_some() && has_order.is_none();
        let mergeable = source.timestamps().filter(|_| demands.splits.is_none() && !is_batch);
        self.polled.preview =
            mergeable.and_then(|it| it.into_preview(move || host.real_time(host.now())));
        let reader = self.reader.insert(source.open(&Setup::new(&self.context))?);
        self.splits.drain(..).try_for_each(|split| {
            self.polled.start_split();
            reader.add_split(split)
        })?;
        if is_batch && reader.is_endless() { Err(EndlessReader.into()) } else { Ok(()) }
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        // After a backfill, the source finds out for itself whether there is more behind its positions.
        let goes_on = S::REPLAYS && self.context.host.job().execution == Execution::Backfill;
        snapshot.state().finished = self.has_ended && !goes_on;
        if !S::REPLAYS {
            return Ok(());
        }
        settings_state().write(snapshot, |entries| {
            self.settings.iter().try_for_each(|(name, value)| entries.put(&(), name, value))
        })?;
        let Some(reader) = &mut self.reader else { return Ok(()) };
        let (_, splits) = self.unconfirmed.insert((self.barrier, reader.remaining()?));
        splits_state::<S>().write(snapshot, |entries| {
            splits.iter().try_for_each(|split| entries.put(&(), &(), split))
        })
    }

    fn commit(&mut self, complete: u64) -> Result<()> {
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
        let split = self.timestamps.as_ref().filter(|_| !self.has_ended)?.watermarks.slowest()?;
        Some(self.reader.as_ref()?.name_of_split(split).unwrap_or_else(|| format!("split {split}")))
    }

    /// Sends what the last poll has handed over down the chain.
    fn push_polled(&mut self) -> Flow {
        let SourceOutput { chunk, splits, rejected, .. } = &mut self.polled;
        if let Some((rejected, out)) = rejected.as_mut().zip(self.rejected.as_mut()) {
            self.context.meter.failed_records.add(rejected.len());
            out.chunk.records.append(rejected);
            out.pass_on()?;
        }
        self.splits_read.0 +=
            splits.events.iter().filter(|it| matches!(it.1, SplitEvent::Closed(_))).count();
        let events = splits.events.drain(..);
        if let Some(timestamps) = &mut self.timestamps {
            return timestamps.deliver(chunk, events, &mut self.out);
        }
        if self.context.policy.demands.splits.is_none() || events.len() == 0 {
            std::mem::swap(chunk, &mut self.out.chunk);
            return self.out.pass_on();
        }
        let mut batch = Batch::default();
        batch.load(chunk, &mut events.map(|(at, event)| (at, Mark::Split(event))).collect());
        self.out.deliver(&mut batch)
    }

    fn forward(&mut self, signal: Signal) -> Flow {
        if let (Signal::Barrier(_) | Signal::End(_), Some(timestamps)) = (signal, &self.timestamps)
        {
            timestamps.peak().map_or(Ok(()), |peak| self.out.signal(Signal::Mark(peak)))?;
        }
        self.out.signal(signal)?;
        let Some(rejected) = &mut self.rejected else { return Ok(()) };
        rejected.signal(signal)?;
        if signal == Signal::Restore && self.context.policy.demands.splits.is_some() {
            for event in SplitEvent::SINGLE_SPLIT {
                rejected.signal(Signal::Mark(Mark::Split(event)))?;
            }
        }
        Ok(())
    }
}

impl<S: Source, N: Stage<In = S::Item>> SourceHead for SourceStage<S, N> {
    fn signal(&mut self, signal: Signal) -> Flow {
        let context = Rc::clone(&self.context);
        let caller = context.enter(0);
        // A flush may wait for a reader that is behind, which must not count as silence of a split.
        let since = self.timestamps.as_ref().map(|_| context.host.now());
        let flow = self.forward(signal);
        if let Some((timestamps, since)) = self.timestamps.as_mut().zip(since) {
            timestamps.watermarks.exclude_time(since, context.host.now());
        }
        let mut outcome = Ok(());
        match signal {
            Signal::Open if flow.is_ok() => outcome = self.open(),
            // Only a poll finds idle splits, and asks for the next tick.
            Signal::Tick(_) if self.timestamps.is_some() => context.host.waker().wake(),
            Signal::Barrier(barrier) => {
                self.barrier = barrier.number;
                outcome = context.snapshot(barrier, &mut |to| self.snapshot(to));
            }
            Signal::Commit(number) => outcome = self.commit(number),
            Signal::ReportMetrics => *context.meter.slowest_split.lock() = self.slowest_split(),
            Signal::Close => outcome = self.close(),
            _ => {}
        }
        context.leave(caller, outcome, flow)
    }

    fn poll(&mut self, limit: usize) -> Result<(usize, Progress), Halted> {
        let Some(reader) = self.reader.as_mut().filter(|_| !self.has_ended) else {
            return Ok((0, Progress::End));
        };
        let host = &*self.context.host;
        if let Some(until) = self.aligner.as_mut().and_then(|it| it.pause(|| host.now()))
            && !(self.may_idle && self.polled.splits.lack_backlog())
        {
            host.tick_at(until);
            return Ok((0, Progress::Pending));
        }
        let (caller, mut progress) = (self.context.enter(0), Progress::End);
        self.polled.limit = Chunk::<S::Item>::stride(limit);
        let outcome = reader.poll(&mut self.polled).map(|polled| progress = polled);
        self.has_ended = progress == Progress::End;
        self.polled.splits.end_poll(self.polled.chunk.len(), progress);
        let records = self.polled.chunk.len() + self.polled.rejected.as_ref().map_or(0, Vec::len);
        let pushed = self.push_polled();
        let host = &*self.context.host;
        self.polled.reached = host.time_reached().take();
        if let Some(aligner) = &mut self.aligner {
            aligner.note((records, progress == Progress::More), self.polled.reached, host.now());
        }
        self.context.leave(caller, outcome, pushed).map(|()| (records, progress))
    }

    fn is_bounded(&self) -> bool {
        self.has_ended || self.reader.as_ref().is_some_and(SourceReader::is_bounded)
    }

    fn splits_read(&self) -> (usize, usize) {
        self.splits_read
    }

    fn reopening(&self) -> Reopening {
        self.reader.as_ref().map_or(self.last_reopening, Self::reopening_of)
    }
}
