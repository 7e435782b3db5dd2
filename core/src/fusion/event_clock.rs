//! Event time as a stage of a chain, for a source and for `event_time` on a stream alike.

use super::{
    Chunk, Flow, Marks, Output, Parcel, Setup, Signal, SplitEvent, Stage, Throttle, Timekeeper,
};
use crate::Timestamp;

/// Stamps records, and passes them on with their watermarks between them.
pub struct EventClock<T> {
    pub(crate) timekeeper: Box<dyn Timekeeper<T>>,
    marks: Marks,
    parcel: Parcel<T>,
    /// For records from the far future.
    warnings: Throttle,
    setup: Setup,
}

impl<T: Send + 'static> EventClock<T> {
    pub(crate) fn new(mut timekeeper: Box<dyn Timekeeper<T>>, setup: &Setup) -> Self {
        if setup.policy.demands.watermarks.is_some() {
            timekeeper.keep_exact_peak();
        }
        let (marks, parcel, warnings) = Default::default();
        Self { timekeeper, marks, parcel, warnings, setup: setup.clone() }
    }

    /// Empties `chunk` into `out`. Each of the `events` has the number of records before it.
    pub(crate) fn deliver<N: Stage<In = T>>(
        &mut self,
        chunk: &mut Chunk<T>,
        events: impl IntoIterator<Item = (usize, SplitEvent)>,
        out: &mut Output<T, N>,
    ) -> Flow {
        let now = self.setup.task.now();
        let today = self.setup.task.real_time(now);
        chunk.times.clear();
        for (position, event) in events {
            self.stamp(chunk, position, today);
            self.timekeeper.update(event, position, &mut self.marks);
            if self.setup.policy.demands.splits.is_some() {
                self.marks.push((position, Signal::Split(event)));
            }
        }
        self.stamp(chunk, chunk.len(), today);

        let task = &self.setup.task;
        task.tick_at(self.timekeeper.find_idle(now, chunk.len(), &mut self.marks));
        if let Some((count, time)) = self.warnings.take_due(task) {
            tracing::warn!("{count} more timestamps in {time:.0?} were too far ahead of the clock");
        }
        self.parcel.load(chunk, &mut self.marks);
        out.deliver(&mut self.parcel)?;
        self.timekeeper.excuse(now, task.now());
        Ok(())
    }

    /// What has to go ahead of `signal`.
    pub(crate) fn ahead_of(&self, signal: Signal) -> Option<Signal> {
        let peak = self.timekeeper.peak();
        let is_due = matches!(signal, Signal::Barrier(_) | Signal::Finish | Signal::Stop);
        (is_due && peak > Timestamp::MIN).then_some(Signal::Peak(peak))
    }

    /// Stamps the records before `end` that have no timestamp yet.
    fn stamp(&mut self, chunk: &mut Chunk<T>, end: usize, today: Timestamp) {
        let range = chunk.times.len()..end;
        let Some(outliers) = self.timekeeper.stamp(chunk, range, today, &mut self.marks) else {
            return;
        };
        self.setup.meter.count_future(outliers.count);
        if self.warnings.count(outliers.count, &self.setup.task) {
            tracing::warn!(
                "the timestamp {} is too far ahead of the clock, and does not move the watermark; \
                 `Watermarks::max_ahead` sets how far is too far",
                outliers.first
            );
        }
    }
}
