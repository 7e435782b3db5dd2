//! The store of windows that differ from key to key: sessions, and any with a trigger.
//!
//! Each key is queued once on each clock, for the first moment at which one of its windows may need
//! attention. A session that grows is not queued again until that moment comes.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::slicing::Grid;
use super::trigger::Alarms;
use super::{Firing, Store, Trigger, TriggerContext, Window, WindowFunction, Work};
use crate::fusion::{Chunk, Emit, Stage};
use crate::key::{Selector, Table};
use crate::operator::{Pending, Runaway};
use crate::snapshot::{DeclaredState, Entries, Slot, Step};
use crate::time::Agenda;
use crate::{Key, Record, Result, Timestamp};

#[derive(Debug, Clone, Copy)]
pub enum Layout {
    Grid(Grid),
    Sessions { gap: i64 },
    Global,
}

impl Layout {
    /// The window of the last record that could have joined a session with that `end`.
    fn sequel(self, end: Option<Timestamp>) -> Option<Window> {
        let Self::Sessions { gap } = self else { return None };
        Some(Window::starting(end?, gap))
    }
}

pub struct PerKey<T, K, V, Tr: Trigger<T>> {
    layout: Layout,
    trigger: Tr,
    keys: Table<K, KeyWindows<V, Tr::State>>,
    by_watermark: Agenda<K>,
    by_clock: Agenda<K>,
    records: PhantomData<fn(T)>,
}

struct KeyWindows<V, S> {
    /// In the order of their starts.
    open: Vec<Open<V, S>>,
    /// The end of its last session that is gone, while a record could have joined that and still
    /// be taken by another.
    closed: Option<Timestamp>,
    queued: Alarms,
}

struct Open<V, S> {
    window: Window,
    /// Nothing after a purge.
    value: Option<V>,
    state: S,
    alarms: Alarms,
    /// Whether it needs no firing at its end: the watermark has passed that, or it is a global
    /// window that has fired since its last record.
    ended: bool,
}

/// An [`Open`] window without its value, with its times in milliseconds. An empty one stands for
/// [`KeyWindows::closed`].
#[derive(Serialize, Deserialize)]
pub struct StoredWindow<S> {
    start: i64,
    end: i64,
    ended: bool,
    watermark_alarm: i64,
    clock_alarm: i64,
    trigger: S,
}

impl<V, S> Default for KeyWindows<V, S> {
    fn default() -> Self {
        Self { open: Vec::new(), closed: None, queued: Alarms::NONE }
    }
}

impl<T: Record, K: Key, V, Tr: Trigger<T>> PerKey<T, K, V, Tr> {
    pub(super) fn new(layout: Layout, trigger: Tr) -> Self {
        let (by_watermark, by_clock) = (Agenda::default(), Agenda::default());
        Self {
            layout,
            trigger,
            keys: Table::default(),
            by_watermark,
            by_clock,
            records: PhantomData,
        }
    }

    /// Adds `record` to `window`, which is not expired, merging any sessions that it touches.
    fn add_to<F, N>(
        &mut self,
        key: &K,
        window: Window,
        record: T,
        now: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()>
    where
        F: WindowFunction<T, K, Value = V>,
        N: Stage<In = F::Out>,
    {
        let all = &mut self.keys.place(Cow::Borrowed(key)).or_insert_with(KeyWindows::default).open;
        let touched = touched(self.layout, all, window);
        if touched.is_empty() {
            all.insert(touched.start, Open::new(window));
        }
        let absorbed: Vec<_> =
            all.drain(touched.start + 1..touched.end.max(touched.start + 1)).collect();
        let open = &mut all[touched.start];
        open.window = Window {
            start: open.window.start.min(window.start),
            end: open.window.end.max(window.end),
        };
        for later in absorbed {
            (open.window.end, open.alarms) =
                (open.window.end.max(later.window.end), open.alarms.earliest(later.alarms));
            later.value.map_or(Ok(()), |value| work.merge_or_take(&mut open.value, value))?;
        }

        let firing = open.consult(work.watermark, now, |state, context| {
            self.trigger.on_record(state, &record, context)
        });
        work.add_or_start(&mut open.value, record)?;
        open.ended = open.window.last() <= work.watermark;
        open.obey(
            if open.ended && firing == Firing::Wait { Firing::Fire } else { firing },
            key,
            work,
        )
    }

    /// Does what is due for `key` at these two times, and returns whether an alarm has set the next.
    fn attend<F, N>(
        &mut self,
        key: &K,
        due: Alarms,
        now: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<bool>
    where
        F: WindowFunction<T, K, Value = V>,
        N: Stage<In = F::Out>,
    {
        let Some(windows) = self.keys.get_mut(key) else { return Ok(false) };
        let mut has_repeated = false;
        for open in &mut windows.open {
            if let Some(alarm) = open.alarms.take_due(due) {
                let firing = open.consult(work.watermark, now, |state, context| {
                    self.trigger.on_alarm(state, alarm, context)
                });
                // An alarm that is set for its own moment would never end.
                open.alarms.watermark = open.alarms.watermark.max(due.watermark.shifted(1));
                has_repeated |= open.alarms.watermark < Timestamp::MAX;
                open.obey(firing, key, work)?;
            }
            if !open.ended
                && open.window.last() <= due.watermark
                && (open.window != Window::ALL_TIME || work.is_last_call())
            {
                open.ended = true;
                let is_spent = work.expiry(open.window) <= due.watermark;
                open.obey(if is_spent { Firing::FireAndPurge } else { Firing::Fire }, key, work)?;
            }
        }
        let gone = windows.open.extract_if(.., |open| work.expiry(open.window) <= due.watermark);
        windows.closed = gone.map(|open| open.window.end).chain(windows.closed).max();
        let sequel = self.layout.sequel(windows.closed).filter(|_| work.is_strict);
        if sequel.is_none_or(|it| windows.open.is_empty() && work.expiry(it) <= work.watermark) {
            windows.closed = None;
        }
        Ok(has_repeated)
    }

    /// Queues `key` for whatever its windows wait for, or forgets it if it has none. It returns the
    /// watermark for which it has queued the key, if it has.
    fn requeue(&mut self, key: K, lateness: i64) -> Option<Timestamp> {
        let KeyWindows { open, closed, queued } = self.keys.get_mut(&key)?;
        if let Layout::Global = self.layout {
            // It never ends, so only this frees it.
            open.pop_if(|open| {
                open.value.is_none()
                    && open.alarms == Alarms::NONE
                    && open.state == Tr::State::default()
            });
        }
        let next = |open: &Open<V, Tr::State>| {
            let watermark = open.window.last().shifted(if open.ended { lateness } else { 0 });
            open.alarms.earliest(Alarms { watermark, clock: Timestamp::MAX })
        };
        let forgetting = (self.layout.sequel(*closed))
            .map(|sequel| Alarms { watermark: sequel.last().shifted(lateness), ..Alarms::NONE });
        let Some(next) = open.iter().map(next).reduce(Alarms::earliest).or(forgetting) else {
            self.keys.remove(&key);
            return None;
        };
        if next.clock < queued.clock {
            self.by_clock.add(next.clock, key.clone());
        }
        let is_earlier = next.watermark < queued.watermark;
        if is_earlier {
            self.by_watermark.add(next.watermark, key);
        }
        *queued = queued.earliest(next);
        is_earlier.then_some(next.watermark)
    }
}

/// The places of the open windows that `window` is or merges with, or else where it belongs.
fn touched<V, S>(layout: Layout, all: &[Open<V, S>], window: Window) -> std::ops::Range<usize> {
    if let Layout::Sessions { .. } = layout {
        all.partition_point(|open| open.window.end < window.start)
            ..all.partition_point(|open| open.window.start <= window.end)
    } else {
        all.partition_point(|open| open.window < window)
            ..all.partition_point(|open| open.window <= window)
    }
}

impl<V, S: Default> Open<V, S> {
    fn new(window: Window) -> Self {
        Self { window, value: None, state: S::default(), alarms: Alarms::NONE, ended: false }
    }

    fn consult(
        &mut self,
        watermark: Timestamp,
        now: Timestamp,
        decide: impl FnOnce(&mut S, &mut TriggerContext) -> Firing,
    ) -> Firing {
        let mut context =
            TriggerContext { window: self.window, watermark, now, alarms: self.alarms };
        let firing = decide(&mut self.state, &mut context);
        self.alarms = context.alarms;
        firing
    }

    fn obey<T: Record, K: Key, F, N>(
        &mut self,
        firing: Firing,
        key: &K,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()>
    where
        F: WindowFunction<T, K, Value = V>,
        N: Stage<In = F::Out>,
    {
        let result = match firing {
            Firing::Wait => None,
            Firing::Fire => self.value.as_ref().map(|value| work.copy(value)),
            Firing::FireAndPurge => self.value.take(),
            Firing::Purge => self.value.take().and(None),
        };
        self.ended |= result.is_some() && self.window == Window::ALL_TIME;
        result.map_or(Ok(()), |value| work.fire(key.clone(), self.window, value))
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, Tr: Trigger<T>> Store<T, K, F>
    for PerKey<T, K, F::Value, Tr>
{
    type Index = StoredWindow<Tr::State>;
    type Held = Option<F::Value>;

    fn describe(&self) -> String {
        match self.layout {
            Layout::Grid(grid) => format!("{grid}, with a trigger"),
            Layout::Sessions { gap } => format!("sessions with a gap of {gap} ms"),
            Layout::Global => "global windows".to_owned(),
        }
    }

    fn declare(&self, slot: Slot<K, Self::Index, Self::Held>) -> DeclaredState {
        slot.declare_filling::<Self::Held>(F::value_places().within(Step::Some))
    }

    fn save(&self, entries: &mut Entries<K, Self::Index, Self::Held>) -> Result<()> {
        for (key, windows) in self.keys.iter() {
            let closed = windows.closed.map(|end| Open::new(Window { start: end, end }));
            for Open { window, value, state, alarms, ended } in windows.open.iter().chain(&closed) {
                let [start, end, watermark_alarm, clock_alarm] =
                    [window.start, window.end, alarms.watermark, alarms.clock]
                        .map(Timestamp::as_millis);
                let stored = StoredWindow {
                    start,
                    end,
                    ended: *ended,
                    watermark_alarm,
                    clock_alarm,
                    trigger: state,
                };
                entries.put(key, &stored, value)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, key: K, stored: Self::Index, value: Self::Held, lateness: i64) {
        let [start, end, watermark, clock] =
            [stored.start, stored.end, stored.watermark_alarm, stored.clock_alarm]
                .map(Timestamp::from_millis);
        let windows = self.keys.place(Cow::Borrowed(&key)).or_insert_with(KeyWindows::default);
        if start == end {
            windows.closed = Some(end);
        } else {
            windows.open.push(Open {
                window: Window { start, end },
                value,
                state: stored.trigger,
                alarms: Alarms { watermark, clock },
                ended: stored.ended,
            });
        }
        self.requeue(key, lateness);
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        let (now, mut windows) = (work.task.now(), Vec::new());
        for (time, record) in chunk.drain() {
            let time = time.required()?;
            let key = selector.key(&record).into_owned();
            match self.layout {
                Layout::Grid(grid) => windows.extend(grid.windows_of(time)),
                Layout::Sessions { gap } => windows.push(Window::starting(time, gap)),
                Layout::Global => windows.push(Window::ALL_TIME),
            }
            // However old a record is, it joins a session that is still open.
            let is_open = |window| {
                self.keys
                    .get(&key)
                    .is_some_and(|own| !touched(self.layout, &own.open, window).is_empty())
            };
            let all = windows.len();
            windows.retain(|&window| work.expiry(window) > work.watermark || is_open(window));
            let has_missed = windows.len() < all
                || time <= work.watermark
                    && self.keys.get(&key).is_some_and(|own| own.closed >= Some(time));
            let Some(oldest) = windows.pop() else {
                work.reject(time, record);
                continue;
            };
            if has_missed {
                work.reject_in_part(time);
            }
            for window in windows.drain(..) {
                self.add_to(&key, window, (work.keeping.copy)(&record), now, work)?;
            }
            self.add_to(&key, oldest, record, now, work)?;
            self.requeue(key, work.keeping.lateness);
        }
        work.task.tick_at(self.by_clock.next_time());
        Ok(())
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        _: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        let (now, mut out_of_turn) = (work.task.now(), None);
        let mut runaway = Runaway::new("alarm of its trigger", work.watermark);
        while !work.out.is_closed() {
            let followed = out_of_turn.take().and_then(|time| self.by_watermark.pop_newest(time));
            let (key, due) = if let Some((watermark, key)) =
                followed.or_else(|| self.by_watermark.pop_due(work.watermark))
            {
                (key, Alarms { watermark, clock: Timestamp::MIN })
            } else if let Some((clock, key)) = self.by_clock.pop_due(now) {
                (key, Alarms { watermark: Timestamp::MIN, clock })
            } else {
                break;
            };
            // An entry that an earlier one has overtaken is stale.
            match self.keys.get_mut(&key).map(|windows| &mut windows.queued) {
                Some(queued) if queued.watermark == due.watermark => {
                    queued.watermark = Timestamp::MAX;
                }
                Some(queued) if queued.clock == due.clock => queued.clock = Timestamp::MAX,
                _ => continue,
            }
            let has_repeated = self.attend(&key, due, now, work)?;
            let pending = Pending { next: self.requeue(key, work.keeping.lateness), has_repeated };
            out_of_turn = runaway.follow(due.watermark, pending, work.task)?;
        }
        // Windows that end with time itself are in no queue.
        if work.watermark == Timestamp::MAX {
            for key in self.keys.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                self.attend(
                    &key,
                    Alarms { watermark: Timestamp::MAX, clock: Timestamp::MIN },
                    now,
                    work,
                )?;
            }
            self.keys = Table::default();
        }
        work.task.tick_at(self.by_clock.next_time());
        Ok(())
    }

    fn next_due(&self, _: Timestamp) -> Timestamp {
        self.by_watermark.next_time()
    }

    fn size(&self) -> usize {
        self.keys.iter().map(|(_, windows)| windows.open.len()).sum()
    }
}
