//! Windows that differ from key to key: sessions, custom ones, and any with a trigger.
//!
//! Each key has one timer on each clock, for the first moment at which one of its windows needs
//! attention. The store does not queue a key again when its timer moves later, so a session that grows
//! costs nothing until its earlier end comes up.

use std::any::TypeId;
use std::marker::PhantomData;
use std::vec::Drain;

use super::combiner::{Partial, PartialKey};
use super::custom::{Assigned, Rule};
use super::key_windows::{KeyWindows, Layout, OpenWindow, StoredWindow};
use super::trigger::{Alarms, OnTime};
use super::values::merge_or_take;
use super::windowing::window_state;
use super::{
    Assigner, Firing, TimeWindows, Trigger, Window, WindowContext, WindowFunction, Windowing,
};
use crate::chain::Stage;
use crate::key::Selector;
use crate::record::{Chunk, Emit};
use crate::snapshot::Step;
use crate::spill::heap_of;
use crate::state::{Binding, Clock, KeyedStore, TimerRound};
use crate::{Key, Record, Result, Timestamp};

pub struct PerKeyWindows<T, K, F, Tr> {
    layout: Layout,
    rule: Option<Rule<T>>,
    trigger: Tr,
    types: PhantomData<fn(T, K, F)>,
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, Tr: Trigger<T>> PerKeyWindows<T, K, F, Tr> {
    pub(super) fn new(windows: &(impl Assigner<T> + TimeWindows), trigger: Tr) -> Self {
        Self { layout: windows.layout(), rule: windows.rule(), trigger, types: PhantomData }
    }

    /// Adds `record` to `window`, which has not expired, and merges any sessions that it touches.
    fn add_to<N: Stage<In = F::Out>>(
        &self,
        (key, row): (&K, &mut KeyWindows<F::Value, Tr::State>),
        window: Window,
        (record, now): (T, Timestamp),
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let open = self.join(row, window, context.function)?;
        let firing = open.ask_trigger((context.watermark, now), |state, window| {
            self.trigger.on_record(state, &record, window)
        });
        context.add_or_start(&mut open.value, record)?;
        open.ended = open.window.last() <= context.watermark;
        let is_late_firing = open.ended && firing == Firing::Wait;
        open.apply(if is_late_firing { Firing::Fire } else { firing }, key, context)?;
        let wake_up = open.wake_up(self.layout, context.options.lateness);
        row.wake_by(wake_up);
        Ok(())
    }

    /// The open window that holds `window`, once that has been opened or has joined its sessions.
    #[inline]
    fn join<'r>(
        &self,
        row: &'r mut KeyWindows<F::Value, Tr::State>,
        window: Window,
        function: &mut F::Instance,
    ) -> Result<&'r mut OpenWindow<F::Value, Tr::State>> {
        if row.last_joined(self.layout, window).is_none_or(|it| it.window.start > window.start) {
            self.open_or_merge(row, window, function)?;
        }
        let open = row.last_joined(self.layout, window).expect("it is open now");
        open.window.end = open.window.end.max(window.end);
        Ok(open)
    }

    /// Opens `window`, in place of any sessions that it joins.
    fn open_or_merge(
        &self,
        row: &mut KeyWindows<F::Value, Tr::State>,
        window: Window,
        function: &mut F::Instance,
    ) -> Result<()> {
        let (layout, reach) = (self.layout, self.layout.reach(window));
        let last_joined =
            || row.open.pop_last_until(reach, |_, it| layout.joins(window, it.window));
        let mut joined: Vec<_> = std::iter::from_fn(last_joined).collect();
        let mut open = joined.pop().unwrap_or_else(|| OpenWindow::new(window));
        open.window.start = open.window.start.min(window.start);
        for later in joined.into_iter().rev() {
            open.window.end = open.window.end.max(later.window.end);
            open.alarms = open.alarms.earliest(later.alarms);
            later
                .value
                .map_or(Ok(()), |it| merge_or_take::<T, K, F>(function, &mut open.value, it))?;
        }
        row.open.insert(layout.position(open.window), open);
        Ok(())
    }

    /// Does what is due for one key by the times `due`, and returns whether an alarm has set the next.
    fn on_timer<N: Stage<In = F::Out>>(
        &self,
        (key, row): (&K, &mut KeyWindows<F::Value, Tr::State>),
        (due, now): (Alarms, Timestamp),
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<bool> {
        let mut has_repeated = false;
        let may_be_due =
            |it: &OpenWindow<_, _>| row.has_alarms || it.window.last() <= due.watermark;
        for (_, open) in row.open.since_mut(row.first_pending()).take_while(|it| may_be_due(it.1)) {
            if let Some(alarm) = open.alarms.take_due(due) {
                let firing = open.ask_trigger((context.watermark, now), |state, window| {
                    self.trigger.on_alarm(state, alarm, window)
                });
                // An alarm that is set again for its own moment would never end.
                open.alarms.watermark = open.alarms.watermark.max(due.watermark.shifted(1));
                has_repeated |= open.alarms.watermark < Timestamp::MAX;
                open.apply(firing, key, context)?;
            }
            if !open.ended
                && open.window.last() <= due.watermark
                && (open.window != Window::ALL_TIME || context.fires_pending())
            {
                open.ended = true;
                let expires = context.expiry(open.window) <= due.watermark;
                open.apply(
                    if expires { Firing::FireAndPurge } else { Firing::Fire },
                    key,
                    context,
                )?;
            }
        }
        while let Some((_, expired)) =
            row.open.pop_first_if(|_, open| context.expiry(open.window) <= due.watermark)
        {
            row.closed = row.closed.max(Some(expired.window.end));
        }
        let joinable = self.layout.session_from(row.closed).filter(|_| context.is_strict);
        if joinable.is_none_or(|it| row.open.is_empty() && context.expiry(it) <= context.watermark)
        {
            row.closed = None;
        }
        row.reschedule(self.layout, context.options.lateness);
        Ok(has_repeated)
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, Tr: Trigger<T>> Windowing<T, K, F>
    for PerKeyWindows<T, K, F, Tr>
{
    type Row = KeyWindows<F::Value, Tr::State>;

    fn binding(&self, clock: &str, lateness: i64) -> Binding<K, Self::Row> {
        let layout = self.layout;
        let state = window_state(match layout {
            Layout::Grid(grid) => format!("{clock}{grid}, with a trigger"),
            Layout::Sessions { gap } => format!("{clock}sessions with a gap of {gap} ms"),
            Layout::Global => format!("{clock}global windows"),
            Layout::Separate => format!("{clock}custom windows"),
            Layout::Merging => format!("{clock}custom windows that merge"),
        });
        Binding::part_of_row(
            &state.with_user_values(F::value_paths().within(Step::Some)),
            |key, row: &mut Self::Row, to| row.save(|index, value| to.put(key, &index, value)),
            move |row, index: StoredWindow<Tr::State>, value, _| {
                row.load((index, value), (layout, lateness));
            },
            |row| row.open.heap_bytes(|open| heap_of(&open.value) + heap_of(&open.state)),
        )
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let (now, mut windows) = (context.operator.host.now(), Assigned::new());
        store.visit_timed(chunk, selector, |key, row, time, record| {
            match self.layout {
                Layout::Grid(grid) => windows.extend(grid.windows_of(time)),
                Layout::Sessions { gap } => windows.push(Window::starting(time, gap)),
                Layout::Global => windows.push(Window::ALL_TIME),
                Layout::Separate | Layout::Merging => {
                    self.rule.iter_mut().try_for_each(|rule| rule(&record, time, &mut windows))?;
                }
            }
            let all = windows.len();
            // However old a record is, it joins a session that is still open.
            windows.retain(|&mut window| {
                context.expiry(window) > context.watermark
                    || row.last_joined(self.layout, window).is_some()
            });
            let has_missed_one =
                windows.len() < all || time <= context.watermark && row.closed >= Some(time);
            let Some(oldest) = windows.pop() else {
                context.reject(time, record);
                return Ok(());
            };
            if has_missed_one {
                context.reject_in_part(time);
            } else if let Layout::Merging = self.layout
                && row
                    .last_joined(self.layout, oldest)
                    .is_none_or(|it| it.window.start > oldest.start)
            {
                // No gap says for how long to remember dropped windows, so any that this reaches back to may have been one.
                context.reject_in_part(oldest.start);
            }
            for window in windows.drain(..) {
                self.add_to((key, row), window, ((context.options.copy)(&record), now), context)?;
            }
            self.add_to((key, row), oldest, (record, now), context)?;
            if let Layout::Global = self.layout {
                row.reschedule(self.layout, context.options.lateness);
            }
            Ok(())
        })
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        _: Timestamp,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        const NOUN: &str = "alarm of its trigger";
        let (now, never) = (context.operator.host.now(), Timestamp::MIN);
        let mut by_watermark = TimerRound::new(Clock::Event, context.watermark, NOUN);
        let mut by_clock = TimerRound::new(Clock::Processing, now, NOUN);
        while !context.out.is_closed()
            && (store.fire_next(&mut by_watermark, |watermark, key, row, ()| {
                self.on_timer((key, row), (Alarms { watermark, clock: never }, now), context)
            })? || store.fire_next(&mut by_clock, |clock, key, row, ()| {
                self.on_timer((key, row), (Alarms { watermark: never, clock }, now), context)
            })?)
        {}
        // Windows that end with time itself have no timer.
        if context.watermark == Timestamp::MAX {
            let due = Alarms { watermark: Timestamp::MAX, clock: never };
            store.drain(|key, mut row| {
                self.on_timer((&key, &mut row), (due, now), context).map(drop)
            })?;
        }
        Ok(())
    }

    fn has_plain_sessions(&self) -> bool {
        matches!(self.layout, Layout::Sessions { .. })
            && TypeId::of::<Tr>() == TypeId::of::<OnTime>()
    }

    fn merge(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        partials: Drain<'_, Partial<K, F::Value>>,
        function: &mut F::Instance,
    ) -> Result<()> {
        store.visit(partials, &PartialKey, |_, row, (), Partial { bucket: time, value, .. }| {
            let window = self.layout.session_from(Some(time));
            let open = self.join(row, window.expect("only sessions are sent values"), function)?;
            merge_or_take::<T, K, F>(function, &mut open.value, value)?;
            // The session has not ended, so its lateness does not count yet.
            let wake_up = open.wake_up(self.layout, 0);
            row.wake_by(wake_up);
            Ok(())
        })
    }

    fn next_due(&self, store: &KeyedStore<K, Self::Row>) -> Timestamp {
        store.next_timer(Clock::Event)
    }

    fn size(store: &KeyedStore<K, Self::Row>) -> usize {
        store.size().entries
    }
}
