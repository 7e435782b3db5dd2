//! Adding records up before they cross to their window.
//!
//! Where the user has given a merge, each writer keeps partial values and sends those in place of the
//! records. It sends them ahead of the watermark that fires them, and passes on as it is any record that
//! could be late. So the window gives the result that it would have given.

use std::rc::Rc;

use super::{Channel, Outbox};
use crate::Result;
use crate::record::Chunk;
use crate::task::{Flow, OperatorContext, Signal, StateSize};
use crate::time::{Mark, Timestamp};

/// After sending this many values, a writer judges whether combining has paid.
const TRIAL_VALUES: u64 = 1024;

/// If it has not, it lets this many times as many records through before it tries again.
const PAUSE_FACTOR: u64 = 32;

/// The part of a window's work that is done in the subtasks which write to it.
pub trait Combiner<T> {
    /// Adds records to partial values, and leaves in `chunk` those that could be late at `watermark`.
    fn add(&mut self, chunk: &mut Chunk<T>, watermark: Timestamp) -> Result<()>;

    /// The number of partial values that it holds.
    fn values(&self) -> usize;

    /// Whether those are too many to hold.
    fn is_full(&self) -> bool;

    /// Whether combining has saved more than it has cost.
    fn has_paid(&self, trial: Trial) -> bool;

    /// Whether `watermark` fires a window that one of those values belongs to.
    fn is_due(&self, watermark: Timestamp) -> bool;

    /// Sends those values, each to the owner of its key.
    fn send_due(&mut self, watermark: Timestamp, channels: &mut [Box<dyn Channel>]) -> Flow;
}

/// Decides when a [`Combiner`] takes records, and when it sends its values.
pub(crate) struct Combining<T> {
    combiner: Box<dyn Combiner<T>>,
    /// The window operator's context, which gets the blame and the metrics for the work that is done
    /// here.
    window: Rc<OperatorContext>,
    /// This writer's watermark. The window's is never higher, so a record that is on time here is on
    /// time there.
    watermark: Timestamp,
    /// The records that the combiner's values stand for.
    records_held: u64,
    trial: Trial,
    /// How many more records pass as they are, since combining did not pay.
    pause: u64,
}

/// What has been sent since combining was last judged.
#[derive(Debug, Clone, Copy, Default)]
pub struct Trial {
    /// The partial values.
    pub values: u64,
    /// The records that they stood for.
    pub records: u64,
    /// How many times some were due.
    pub sends: u64,
}

impl<T: Send + 'static> Combining<T> {
    pub fn new(
        combiner: Box<dyn Combiner<T>>,
        window: Rc<OperatorContext>,
        watermark: Timestamp,
    ) -> Self {
        Self { combiner, window, watermark, records_held: 0, trial: Trial::default(), pause: 0 }
    }

    /// Takes the records of `chunk` that can be combined, and leaves the others there.
    pub fn take(&mut self, chunk: &mut Chunk<T>) -> Flow {
        let before = chunk.len();
        if self.pause > 0 {
            self.pause = self.pause.saturating_sub(before as u64);
            return Ok(());
        }
        let caller = self.window.enter(0);
        let outcome = self.combiner.add(chunk, self.watermark);
        self.window.meter.records_in.add(before - chunk.len());
        self.records_held += (before - chunk.len()) as u64;
        self.window.leave(caller, outcome, Ok(()))
    }

    /// Sends all the values if there are too many to hold.
    pub fn send_if_full(&mut self, records: &mut Outbox<T>, to: &mut [Box<dyn Channel>]) -> Flow {
        if self.combiner.is_full() { self.send(Timestamp::MAX, records, to) } else { Ok(()) }
    }

    /// Sends the values that have to go ahead of `signal`.
    pub fn send_before(
        &mut self,
        signal: Signal,
        records: &mut Outbox<T>,
        to: &mut [Box<dyn Channel>],
    ) -> Flow {
        let watermark = match signal {
            Signal::Mark(Mark::Watermark(time)) => time,
            // The window may now run ahead of this writer by any amount, and stay there.
            Signal::Mark(Mark::Idle) => Timestamp::MAX.shifted(-1),
            Signal::Barrier(_) | Signal::End(_) => return self.send(Timestamp::MAX, records, to),
            Signal::ReportMetrics => {
                let size = StateSize { entries: self.combiner.values(), timers: 0 };
                self.window.meter.note_state_size(size);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.watermark = self.watermark.max(watermark);
        self.send(watermark, records, to)
    }

    /// Sends the values that `watermark` fires, behind the `records` that came before them.
    fn send(
        &mut self,
        watermark: Timestamp,
        records: &mut Outbox<T>,
        to: &mut [Box<dyn Channel>],
    ) -> Flow {
        if !self.combiner.is_due(watermark) {
            return Ok(());
        }
        let held = self.combiner.values() as u64;
        records.flush(to)?;
        self.combiner.send_due(watermark, to)?;
        let sent = held - self.combiner.values() as u64;
        // Each value is credited an even share, since counting by value would cost more than it tells.
        let share = self.records_held * sent / held.max(1);
        self.records_held -= share;
        self.trial.sends += 1;
        self.trial.values += sent;
        self.trial.records += share;
        if self.trial.values >= TRIAL_VALUES {
            let trial = std::mem::take(&mut self.trial);
            if !self.combiner.has_paid(trial) {
                (self.pause, self.records_held) = (PAUSE_FACTOR * trial.records, 0);
                self.combiner.send_due(Timestamp::MAX, to)?;
            }
        }
        Ok(())
    }
}
