//! Fires a stateful operator's timers: as time passes, and at the end of the input.

use super::subtask::{OpenStateful, Ttls, with_ttls};
use super::{Scope, Stateful, StatefulOperator};
use crate::chain::{Call, Output, SideOutputs, Sides, Stage};
use crate::record::Emit;
use crate::state::{Clock, Context, Row, TimerQueue, TimerRound};
use crate::{Key, Parameter, Result, Timestamp};

impl<Op: Stateful<K>, K: Key, Selectors: Parameter, N: Stage<In = Op::Out>>
    Call<'_, StatefulOperator<Op, K, Selectors>, N>
{
    /// Raises the watermark to `time`, and fires the event-time timers up to it.
    pub(super) fn advance(&mut self, time: Timestamp) -> Result<()> {
        self.instance.times.watermark = self.instance.store.advance(time);
        let watermark = self.instance.times.watermark;
        self.fire_timers(Clock::Event, watermark)?;
        // Nothing expires at the end of the input, since a job that has been drained may go on.
        if const { !Op::TTL_CLOCKS.is_empty() } && watermark < Timestamp::MAX {
            let OpenStateful { store, ttls, .. } = &mut *self.instance;
            ttls.horizon = ttls.horizon.max(watermark);
            store.expire_by_watermark(watermark, &ttls.all)?;
        }
        Ok(())
    }

    /// Fires the timers on `clock` up to `until`, earliest first, with any that they set on the way.
    pub(super) fn fire_timers(&mut self, clock: Clock, until: Timestamp) -> Result<()> {
        let Call { instance: OpenStateful { user, store, times, ttls, .. }, out, sides } = self;
        let count = |row: &mut Op::Keyed| row.timers(clock).map_or(0, |timers| timers.len());
        let (mut round, mut has_more) = (TimerRound::new(clock, until, "timer"), true);
        while has_more && !out.is_closed() {
            has_more = store.fire_next(&mut round, |time, key, row, shared| {
                let others = count(row);
                call_timer::<Op, K, N>(
                    user,
                    (clock, time),
                    (key, row, shared),
                    (*times, ttls),
                    out,
                    sides,
                )?;
                Ok(count(row) > others)
            })?;
        }
        Ok(())
    }

    /// Event time ends first, since a processing-time timer often clears what event-time timers report.
    pub(super) fn fire_remaining_timers(&mut self) -> Result<()> {
        if self.instance.store.peak() > self.instance.store.watermark() {
            self.advance(self.instance.store.peak())?;
        }
        self.advance(Timestamp::MAX)?;
        if !self.instance.context.policy.semantics.drops_pending {
            let due = self.instance.store.list_timers(Clock::Processing)?;
            self.fire_once(Clock::Processing, due)?;
            self.advance(Timestamp::MAX)?;
        }
        self.instance.store.cancel_all(Clock::Processing)
    }

    /// Fires the timers that the last key has left in batch mode as Flink does: those of both clocks, and none that they set.
    pub(super) fn fire_listed_timers(&mut self) -> Result<()> {
        let OpenStateful { store, times, .. } = &mut *self.instance;
        times.watermark = store.advance(Timestamp::MAX);
        let (event, processing) =
            (store.list_timers(Clock::Event)?, store.list_timers(Clock::Processing)?);
        self.fire_once(Clock::Event, event)?;
        self.fire_once(Clock::Processing, processing)
    }

    /// Fires the timers that are `due`, earliest first. A processing-time timer sees the clock as if it had come to its time.
    fn fire_once(&mut self, clock: Clock, due: TimerQueue<K>) -> Result<()> {
        let Call { instance: OpenStateful { user, store, times, ttls, .. }, out, sides } = self;
        store.fire_once((clock, due), |time, key, row, shared| {
            let now = if clock == Clock::Processing { times.now.max(time) } else { times.now };
            let times = Context { now, ..*times };
            call_timer::<Op, K, N>(
                user,
                (clock, time),
                (key, row, shared),
                (times, ttls),
                out,
                sides,
            )?;
            Ok(!out.is_closed())
        })
    }
}

/// Calls the user's method for one timer of `key`.
fn call_timer<Op: Stateful<K>, K, N: Stage<In = Op::Out>>(
    user: &mut Op::Instance,
    (clock, time): (Clock, Timestamp),
    (key, keyed, shared): (&K, &mut Op::Keyed, &mut Op::Shared),
    (times, ttls): (Context, &mut Ttls),
    out: &mut Output<Op::Out, N>,
    sides: &mut SideOutputs<Op>,
) -> Result<()> {
    let timestamp = if clock == Clock::Event { time } else { Timestamp::MIN };
    out.at(timestamp);
    Op::Sides::at(sides, timestamp);
    let scope = Scope { key: Some(key), keyed, shared, context: &Context { timestamp, ..times } };
    with_ttls::<Op, K>(scope, ttls, |scope| {
        Op::on_time(user, Some((clock, time)), scope, out, sides)
    })
}
