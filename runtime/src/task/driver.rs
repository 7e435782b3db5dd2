//! The one driver of a task: on a thread of this process, in a child on a cluster, and in a `Harness`.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::connector::Progress;
use chainfuse_core::exchange::Batch;
use chainfuse_core::snapshot::Barrier;
use chainfuse_core::task::{Ending, Execution, Flow, Halted, Host, Next, Signal};

use super::control::Ack;
use super::host::TaskHost;
use super::input_gate::InputGate;
use super::replay::Replay;
use super::source::DrivenSource;

/// What has come for a task from outside.
pub enum TaskEvent<'a> {
    /// Records and marks, which the task takes out.
    Batch {
        /// The channel that has brought them.
        channel: usize,
        /// The position of the operator's input that they are for.
        input: usize,
        /// It is left empty.
        batch: &'a mut Batch,
    },
    /// Only barriers follow on a channel.
    End {
        /// That channel.
        channel: usize,
        /// Why.
        ending: Ending,
    },
    /// The task's waker has been called, so an operator may have output to flush.
    Wake,
}

/// One subtask of one chain.
///
/// Its owner [starts](Self::start) it, and calls [`step`](Self::step) while that reports work and
/// [`rest`](Self::rest) before it sleeps. Between steps it may take a [checkpoint](Self::checkpoint).
pub struct Task {
    host: Rc<TaskHost>,
    /// Producers come first.
    heads: Vec<InputGate>,
    sources: Vec<DrivenSource>,
    /// For each channel that has not ended: the index of its head, and its lane there.
    channels: Vec<Option<(usize, usize)>>,
    /// In batch mode, what all the channels have brought, until it has been read.
    replay: Option<Replay>,
    /// [`Ending::Stop`] once any input has stopped short of its end.
    ending: Ending,
    has_ended: bool,
    /// Whether its state has taken in records that no [`Ending::Finish`] has followed.
    owes_finish: bool,
    is_flushed: bool,
}

impl Task {
    /// Each of the `heads` comes with the number of channels into it.
    pub(super) fn new(
        host: Rc<TaskHost>,
        heads: Vec<(InputGate, usize)>,
        sources: Vec<DrivenSource>,
        owes_finish: bool,
    ) -> Self {
        let lanes = |(head, &(_, count))| (0..count).map(move |lane| Some((head, lane)));
        Self {
            host,
            channels: heads.iter().enumerate().flat_map(lanes).collect(),
            heads: heads.into_iter().map(|(gate, _)| gate).collect(),
            sources,
            replay: None,
            ending: Ending::Finish,
            has_ended: false,
            owes_finish,
            is_flushed: false,
        }
    }

    /// The task as its operators and its channels know it.
    pub fn host(&self) -> &TaskHost {
        &self.host
    }

    /// Whether all its input has ended or stopped. It then stays for the job's barriers.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether some source of its own has neither ended nor stopped.
    pub fn is_reading_sources(&self) -> bool {
        self.sources.iter().any(|source| source.is_reading)
    }

    /// In batch mode, has the next steps read the task's inputs, for which it has been built with one channel.
    pub fn read(&mut self, replay: Replay) {
        self.replay = Some(replay);
    }

    /// Opens and restores the operators.
    pub fn start(&mut self) -> Flow {
        self.signal(Signal::Open)?;
        self.host.control.task_opened(self.sources.iter().all(|source| source.chain.is_bounded()));
        self.signal(Signal::Restore)?;
        self.host.pacer.restart();
        Ok(())
    }

    /// Polls each source once, fires what is due by the clock, and takes one `input`. So none of those
    /// starves another. It returns whether there may be more to do at once.
    pub fn step(&mut self, input: Option<TaskEvent<'_>>) -> Result<bool, Halted> {
        self.host.control.flow()?;
        if self.host.has_given_way.take() && !self.has_ended {
            self.signal(Signal::Settle(Next::Records))?;
        }
        // A tick cancels all requests for one, so a source that has just paused has to be polled to ask again.
        let is_busy = self.feed_replay()? | self.poll_sources()? | self.tick()? | input.is_some();
        match input {
            Some(TaskEvent::Batch { channel, input, batch }) => {
                self.take_batch(channel, input, batch)?;
            }
            Some(TaskEvent::End { channel, ending }) => self.end_channel(channel, ending)?,
            Some(TaskEvent::Wake) => self.is_flushed = false,
            None => {}
        }
        self.end_if_exhausted()?;
        // Other tasks on its thread may keep an idle one from ever resting.
        if !is_busy && !self.is_flushed && self.host.pacer.is_flush_due() {
            self.flush()?;
        }
        Ok(is_busy || self.host.has_given_way.get())
    }

    /// Flushes the chain, and returns how long the task may sleep unless it is woken.
    pub fn rest(&mut self) -> Result<Duration, Halted> {
        self.flush()?;
        Ok(if self.has_ended { Duration::MAX } else { self.host.until_tick() })
    }

    /// Ends all the channels that are still open.
    pub fn finish_channels(&mut self) -> Flow {
        (0..self.channels.len())
            .try_for_each(|channel| self.end_channel(channel, Ending::Finish))?;
        self.end_if_exhausted()
    }

    /// Sends `barrier` down the chain, and returns what the operators have saved. Every channel has to
    /// have delivered all that comes before the barrier, and nothing after it.
    pub fn checkpoint(&mut self, barrier: Barrier) -> Result<Ack, Halted> {
        let began = Instant::now();
        self.host.pacer.restart();
        self.host.passed.set(barrier.number);
        // A chained source holds no records back, so it may follow the head.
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

    /// Tells the operators that the checkpoint of the barrier with this `number` is complete.
    pub fn commit(&mut self, number: u64) -> Flow {
        self.host.committed.set(number);
        self.signal(Signal::Commit(number))
    }

    /// Has the operators put the size of their state into their meters.
    pub(crate) fn report_metrics(&mut self) -> Flow {
        self.signal(Signal::ReportMetrics)
    }

    /// Reports metrics if another thread has asked for them.
    pub(crate) fn report_metrics_if_asked(&mut self) -> Flow {
        if self.host.view.take_metrics_request() { self.report_metrics() } else { Ok(()) }
    }

    /// Closes the operators that are open, up to the first that fails.
    pub(crate) fn try_close(&mut self) -> Flow {
        self.signal(Signal::Close)
    }

    /// Closes every operator that was opened, whatever the others do.
    pub fn close(mut self) {
        let (view, control) = (Arc::clone(&self.host.view), Arc::clone(&self.host.control));
        // An operator that fails or panics counts as closed, so this ends.
        while view.guarded(&control, || self.try_close()).is_err() {}
        _ = view.guarded(&control, || {
            self.sources.iter_mut().for_each(|source| source.note_closed(&self.host));
            drop(self);
            Ok(())
        });
    }

    /// Returns whether there was anything left to read.
    fn feed_replay(&mut self) -> Result<bool, Halted> {
        let Some(replay) = &mut self.replay else { return Ok(false) };
        self.host.pacer.start_chunk();
        let records = replay.feed(&self.heads[0], self.host.pacer.limit(), &*self.host)?;
        self.host.view.note_progress(replay.progress);
        if records > 0 {
            return self.after_chunk(records).map(|()| true);
        }
        self.replay = None;
        self.end_channel(0, Ending::Finish).map(|()| true)
    }

    /// What the chain is told of `ending`. The input of a backfill goes on in a later run.
    fn as_told(&self, ending: Ending) -> Ending {
        if self.host.job().execution == Execution::Backfill { Ending::Stop } else { ending }
    }

    /// Returns whether any source may have more at once.
    fn poll_sources(&mut self) -> Result<bool, Halted> {
        // In batch mode a chained source comes last, so that it follows any broadcast.
        if self.host.job().execution.is_batch() && self.channels.iter().any(Option::is_some) {
            return Ok(false);
        }
        let mut has_more = false;
        for index in 0..self.sources.len() {
            let source = &mut self.sources[index];
            if !source.is_reading {
                continue;
            }
            let ending = if let Some(ending) = self.host.control.stopping() {
                ending
            } else if self.host.has_given_way.get() {
                continue;
            } else {
                self.host.pacer.start_chunk();
                let (records, progress) = source.poll(&self.host)?;
                self.owes_finish |= records > 0;
                if progress != Progress::End {
                    has_more |= progress == Progress::More;
                    self.after_chunk(records)?;
                    continue;
                }
                source.chain.signal(Signal::Settle(Next::End))?;
                if self.host.has_given_way.get() {
                    continue;
                }
                Ending::Finish
            };
            source.is_reading = false;
            let told = self.as_told(ending);
            self.sources[index].chain.signal(Signal::End(told))?;
            self.note_ending(ending);
        }
        Ok(has_more)
    }

    fn take_batch(&mut self, channel: usize, input: usize, batch: &mut Batch) -> Flow {
        let Some((head, lane)) = self.channels[channel] else { return Ok(()) };
        self.host.pacer.start_chunk();
        loop {
            let records =
                self.heads[head].feed(lane, input, batch, self.host.pacer.batch_limit())?;
            self.owes_finish |= records > 0;
            self.after_chunk(records)?;
            self.tick()?;
            if batch.ready() == 0 {
                return Ok(());
            }
        }
    }

    fn end_channel(&mut self, channel: usize, ending: Ending) -> Flow {
        let Some((head, lane)) = self.channels[channel].take() else { return Ok(()) };
        self.note_ending(ending);
        self.heads[head].end(lane, self.as_told(ending))
    }

    fn note_ending(&mut self, ending: Ending) {
        self.is_flushed = false;
        if ending == Ending::Stop {
            self.ending = ending;
        }
    }

    fn end_if_exhausted(&mut self) -> Flow {
        if self.has_ended || self.is_reading_sources() || self.channels.iter().any(Option::is_some)
        {
            return Ok(());
        }
        if self.ending == Ending::Finish {
            self.heads.iter().try_for_each(|head| head.signal(Signal::Settle(Next::End)))?;
        }
        if self.host.has_given_way.get() && self.ending == Ending::Finish {
            let Some(Ending::Stop) = self.host.control.stopping() else { return Ok(()) };
            self.ending = Ending::Stop;
        }
        let told = self.as_told(self.ending);
        self.heads.iter().try_for_each(|head| head.signal(Signal::End(told)))?;
        self.report_metrics()?;
        self.host.view.note_progress((1, 1));
        self.has_ended = true;
        let is_finish_withheld = told != self.ending;
        self.owes_finish = is_finish_withheld || self.owes_finish && told != Ending::Finish;
        self.host.control.input_ended();
        Ok(())
    }

    fn after_chunk(&mut self, records: usize) -> Flow {
        self.is_flushed = false;
        self.host.control.flow()?;
        let is_flush_due = self.host.pacer.after_chunk(records);
        if self.host.has_given_way.get() {
            self.host.pacer.slow_down();
        }
        if is_flush_due { self.flush() } else { Ok(()) }
    }

    /// Returns whether a tick was due.
    fn tick(&mut self) -> Result<bool, Halted> {
        let Some(now) = self.host.take_tick().filter(|_| !self.has_ended) else { return Ok(false) };
        self.is_flushed = false;
        self.host.pacer.start_chunk();
        self.signal(Signal::Tick(now)).map(|()| true)
    }

    fn flush(&mut self) -> Flow {
        if !std::mem::replace(&mut self.is_flushed, true) && !self.has_ended {
            self.signal(Signal::Flush)?;
            self.host.pacer.restart();
        }
        Ok(())
    }

    /// Signals the heads, then each source that the signal still concerns.
    fn signal(&mut self, signal: Signal) -> Flow {
        if matches!(signal, Signal::Open | Signal::Restore) {
            // Consumers first, since a restore may emit.
            self.heads.iter().rev().try_for_each(|head| head.signal(signal))?;
        } else {
            self.heads.iter().try_for_each(|head| head.signal(signal))?;
        }
        let only_while_reading =
            matches!(signal, Signal::Flush | Signal::Tick(_) | Signal::Settle(_));
        (self.sources.iter_mut())
            .filter(|source| source.is_reading || !only_while_reading)
            .try_for_each(|source| source.chain.signal(signal))
    }
}
