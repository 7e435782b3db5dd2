//! One subtask of one chain, whatever brings it its input.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::chain::{Entry, OperatorEntry, SourceEntry, Split};
use chainfuse_core::connector::{Progress, Share};
use chainfuse_core::fusion::{Batch, Flow, Halted, Host, Signal, Task, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{
    EdgeId, JobVertex, NodeId, NodeKind, OperatorOutput, Policies, Subtask,
};
use chainfuse_core::snapshot::Barrier;
use chainfuse_core::{Error, Program, Result};

use super::control::{Ack, Control};
use super::ended::Ended;
use super::gate::Gate;
use super::host::{Inheritance, JobContext, TaskHost};
use super::pace::Pacer;
use super::source::Source;
use super::splits::{Lister, deal_splits};
use super::view::TaskView;
use crate::Config;
use crate::recovery::Start;

/// The standard library's default, for the operators' own use.
const BASE_STACK: usize = 2 << 20;

/// A chunk passes down a chain by nested calls. This is ample for one, even in a debug build.
const STACK_PER_OPERATOR: usize = 16 << 10;

/// A census may visit every key, so this many times its duration pass before the next.
const CENSUS_PAUSE: u32 = 200;

/// The stack of a thread that runs a subtask of each of `vertices`.
pub fn stack_size<'a>(vertices: impl IntoIterator<Item = &'a JobVertex>) -> usize {
    let depth = |vertex: &JobVertex| {
        1 + vertex.operators.iter().map(|operator| operator.chain_index).max().unwrap_or(1)
    };
    BASE_STACK + vertices.into_iter().map(depth).sum::<usize>() * STACK_PER_OPERATOR
}

/// The code and the state of a [`Chain`], on their way to its thread.
pub struct ChainSpec {
    pub view: Arc<TaskView>,
    pub inheritance: Inheritance,
    /// The head of the chain, unless a source holds all of it.
    head: Option<OperatorEntry>,
    sources: Vec<SourceSpec>,
    job: JobContext,
    policies: Arc<Policies>,
}

struct SourceSpec {
    node: NodeId,
    entry: Arc<dyn SourceEntry>,
    share: Share<Split>,
    /// Its edge into `head`, if the task has one.
    handoff: Option<OperatorOutput>,
}

impl ChainSpec {
    /// One for each of `views`, which are all the subtasks of `vertex`.
    pub fn all(
        program: &Program,
        start: &Start,
        vertex: &JobVertex,
        views: impl Iterator<Item = TaskView>,
        job: &JobContext,
        list: &mut Lister<'_>,
    ) -> Result<Vec<Self>, Error> {
        let stored: Vec<_> = (vertex.members().filter(|each| each.kind != NodeKind::Source))
            .filter_map(|each| start.claims.by_node.get_key_value(&each.node))
            .collect();
        let ended = LazyCell::new(|| Ended::new(program, start));
        let inheritance = |heir: Subtask| {
            let shares: HashMap<_, _> =
                stored.iter().map(|(node, all)| (**node, all.share(heir))).collect();
            let owes_finish =
                shares.iter().any(|(node, share)| ended.owes_finish(*node, share, heir.count()));
            Inheritance {
                stored: RefCell::new(shares),
                had_finished: Cell::new(!owes_finish),
                owes_finish,
                key_groups: KeyGroups::new(vertex.key_groups()),
            }
        };
        let spec = |view: TaskView| Self {
            inheritance: inheritance(view.subtask),
            view: Arc::new(view),
            head: None,
            sources: Vec::new(),
            job: job.clone(),
            policies: Arc::clone(&program.policies),
        };
        let mut specs: Vec<_> = views.map(spec).collect();

        // A sole chained source is linked to the head like any operator, and so builds it.
        let head_is_linked = vertex.chained_sources.len() == 1 && vertex.inputs.is_empty();
        let head = vertex.operators.last().filter(|_| !head_is_linked);
        for operator in vertex.chained_sources.iter().chain(head) {
            let entry = match program.entry(operator.node)? {
                Entry::Source(entry) => entry,
                Entry::Operator(entry) => {
                    for spec in &mut specs {
                        spec.head = Some(entry.clone());
                    }
                    continue;
                }
            };
            let handoff = operator.chained_outputs.first().filter(|_| operator.chain_index == 0);
            let sharing = program.policies[operator.node].sharing;
            // A subtask on a cluster sees the state of no other vertex, and so assumes the most.
            let is_final = || start.finished || job.is_remote || ended.has_concluded(operator.node);
            let shares =
                deal_splits(&**entry, operator, start, (sharing, specs.len()), is_final, list)?;
            for (spec, share) in specs.iter_mut().zip(shares) {
                spec.inheritance.note_input(share.has_ended);
                let (entry, handoff) = (Arc::clone(entry), handoff.cloned());
                spec.sources.push(SourceSpec { node: operator.node, entry, share, handoff });
            }
        }
        Ok(specs)
    }

    /// Builds a chain that reads so many `channels`. Its cut edges are the `wires` made for its host.
    pub fn build(
        self,
        control: &Arc<Control>,
        config: &Config,
        channels: usize,
        wires: impl FnOnce(&Rc<TaskHost>) -> HashMap<EdgeId, Wire>,
    ) -> Chain {
        let (focus, pacer) = (Arc::clone(&self.view.focus), Pacer::new(config));
        let host = Rc::new(TaskHost::new(
            self.view,
            Arc::clone(control),
            pacer,
            self.inheritance,
            self.job,
        ));
        host.wires.replace(wires(&host));
        let task = Task::new(host.clone(), focus, self.policies);
        let (lanes, policy) = (channels + self.sources.len(), task.policy(host.view.head));
        let head = self.head.map(|it| Gate::new(it.build(&task), lanes, &policy));
        let sources = (channels..)
            .zip(self.sources)
            .map(|(lane, source)| {
                if let (Some(output), Some(head)) = (source.handoff, &head) {
                    host.wires.borrow_mut().insert(output.edge, head.handoff(lane, output.input));
                }
                Source::new(source.node, source.entry.build(source.share, &task))
            })
            .collect();
        Chain {
            owes_finish: host.inheritance.owes_finish,
            host,
            head,
            sources,
            open_channels: channels,
            passed: 0,
            ending: Signal::Finish,
            has_ended: false,
            is_flushed: false,
            next_census: Instant::now(),
        }
    }
}

/// Batches shrink on a wide edge, whose memory would otherwise grow with the parallelism squared.
pub fn shared_batch_size(batch_size: usize, channels: usize) -> usize {
    (batch_size.saturating_mul(8) / channels).clamp(batch_size.div_ceil(16), batch_size)
}

pub struct Chain {
    pub host: Rc<TaskHost>,
    head: Option<Gate>,
    sources: Vec<Source>,
    open_channels: usize,
    /// The number of the last barrier.
    passed: u64,
    /// [`Signal::Stop`] once any input has stopped short of its end.
    ending: Signal,
    has_ended: bool,
    /// Whether its state has taken in records that no [`Signal::Finish`] has followed.
    owes_finish: bool,
    is_flushed: bool,
    next_census: Instant,
}

impl Chain {
    pub fn start(&mut self) -> Flow {
        self.signal(Signal::Open)?;
        self.host.control.task_opened(self.sources.iter().all(|source| source.chain.is_bounded()));
        self.signal(Signal::Restore)?;
        self.host.pacer.restart();
        Ok(())
    }

    /// Whether all its input has ended or stopped. It then stays for the job's barriers.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn is_reading_sources(&self) -> bool {
        self.sources.iter().any(|source| source.reading)
    }

    /// Hears that its waker has been called, which an operator may have output for.
    pub fn wake(&mut self) {
        self.is_flushed = false;
    }

    pub fn flush(&mut self) -> Flow {
        if !std::mem::replace(&mut self.is_flushed, true) && !self.has_ended {
            self.signal(Signal::Flush)?;
            self.host.pacer.restart();
        }
        Ok(())
    }

    pub fn flush_if_due(&mut self) -> Flow {
        if !self.is_flushed && self.host.pacer.is_flush_due() { self.flush() } else { Ok(()) }
    }

    pub fn until_tick(&self) -> Duration {
        if self.has_ended { Duration::MAX } else { self.host.until_tick() }
    }

    /// Fires what is due in processing time.
    pub fn tick(&mut self) -> Flow {
        let Some(now) = self.host.take_tick().filter(|_| !self.has_ended) else { return Ok(()) };
        self.is_flushed = false;
        self.host.pacer.start_chunk();
        self.signal(Signal::Tick(now))
    }

    pub fn census(&mut self) -> Flow {
        let began = Instant::now();
        if began >= self.next_census {
            self.signal(Signal::Census)?;
            self.next_census = began + began.elapsed() * CENSUS_PAUSE;
        }
        Ok(())
    }

    pub fn pass(&mut self, barrier: Barrier) -> Result<Ack, Halted> {
        let began = Instant::now();
        self.host.pacer.restart();
        self.passed = barrier.number;
        // A chained source holds nothing back, so it may follow the head.
        self.signal(Signal::Barrier(barrier))?;
        let pause = began.elapsed().saturating_sub(self.host.pacer.blocked.get());
        let mut saved = self.host.saved.take();
        for (node, saved) in &mut saved {
            saved.owes_finish = Some(self.owes_finish);
            saved.is_midway =
                !saved.finished && self.sources.iter().any(|it| it.node == *node && it.is_midway);
        }
        Ok(Ack { saved, pause })
    }

    pub fn end_if_exhausted(&mut self) -> Flow {
        if !self.has_ended && self.open_channels == 0 && !self.is_reading_sources() {
            self.head.iter().try_for_each(|head| head.signal(self.ending))?;
            self.signal(Signal::Census)?;
            self.has_ended = true;
            self.owes_finish &= self.ending != Signal::Finish;
            self.host.control.input_ended();
        }
        Ok(())
    }

    /// Gives each source one poll, and returns whether any may have more at once.
    pub fn poll_sources(&mut self) -> Result<bool, Halted> {
        let mut busy = false;
        for index in 0..self.sources.len() {
            let source = &mut self.sources[index];
            if !source.reading {
                continue;
            }
            self.is_flushed = false;
            let ending = if let Some(stop) = self.host.control.stopping() {
                stop
            } else {
                self.host.pacer.start_chunk();
                let (records, progress) = source.poll(&self.host, self.passed)?;
                self.owes_finish |= records > 0;
                if progress != Progress::End {
                    busy |= progress == Progress::More;
                    self.after_chunk(records)?;
                    continue;
                }
                Signal::Finish
            };
            source.reading = false;
            source.chain.signal(ending)?;
            self.note_ending(ending);
        }
        Ok(busy)
    }

    /// Empties `batch`, which has come on `channel` for the input at that position.
    pub fn take_batch(&mut self, channel: usize, input: usize, batch: &mut dyn Batch) -> Flow {
        let Some(head) = self.head.clone() else { return Ok(()) };
        self.host.pacer.start_chunk();
        loop {
            let records = head.feed(channel, input, batch, self.host.pacer.batch_limit())?;
            self.owes_finish |= records > 0;
            self.after_chunk(records)?;
            self.tick()?;
            if batch.ready() == 0 {
                return Ok(());
            }
        }
    }

    /// Takes the [`Signal::Finish`] or [`Signal::Stop`] of `channel`.
    pub fn end_channel(&mut self, channel: usize, signal: Signal) -> Flow {
        self.is_flushed = false;
        self.head.iter().try_for_each(|head| head.mark(channel, signal))?;
        self.open_channels -= 1;
        self.note_ending(signal);
        Ok(())
    }

    /// Signals the head, then each source that the signal still concerns.
    pub fn signal(&mut self, signal: Signal) -> Flow {
        let only_while_reading = matches!(signal, Signal::Flush | Signal::Tick(_));
        self.head.iter().try_for_each(|head| head.signal(signal))?;
        (self.sources.iter_mut())
            .filter(|source| source.reading || !only_while_reading)
            .try_for_each(|source| source.chain.signal(signal))
    }

    /// Closes every operator that was opened, whatever the others do.
    pub fn close(mut self) {
        let (view, control) = (Arc::clone(&self.host.view), Arc::clone(&self.host.control));
        // Each failure takes one operator off the list, so this ends.
        while view.guarded(&control, || self.signal(Signal::Close)).is_err() {}
        _ = view.guarded(&control, || {
            self.sources.iter_mut().for_each(|source| source.note_closed(&self.host, self.passed));
            drop(self);
            Ok(())
        });
    }

    fn after_chunk(&mut self, records: usize) -> Flow {
        self.is_flushed = false;
        if self.host.pace(records)?.flush { self.flush() } else { Ok(()) }
    }

    fn note_ending(&mut self, signal: Signal) {
        if signal == Signal::Stop {
            self.ending = signal;
        }
    }
}
