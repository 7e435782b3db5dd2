//! Fires an operator's timers: as time passes, and at the end of the input.

use std::borrow::Cow;

use super::StatefulSubtask;
use crate::fusion::{Emit, Output, Stage};
use crate::operator::{Pending, Runaway, SideOutputs};
use crate::state::persist::Handles;
use crate::state::timers::Times;
use crate::state::{Clock, KeyedParts, Scope, Stateful};
use crate::time::Agenda;
use crate::{Key, Result, Timestamp};

impl<Op: Stateful<K>, K: Key, Selectors> StatefulSubtask<Op, K, Selectors> {
    /// Fires the timers on `clock` up to `until`, earliest first, with any that they set on the way.
    pub(super) fn fire<N>(
        &mut self,
        clock: Clock,
        until: Timestamp,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()>
    where
        N: Stage<In = Op::Out>,
    {
        let (mut runaway, mut out_of_turn) = (Runaway::new("timer", until), None);
        while !out.is_closed() {
            let agenda = &mut self.callee.agendas[clock as usize];
            let followed = out_of_turn.and_then(|time| agenda.pop_newest(time));
            let Some((time, key)) = followed.or_else(|| agenda.pop_due(until)) else { break };
            let pending = self.call_timer((clock, time), key, Times::take_due, out, sides)?;
            out_of_turn = runaway.follow(time, pending, &self.task)?;
        }
        Ok(())
    }

    /// Calls the method for the timer of `key` at `time`, if `take` finds that it is still set.
    fn call_timer<N: Stage<In = Op::Out>>(
        &mut self,
        (clock, time): (Clock, Timestamp),
        key: K,
        take: impl FnOnce(&mut Times, Timestamp) -> bool,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<Pending> {
        self.callee.stamp(if clock == Clock::Event { time } else { Timestamp::MIN }, out, sides);
        let (Handles { keys, shared }, mut pending) = (&mut self.handles, Pending::default());
        self.callee.visit(Some(keys.place(Cow::Owned(key))), shared, |instance, scope| {
            let Scope { key, keyed, shared, context } = scope;
            let Some(times) = Self::times(keyed, clock) else { return Ok(()) };
            let (is_set, others) = (take(times, time), times.count());
            if is_set {
                let scope = Scope { key, keyed: &mut *keyed, shared, context };
                Op::on_time(instance, Some((clock, time)), scope, out, sides)?;
            }
            if let Some(times) = Self::times(keyed, clock) {
                pending =
                    Pending { next: times.to_enqueue(), has_repeated: times.count() > others };
            }
            Ok(())
        })?;
        Ok(pending)
    }

    fn times(keyed: &mut Op::Keyed, clock: Clock) -> Option<&mut Times> {
        match (clock, Op::timers(keyed)) {
            (Clock::Event, (timers, _)) => Some(&mut timers?.0),
            (Clock::Processing, (_, timers)) => Some(&mut timers?.0),
        }
    }

    pub(super) fn advance<N: Stage<In = Op::Out>>(
        &mut self,
        watermark: Timestamp,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()> {
        // After a restore, the sources start again from below.
        let watermark = watermark.max(self.callee.context.watermark);
        self.callee.context.watermark = watermark;
        self.fire(Clock::Event, watermark, out, sides)
    }

    /// Event time ends first, since a processing-time timer often clears what those timers report.
    pub(super) fn finish<N: Stage<In = Op::Out>>(
        &mut self,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()> {
        if self.peak > self.callee.context.watermark {
            self.advance(self.peak, out, sides)?;
        }
        self.advance(Timestamp::MAX, out, sides)?;
        if !self.drops_pending {
            self.fire_processing_timers_once(out, sides)?;
            self.advance(Timestamp::MAX, out, sides)?;
        }
        self.handles.keys.retain(|keyed| {
            Self::times(keyed, Clock::Processing).into_iter().for_each(Times::clear);
            !keyed.are_vacant()
        });
        self.callee.stamp(Timestamp::MAX, out, sides);
        self.callee.visit(None, &mut self.handles.shared, |instance, scope| {
            Op::on_time(instance, None, scope, out, sides)
        })
    }

    /// Fires those that are set now, earliest first, each as if the clock had come to its time.
    fn fire_processing_timers_once<N: Stage<In = Op::Out>>(
        &mut self,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()> {
        let (now, mut due) = (self.callee.context.now, Agenda::default());
        for (key, keyed) in self.handles.keys.iter_mut() {
            let times = Self::times(keyed, Clock::Processing).into_iter().flat_map(|it| it.iter());
            times.for_each(|time| due.add(time, key.clone()));
        }
        while !out.is_closed()
            && let Some((time, key)) = due.pop_due(Timestamp::MAX)
        {
            self.callee.context.now = now.max(time);
            self.call_timer((Clock::Processing, time), key, Times::take, out, sides)?;
        }
        self.callee.context.now = now;
        Ok(())
    }
}
