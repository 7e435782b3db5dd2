//! Event time as a part of a chain, for a source and for `event_time` on a stream alike.

use std::rc::Rc;

use super::{Output, Stage};
use crate::exchange::Batch;
use crate::record::Chunk;
use crate::task::{Execution, Flow, LogThrottle, OperatorContext};
use crate::time::{Mark, SplitEvent, SplitWatermarks, Timestamp, Timestamps};

/// Gives records their timestamps, and passes them on with their watermarks between them.
pub struct TimestampAssigner<T> {
    pub(super) watermarks: SplitWatermarks<T>,
    batch: Batch,
    /// For records from the far future.
    warnings: LogThrottle,
    context: Rc<OperatorContext>,
}

impl<T: Send + 'static> TimestampAssigner<T> {
    pub(crate) fn new(timestamps: Timestamps<T>, context: &Rc<OperatorContext>) -> Self {
        let needs_exact_peak = context.policy.demands.watermarks.is_some();
        let watermarks = SplitWatermarks::new(timestamps, needs_exact_peak);
        let (batch, warnings) = Default::default();
        Self { watermarks, batch, warnings, context: Rc::clone(context) }
    }

    /// Empties `chunk` into `out`. Each of the `events` has the number of records before it.
    pub(crate) fn deliver<N: Stage<In = T>>(
        &mut self,
        chunk: &mut Chunk<T>,
        events: impl IntoIterator<Item = (usize, SplitEvent)>,
        out: &mut Output<T, N>,
    ) -> Flow {
        let now = self.context.host.now();
        let today = self.context.host.real_time(now);
        let execution = self.context.host.job().execution;
        chunk.times.clear();
        for (position, event) in events {
            self.stamp(chunk, position, today);
            // A split that the generators do not hear of has no watermark. After a backfill, concurrent splits go on.
            let is_heard = match execution {
                Execution::Streaming => true,
                Execution::Batch => self.context.policy.demands.watermarks.is_some(),
                Execution::Backfill => {
                    !(self.context.policy.is_concurrent && matches!(event, SplitEvent::Closed(_)))
                }
            };
            if is_heard {
                self.watermarks.update(event, position);
            }
            if self.context.policy.demands.splits.is_some() {
                self.watermarks.marks.push((position, Mark::Split(event)));
            }
        }
        self.stamp(chunk, chunk.len(), today);

        let host = &*self.context.host;
        if chunk.len() > 0 {
            host.time_reached().set(self.watermarks.reached());
        }
        host.tick_at(self.watermarks.find_idle(now, chunk.len()));
        if let Some((count, time)) = self.warnings.take_due(host) {
            tracing::warn!("{count} more timestamps in {time:.0?} were too far ahead of the clock");
        }
        if execution == Execution::Backfill {
            self.note_seam();
        }
        if execution.is_batch() {
            self.watermarks.marks.retain(|(_, mark)| matches!(mark, Mark::Split(_)));
        }
        self.batch.load(chunk, &mut self.watermarks.marks);
        out.deliver(&mut self.batch)?;
        self.watermarks.exclude_time(now, self.context.host.now());
        Ok(())
    }

    /// The mark that has to go ahead of a barrier and of the end, once there has been a watermark.
    pub(crate) fn peak(&self) -> Option<Mark> {
        let is_backfill = self.context.host.job().execution == Execution::Backfill;
        Some(self.watermarks.peak())
            .filter(|&peak| !is_backfill && peak > Timestamp::MIN)
            .map(Mark::Peak)
    }

    /// Notes where a streaming run would go on: at the slowest of concurrent splits, or the furthest of consecutive ones.
    fn note_seam(&self) {
        let seam = if self.context.policy.is_concurrent {
            self.watermarks.lowest()
        } else {
            Some(self.watermarks.peak())
        };
        self.context.meter.note_seam(seam);
    }

    /// Stamps the records before `end` that have no timestamp yet.
    fn stamp(&mut self, chunk: &mut Chunk<T>, end: usize, today: Timestamp) {
        let future = self.watermarks.stamp(&chunk.records[..end], &mut chunk.times, today);
        let Some(future) = future else { return };
        self.context.meter.future_records.add(future.count);
        if self.warnings.count(future.count, &*self.context.host) {
            tracing::warn!(
                "the timestamp {} is too far ahead of the clock, and does not move the watermark; \
                 `Watermarks::max_ahead` sets how far is too far",
                future.first
            );
        }
    }
}
