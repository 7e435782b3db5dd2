//! Windows that differ from key to key: sessions, and any with a trigger.
//!
//! Each key has one timer on each clock, for the first moment at which one of its windows needs
//! attention. The store does not queue a key again when its timer moves later, so a session that grows
//! costs nothing until its earlier end comes up.

use std::marker::PhantomData;

use super::key_windows::{KeyWindows, Layout, OpenWindow, StoredWindow};
use super::trigger::Alarms;
use super::windowing::window_state;
use super::{Firing, Trigger, Window, WindowContext, WindowFunction, Windowing};
use crate::chain::Stage;
use crate::key::Selector;
use crate::record::{Chunk, Emit};
use crate::snapshot::Step;
use crate::state::{Binding, Clock, KeyedStore, TimerRound};
use crate::{Key, Record, Result, Timestamp};

pub struct PerKeyWindows<T, K, F, Tr> {
    layout: Layout,
    trigger: Tr,
    types: PhantomData<fn(T, K, F)>,
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, Tr: Trigger<T>> PerKeyWindows<T, K, F, Tr> {
    pub(super) fn new(layout: Layout, trigger: Tr) -> Self {
        Self { layout, trigger, types: PhantomData }
    }

    /// Adds `record` to `window`, which has not expired, and merges any sessions that it touches.
    fn add_to<N: Stage<In = F::Out>>(
        &self,
        (key, row): (&K, &mut KeyWindows<F::Value, Tr::State>),
        window: Window,
        (record, now): (T, Timestamp),
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let touched = row.touched(self.layout, window);
        if touched.is_empty() {
            row.insert(touched.start, OpenWindow::new(window));
        }
        let later = touched.start + 1..touched.end.max(touched.start + 1);
        let absorbed: Vec<_> = row.open.drain(later).collect();
        let open = &mut row.open[touched.start];
        open.window.start = open.window.start.min(window.start);
        open.window.end = open.window.end.max(window.end);
        for later in absorbed {
            open.window.end = open.window.end.max(later.window.end);
            open.alarms = open.alarms.earliest(later.alarms);
            later.value.map_or(Ok(()), |value| context.merge_or_take(&mut open.value, value))?;
        }

        let firing = open.ask_trigger((context.watermark, now), |state, window| {
            self.trigger.on_record(state, &record, window)
        });
        context.add_or_start(&mut open.value, record)?;
        open.ended = open.window.last() <= context.watermark;
        let is_late_firing = open.ended && firing == Firing::Wait;
        open.apply(if is_late_firing { Firing::Fire } else { firing }, key, context)
    }

    /// Does what is due for one key by the times `due`, and returns whether an alarm has set the next.
    fn on_timer<N: Stage<In = F::Out>>(
        &self,
        (key, row): (&K, &mut KeyWindows<F::Value, Tr::State>),
        (due, now): (Alarms, Timestamp),
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<bool> {
        let mut has_repeated = false;
        for open in &mut row.open {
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
        let expired = row.open.extract_if(.., |open| context.expiry(open.window) <= due.watermark);
        row.closed = expired.map(|open| open.window.end).chain(row.closed).max();
        let joinable = self.layout.last_joinable_window(row.closed).filter(|_| context.is_strict);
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
        });
        Binding::part_of_row(
            state.with_user_values(F::value_paths().within(Step::Some)),
            |key, row: &mut Self::Row, to| row.save(|index, value| to.put(key, &index, value)),
            move |row, index: StoredWindow<Tr::State>, value, _| {
                row.load(index, value);
                row.reschedule(layout, lateness);
            },
        )
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let (now, mut windows) = (context.operator.host.now(), Vec::new());
        store.visit_timed(chunk, selector, |key, row, time, record| {
            match self.layout {
                Layout::Grid(grid) => windows.extend(grid.windows_of(time)),
                Layout::Sessions { gap } => windows.push(Window::starting(time, gap)),
                Layout::Global => windows.push(Window::ALL_TIME),
            }
            let all = windows.len();
            // However old a record is, it joins a session that is still open.
            windows.retain(|&window| {
                context.expiry(window) > context.watermark
                    || !row.touched(self.layout, window).is_empty()
            });
            let has_missed_one =
                windows.len() < all || time <= context.watermark && row.closed >= Some(time);
            let Some(oldest) = windows.pop() else {
                context.reject(time, record);
                return Ok(());
            };
            if has_missed_one {
                context.reject_in_part(time);
            }
            for window in windows.drain(..) {
                self.add_to((key, row), window, ((context.options.copy)(&record), now), context)?;
            }
            self.add_to((key, row), oldest, (record, now), context)?;
            row.reschedule(self.layout, context.options.lateness);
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
            for (key, mut row) in std::mem::take(&mut store.rows.by_key) {
                self.on_timer((&key, &mut row), (due, now), context)?;
            }
        }
        Ok(())
    }

    fn next_due(&self, store: &KeyedStore<K, Self::Row>) -> Timestamp {
        store.next_timer(Clock::Event)
    }

    fn size(store: &KeyedStore<K, Self::Row>) -> usize {
        store.rows.by_key.iter().map(|(_, row)| row.open.len()).sum()
    }
}
