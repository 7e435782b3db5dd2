//! One subtask of one chain, which works in short turns.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::Timestamp;
use chainfuse_core::connector::Progress;
use chainfuse_core::fusion::{
    Batch, Flow, Halted, Host, OperatorEntry, Signal, SourceEntry, SourceHead, Split, Task, Wire,
};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{EdgeId, OperatorOutput, Partitioner};
use chainfuse_core::snapshot::Barrier;

use crate::Config;
use crate::control::{Ack, Control};
use crate::exchange::{Event, Inbox, Outgoing};
use crate::gate::Gate;
use crate::host::{Inheritance, TaskHost, TaskView};
use crate::pace::Pacer;
use crate::worker::Place;

/// Everything that a thread needs to become a task.
pub struct TaskSpec {
    pub view: Arc<TaskView>,
    /// The head of the chain, unless a source holds all of it.
    pub head: Option<OperatorEntry>,
    pub sources: Vec<SourceSpec>,
    pub inbox: Inbox,
    pub outputs: BTreeMap<EdgeId, OutputSpec>,
    pub inheritance: Inheritance,
    pub user_files: Arc<BTreeMap<String, PathBuf>>,
    pub config: Config,
}

pub struct SourceSpec {
    pub entry: Arc<dyn SourceEntry>,
    pub splits: Option<Vec<Split>>,
    /// Its edge into `head`, if the task has one.
    pub handoff: Option<OperatorOutput>,
}

pub struct OutputSpec {
    pub partitioner: Partitioner,
    pub key_groups: KeyGroups,
    pub combine_after: Option<Timestamp>,
    pub channels: Vec<Outgoing>,
}

impl TaskSpec {
    pub fn build(self, control: &Arc<Control>, place: &Place) -> Chain {
        let (focus, pacer) = (Arc::clone(&self.view.focus), Pacer::new(&self.config));
        let host = Rc::new(TaskHost::new(
            self.view,
            Arc::clone(control),
            pacer,
            self.inheritance,
            self.user_files,
        ));
        for (edge, OutputSpec { partitioner, key_groups, combine_after, channels }) in self.outputs
        {
            let batch_size = shared_batch_size(self.config.batch_size, channels.len());
            let channels =
                channels.into_iter().map(|end| end.open(place, &host.pacer.blocked)).collect();
            let wire = Wire { partitioner, key_groups, batch_size, combine_after, channels };
            host.wires.borrow_mut().insert(edge, wire);
        }
        let (task, open_channels) = (Task::new(host.clone(), focus), self.inbox.channel_count());
        let head = self
            .head
            .map(|entry| Gate::new(entry.build(&task), open_channels + self.sources.len()));
        let sources = (open_channels..)
            .zip(self.sources)
            .map(|(lane, source)| {
                if let (Some(output), Some(head)) = (source.handoff, &head) {
                    host.wires.borrow_mut().insert(output.edge, head.handoff(lane, output.input));
                }
                Source { chain: source.entry.build(source.splits, &task), reading: true }
            })
            .collect();
        Chain {
            host,
            place: place.clone(),
            head,
            sources,
            inbox: self.inbox,
            open_channels,
            ending: Signal::Finish,
            has_ended: false,
            is_flushed: false,
            passed: 0,
            uncommitted: None,
        }
    }
}

/// Batches shrink on a wide edge, whose memory would otherwise grow with the parallelism squared.
fn shared_batch_size(batch_size: usize, channels: usize) -> usize {
    (batch_size.saturating_mul(8) / channels).clamp(batch_size.div_ceil(16), batch_size)
}

struct Source {
    chain: Box<dyn SourceHead>,
    reading: bool,
}

pub struct Chain {
    host: Rc<TaskHost>,
    place: Place,
    head: Option<Gate>,
    sources: Vec<Source>,
    inbox: Inbox,
    open_channels: usize,
    /// [`Signal::Stop`] once any input has stopped short of its end.
    ending: Signal,
    /// Whether all its input has ended or stopped. It then stays for the job's barriers.
    has_ended: bool,
    is_flushed: bool,
    /// The number of the last barrier that it has passed.
    passed: u64,
    uncommitted: Option<Barrier>,
}

/// What is left after a turn.
pub enum Turn {
    /// There may be more to do at once.
    Busy,
    /// There is nothing until its thread is woken, or a tick is due.
    Idle,
    Done,
}

impl Chain {
    pub fn start(&mut self) -> Flow {
        self.signal(Signal::Open)?;
        self.signal(Signal::Restore)?;
        self.host.pacer.restart();
        Ok(())
    }

    /// Gives each source one poll and the inbox one event, so that none starves another.
    pub fn turn(&mut self) -> Result<Turn, Halted> {
        let control = &*self.host.control;
        control.flow()?;
        // In this order, a checkpoint is committed before the next barrier passes.
        let barrier = control.barrier_after(self.passed);
        if let Some(complete) = self.uncommitted.take_if(|last| control.is_complete(*last)) {
            self.signal(Signal::Commit(complete.number))?;
            return Ok(if complete.last { Turn::Done } else { Turn::Busy });
        }
        if let Some(barrier) = barrier.filter(|_| self.inbox.is_aligned()) {
            return self.pass(barrier).map(|()| Turn::Busy);
        }
        if !self.place.have_all_passed(self.passed) {
            return Ok(Turn::Idle);
        }
        let has_more = self.poll_sources()?;
        self.end_if_exhausted()?;
        if self.take_event()? || has_more {
            return Ok(Turn::Busy);
        }
        // Its neighbours may keep the thread from resting.
        if !self.is_flushed && self.host.pacer.is_flush_due() {
            self.flush()?;
        }
        Ok(Turn::Idle)
    }

    pub fn flush(&mut self) -> Flow {
        if !std::mem::replace(&mut self.is_flushed, true) && self.is_active() {
            self.signal(Signal::Flush)?;
            self.host.pacer.restart();
        }
        Ok(())
    }

    pub fn until_tick(&self) -> Duration {
        if self.is_active() { self.host.until_tick() } else { Duration::MAX }
    }

    /// Whether it may emit.
    fn is_active(&self) -> bool {
        !self.has_ended && self.place.have_all_passed(self.passed)
    }

    fn pass(&mut self, barrier: Barrier) -> Flow {
        let began = Instant::now();
        self.host.pacer.restart();
        // A chained source holds nothing back, so it may follow the head.
        self.signal(Signal::Barrier(barrier))?;
        let pause = began.elapsed().saturating_sub(self.host.pacer.blocked.get());
        self.host
            .control
            .acknowledge(self.host.view.number, Ack { saved: self.host.saved.take(), pause });
        self.inbox.release();
        self.place.note_barrier();
        (self.passed, self.uncommitted) = (barrier.number, Some(barrier));
        Ok(())
    }

    fn end_if_exhausted(&mut self) -> Flow {
        if !self.has_ended
            && self.open_channels == 0
            && !self.sources.iter().any(|source| source.reading)
        {
            self.head.iter().try_for_each(|head| head.signal(self.ending))?;
            self.has_ended = true;
            self.host.control.input_ended();
        }
        Ok(())
    }

    /// Returns whether there was one.
    fn take_event(&mut self) -> Result<bool, Halted> {
        let event = self.inbox.next();
        if self.has_ended {
            return Ok(event.is_some());
        }
        self.tick()?;
        let Some(event) = event else { return Ok(false) };
        self.is_flushed = false;
        match event {
            Event::Batch { channel, mut batch } => {
                self.take_batch(channel, &mut *batch)?;
                self.inbox.give_back(channel, batch);
            }
            Event::End { channel, signal } => {
                self.head.iter().try_for_each(|head| head.mark(channel, signal))?;
                self.open_channels -= 1;
                self.note_ending(signal);
            }
            Event::Barrier { .. } | Event::Wake => {}
        }
        Ok(true)
    }

    /// Returns whether any source may have more at once.
    fn poll_sources(&mut self) -> Result<bool, Halted> {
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
                let (records, progress) = source.chain.poll(self.host.pacer.limit())?;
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

    fn take_batch(&mut self, channel: usize, batch: &mut dyn Batch) -> Flow {
        let Some(head) = self.head.clone() else { return Ok(()) };
        let input = self.inbox.input_of(channel);
        self.host.pacer.start_chunk();
        loop {
            let records = head.feed(channel, input, batch, self.host.pacer.batch_limit())?;
            self.after_chunk(records)?;
            self.tick()?;
            if batch.ready() == 0 {
                return Ok(());
            }
        }
    }

    fn after_chunk(&mut self, records: usize) -> Flow {
        self.is_flushed = false;
        if self.host.pace(records)?.flush { self.flush() } else { Ok(()) }
    }

    fn tick(&mut self) -> Flow {
        let Some(now) = self.host.take_tick() else { return Ok(()) };
        self.is_flushed = false;
        self.host.pacer.start_chunk();
        self.signal(Signal::Tick(now))
    }

    fn note_ending(&mut self, signal: Signal) {
        if signal == Signal::Stop {
            self.ending = signal;
        }
    }

    /// Signals the head, then each source that the signal still concerns.
    pub fn signal(&mut self, signal: Signal) -> Flow {
        let only_while_reading = matches!(signal, Signal::Flush | Signal::Tick(_));
        self.head.iter().try_for_each(|head| head.signal(signal))?;
        (self.sources.iter_mut())
            .filter(|source| source.reading || !only_while_reading)
            .try_for_each(|source| source.chain.signal(signal))
    }
}
