//! One subtask of one chain, on its own thread.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::connector::Progress;
use chainfuse_core::fusion::{
    Batch, Flow, Halted, Host, OperatorEntry, Signal, SourceEntry, SourceHead, Split, Task, Wire,
};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{EdgeId, OperatorOutput, Partitioner};
use chainfuse_core::snapshot::Barrier;

use crate::Config;
use crate::control::{Ack, Control, panic_error};
use crate::exchange::{Event, Inbox, Outgoing};
use crate::gate::Gate;
use crate::host::{Inheritance, TaskHost, TaskView};
use crate::pace::Pacer;

/// The most records that a source reads at once. The chunks of a whole chain then stay in the
/// first-level cache.
const SOURCE_CHUNK: usize = 256;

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
    pub channels: Vec<Outgoing>,
}

impl TaskSpec {
    /// Runs the task to its end, whatever that is, and closes its operators.
    pub fn run(self, control: &Arc<Control>) {
        let view = Arc::clone(&self.view);
        let guarded = |work: &mut dyn FnMut() -> Flow| {
            catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|payload| Err(control.fail(view.blame(panic_error(&*payload)))))
        };
        let (mut spec, mut built) = (Some(self), None);
        _ = guarded(&mut || {
            let Some((chain, mut inbox)) = spec.take().map(|spec| spec.build(control)) else {
                return Ok(());
            };
            built.insert(chain).run(&mut inbox)
        });
        // Each failure takes one operator off the list, so this ends.
        while guarded(&mut || built.as_mut().map_or(Ok(()), |chain| chain.signal(Signal::Close)))
            .is_err()
        {}
        _ = guarded(&mut || {
            built = None;
            Ok(())
        });
    }

    fn build(self, control: &Arc<Control>) -> (Chain, Inbox) {
        let (focus, pacer) = (Arc::clone(&self.view.focus), Pacer::new(&self.config));
        let host = Rc::new(TaskHost::new(
            self.view,
            Arc::clone(control),
            pacer,
            self.inheritance,
            self.user_files,
        ));
        for (edge, OutputSpec { partitioner, key_groups, channels }) in self.outputs {
            let batch_size = shared_batch_size(self.config.batch_size, channels.len());
            let channels =
                channels.into_iter().map(|end| end.open(control, &host.pacer.blocked)).collect();
            host.wires
                .borrow_mut()
                .insert(edge, Wire { partitioner, key_groups, batch_size, channels });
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
        (
            Chain { host, head, sources, open_channels, ending: Signal::Finish, has_ended: false },
            self.inbox,
        )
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

struct Chain {
    host: Rc<TaskHost>,
    head: Option<Gate>,
    sources: Vec<Source>,
    open_channels: usize,
    /// [`Signal::Stop`] once any input has stopped short of its end.
    ending: Signal,
    /// Whether all its input has ended or stopped. It then stays for the job's barriers.
    has_ended: bool,
}

impl Chain {
    /// Gives each source and the inbox one turn per round, so that none starves another.
    fn run(&mut self, inbox: &mut Inbox) -> Flow {
        self.signal(Signal::Open)?;
        self.signal(Signal::Restore)?;
        self.host.pacer.restart();
        let (control, mut passed, mut uncommitted) = (Arc::clone(&self.host.control), 0, None);
        loop {
            control.flow()?;
            // In this order, a checkpoint is committed before the next barrier passes.
            let barrier = control.barrier_after(passed);
            if let Some(complete) = uncommitted.take_if(|last| control.is_complete(*last)) {
                self.signal(Signal::Commit(complete.number))?;
                if complete.last {
                    return Ok(());
                }
            }
            if let Some(barrier) = barrier.filter(|_| inbox.is_aligned()) {
                self.pass(barrier)?;
                inbox.release();
                (passed, uncommitted) = (barrier.number, Some(barrier));
                continue;
            }
            let busy = self.poll_sources()?;
            self.end_if_exhausted()?;
            self.take_event(inbox, busy)?;
        }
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
        self.host.pacer.restart();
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

    /// Waits for one, unless the task is `busy` with a source.
    fn take_event(&mut self, inbox: &mut Inbox, busy: bool) -> Flow {
        let mut event = inbox.try_next();
        if self.has_ended {
            _ = event.or_else(|| inbox.next_within(Duration::MAX));
            return Ok(());
        }
        if !busy && event.is_none() {
            self.signal(Signal::Flush)?;
            event = inbox.next_within(self.host.until_tick());
            self.host.pacer.restart();
        }
        self.tick()?;
        match event {
            Some(Event::Batch { channel, mut batch }) => {
                self.take_batch(channel, inbox.input_of(channel), &mut *batch)?;
                inbox.give_back(channel, batch);
            }
            Some(Event::End { channel, signal }) => {
                self.head.iter().try_for_each(|head| head.mark(channel, signal))?;
                self.open_channels -= 1;
                self.note_ending(signal);
            }
            Some(Event::Barrier { .. } | Event::Wake) | None => {}
        }
        Ok(())
    }

    /// Returns whether any source may have more at once.
    fn poll_sources(&mut self) -> Result<bool, Halted> {
        let mut busy = false;
        for index in 0..self.sources.len() {
            let source = &mut self.sources[index];
            if !source.reading {
                continue;
            }
            let ending = if let Some(stop) = self.host.control.stopping() {
                stop
            } else {
                let (records, progress) =
                    source.chain.poll(self.host.pacer.limit().min(SOURCE_CHUNK))?;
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

    fn take_batch(&mut self, channel: usize, input: usize, batch: &mut dyn Batch) -> Flow {
        let Some(head) = self.head.clone() else { return Ok(()) };
        loop {
            let records = head.feed(channel, input, batch, self.host.pacer.limit())?;
            self.after_chunk(records)?;
            self.tick()?;
            if batch.ready() == 0 {
                return Ok(());
            }
        }
    }

    fn after_chunk(&mut self, records: usize) -> Flow {
        if self.host.pace(records)?.flush {
            self.signal(Signal::Flush)?;
            self.host.pacer.restart();
        }
        Ok(())
    }

    fn tick(&mut self) -> Flow {
        self.host.take_tick().map_or(Ok(()), |now| self.signal(Signal::Tick(now)))
    }

    fn note_ending(&mut self, signal: Signal) {
        if signal == Signal::Stop {
            self.ending = signal;
        }
    }

    /// Signals the head, then each source that the signal still concerns.
    fn signal(&mut self, signal: Signal) -> Flow {
        let only_while_reading = matches!(signal, Signal::Flush | Signal::Tick(_));
        self.head.iter().try_for_each(|head| head.signal(signal))?;
        (self.sources.iter_mut())
            .filter(|source| source.reading || !only_while_reading)
            .try_for_each(|source| source.chain.signal(signal))
    }
}
