//! A chain between the channels of this process, which works in short turns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chainfuse_core::Timestamp;
use chainfuse_core::fusion::{Flow, Halted, Signal, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{EdgeId, Partitioner};
use chainfuse_core::snapshot::Barrier;

use super::exchange::{Event, Inbox, Outgoing};
use super::worker::Place;
use crate::Config;
use crate::subtask::chain::{Chain, ChainSpec, shared_batch_size};
use crate::subtask::control::Control;

/// Everything that a thread needs to become a task.
pub struct TaskSpec {
    pub chain: ChainSpec,
    pub inbox: Inbox,
    pub outputs: BTreeMap<EdgeId, OutputSpec>,
    pub config: Config,
}

pub struct OutputSpec {
    pub partitioner: Partitioner,
    pub key_groups: KeyGroups,
    pub combine_after: Option<Timestamp>,
    pub channels: Vec<Outgoing>,
}

impl TaskSpec {
    pub fn build(self, control: &Arc<Control>, place: &Place) -> Task {
        let Self { chain, inbox, outputs, config } = self;
        let chain = chain.build(control, &config, inbox.channel_count(), |host| {
            let wire = |OutputSpec { partitioner, key_groups, combine_after, channels }| {
                let batch_size = shared_batch_size(config.batch_size, channels.len());
                let channels = channels.into_iter().map(|end| end.open(place, host)).collect();
                Wire { partitioner, key_groups, batch_size, combine_after, channels }
            };
            outputs.into_iter().map(|(edge, output)| (edge, wire(output))).collect()
        });
        Task { chain, place: place.clone(), inbox, passed: 0, uncommitted: None }
    }
}

pub struct Task {
    pub chain: Chain,
    place: Place,
    inbox: Inbox,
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

impl Task {
    /// Gives each source one poll and the inbox one event, so that none starves another.
    pub fn turn(&mut self) -> Result<Turn, Halted> {
        let control = &*self.chain.host.control;
        control.flow()?;
        // In this order, a checkpoint is committed before the next barrier passes.
        let barrier = control.barrier_after(self.passed);
        if let Some(complete) = self.uncommitted.take_if(|last| control.is_complete(*last)) {
            self.chain.signal(Signal::Commit(complete.number))?;
            self.chain.host.control.acknowledge_commit();
            return Ok(if complete.last { Turn::Done } else { Turn::Busy });
        }
        if let Some(barrier) = barrier.filter(|_| self.inbox.is_aligned()) {
            return self.pass(barrier).map(|()| Turn::Busy);
        }
        if self.chain.host.view.take_census_request() {
            self.chain.census()?;
        }
        if !self.may_emit() {
            return Ok(Turn::Idle);
        }
        let has_more = self.chain.poll_sources()?;
        self.chain.end_if_exhausted()?;
        if self.take_event()? || has_more {
            return Ok(Turn::Busy);
        }
        // Its neighbours may keep the thread from resting.
        self.chain.flush_if_due().map(|()| Turn::Idle)
    }

    pub fn flush(&mut self) -> Flow {
        if self.may_emit() { self.chain.flush() } else { Ok(()) }
    }

    pub fn until_tick(&self) -> Duration {
        if self.may_emit() { self.chain.until_tick() } else { Duration::MAX }
    }

    fn may_emit(&self) -> bool {
        self.place.have_all_passed(self.passed)
    }

    fn pass(&mut self, barrier: Barrier) -> Flow {
        let ack = self.chain.pass(barrier)?;
        self.chain.host.control.acknowledge(self.chain.host.view.number, ack);
        self.inbox.release();
        self.place.note_barrier();
        (self.passed, self.uncommitted) = (barrier.number, Some(barrier));
        Ok(())
    }

    /// Returns whether there was one.
    fn take_event(&mut self) -> Result<bool, Halted> {
        let event = self.inbox.next();
        self.chain.tick()?;
        match event {
            None => return Ok(false),
            Some(Event::Batch { channel, mut batch }) => {
                self.chain.take_batch(channel, self.inbox.input_of(channel), &mut *batch)?;
                self.inbox.give_back(channel, batch);
            }
            Some(Event::End { channel, signal }) => self.chain.end_channel(channel, signal)?,
            Some(Event::Barrier { .. } | Event::Wake) => self.chain.wake(),
        }
        Ok(true)
    }
}
