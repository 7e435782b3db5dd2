//! The open windows of one key, where windows differ from key to key.

use std::ops::Range;

use derive_where::derive_where;
use serde::{Deserialize, Serialize};

use super::slicing::Grid;
use super::trigger::Alarms;
use super::{Firing, TriggerContext, Window, WindowContext, WindowFunction};
use crate::chain::Stage;
use crate::state::{Clock, Row, TimerSet};
use crate::{Key, Record, Result, Timestamp};

/// Which windows a record belongs in.
#[derive(Debug, Clone, Copy)]
pub enum Layout {
    Grid(Grid),
    Sessions { gap: i64 },
    Global,
}

impl Layout {
    /// The window of the last record that could have joined a session with that `end`.
    pub(super) fn last_joinable_window(self, end: Option<Timestamp>) -> Option<Window> {
        let Self::Sessions { gap } = self else { return None };
        Some(Window::starting(end?, gap))
    }
}

/// The row of one key. Its windows hold values `V`, and the state `S` of their trigger.
#[derive_where(Default)]
pub struct KeyWindows<V, S> {
    /// In the order of their starts.
    pub(super) open: Vec<OpenWindow<V, S>>,
    /// The end of the last session that has been dropped. It is kept while a record could have joined
    /// that session and would still be taken by another, since such a record is late.
    pub(super) closed: Option<Timestamp>,
    /// By clock: the first moment at which one of the windows needs attention.
    timers: [TimerSet; 2],
}

pub(super) struct OpenWindow<V, S> {
    pub window: Window,
    /// `None` after a purge.
    pub value: Option<V>,
    pub state: S,
    pub alarms: Alarms,
    /// Whether it needs no firing at its end: the watermark has passed that, or it is a global
    /// window that has fired since its last record.
    pub ended: bool,
}

/// The index of a stored [`OpenWindow`], with its times in milliseconds. An empty window stands for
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

impl<V: 'static, S: 'static> Row for KeyWindows<V, S> {
    fn is_empty(&self) -> bool {
        self.open.is_empty() && self.closed.is_none()
    }

    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        Some(&mut self.timers[clock as usize])
    }
}

impl<V, S: Default + PartialEq> KeyWindows<V, S> {
    /// The indexes of the open windows that `window` is or merges with. An empty range is where it belongs.
    pub(super) fn touched(&self, layout: Layout, window: Window) -> Range<usize> {
        let all = &self.open;
        if let Layout::Sessions { .. } = layout {
            all.partition_point(|open| open.window.end < window.start)
                ..all.partition_point(|open| open.window.start <= window.end)
        } else {
            all.partition_point(|open| open.window < window)
                ..all.partition_point(|open| open.window <= window)
        }
    }

    /// Sets the key's timers for whatever its windows wait for.
    pub(super) fn reschedule(&mut self, layout: Layout, lateness: i64) {
        if let Layout::Global = layout {
            // A global window never ends, so it is dropped when it is as good as new.
            self.open.pop_if(|it| {
                it.value.is_none() && it.alarms == Alarms::NONE && it.state == S::default()
            });
        }
        let at = |watermark| Alarms { watermark, ..Alarms::NONE };
        let next_of = |open: &OpenWindow<V, S>| {
            open.alarms.earliest(at(open.window.last().shifted(if open.ended {
                lateness
            } else {
                0
            })))
        };
        let forgetting =
            layout.last_joinable_window(self.closed).map(|it| at(it.last().shifted(lateness)));
        let next = self.open.iter().map(next_of).reduce(Alarms::earliest).or(forgetting);
        let Alarms { watermark, clock } = next.unwrap_or(Alarms::NONE);
        for (timers, time) in self.timers.iter_mut().zip([watermark, clock]) {
            timers.reset(Some(time).filter(|&time| time < Timestamp::MAX));
        }
    }

    /// Hands `put` the index and the value of each stored entry.
    pub(super) fn save(
        &self,
        mut put: impl FnMut(StoredWindow<&S>, &Option<V>) -> Result<()>,
    ) -> Result<()> {
        let closed = self.closed.map(|end| OpenWindow::new(Window { start: end, end }));
        self.open.iter().chain(&closed).try_for_each(|it| {
            let times = [it.window.start, it.window.end, it.alarms.watermark, it.alarms.clock];
            let [start, end, watermark_alarm, clock_alarm] = times.map(Timestamp::as_millis);
            let (ended, trigger) = (it.ended, &it.state);
            put(
                StoredWindow { start, end, ended, watermark_alarm, clock_alarm, trigger },
                &it.value,
            )
        })
    }

    /// Takes one such entry back.
    pub(super) fn load(&mut self, stored: StoredWindow<S>, value: Option<V>) {
        let times = [stored.start, stored.end, stored.watermark_alarm, stored.clock_alarm];
        let [start, end, watermark, clock] = times.map(Timestamp::from_millis);
        let (window, alarms) = (Window { start, end }, Alarms { watermark, clock });
        if start == end {
            self.closed = Some(end);
        } else {
            let (state, ended) = (stored.trigger, stored.ended);
            self.insert(self.open.len(), OpenWindow { window, value, state, alarms, ended });
        }
    }

    pub(super) fn insert(&mut self, index: usize, window: OpenWindow<V, S>) {
        // Most keys have one window, and a `Vec` would start with room for four.
        self.open.reserve_exact(usize::from(self.open.capacity() == 0));
        self.open.insert(index, window);
    }
}

impl<V, S: Default> OpenWindow<V, S> {
    pub fn new(window: Window) -> Self {
        Self { window, value: None, state: S::default(), alarms: Alarms::NONE, ended: false }
    }

    /// Lets the trigger `decide`, and keeps the alarms that it sets.
    pub fn ask_trigger(
        &mut self,
        (watermark, now): (Timestamp, Timestamp),
        decide: impl FnOnce(&mut S, &mut TriggerContext) -> Firing,
    ) -> Firing {
        let mut context =
            TriggerContext { window: self.window, watermark, now, alarms: self.alarms };
        let firing = decide(&mut self.state, &mut context);
        self.alarms = context.alarms;
        firing
    }

    /// Fires or purges the window, as `firing` says.
    pub fn apply<T: Record, K: Key, F: WindowFunction<T, K, Value = V>, N: Stage<In = F::Out>>(
        &mut self,
        firing: Firing,
        key: &K,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let result = match firing {
            Firing::Wait => None,
            Firing::Fire => self.value.as_ref().map(|value| context.copy(value)),
            Firing::FireAndPurge => self.value.take(),
            Firing::Purge => self.value.take().and(None),
        };
        self.ended |= result.is_some() && self.window == Window::ALL_TIME;
        result.map_or(Ok(()), |value| context.fire(key.clone(), self.window, value))
    }
}
