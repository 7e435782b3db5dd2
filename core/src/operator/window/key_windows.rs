//! The open windows of one key, where windows differ from key to key.

use derive_where::derive_where;
use serde::{Deserialize, Serialize};

use super::slicing::Grid;
use super::trigger::Alarms;
use super::{Firing, TriggerContext, Window, WindowContext, WindowFunction};
use crate::chain::Stage;
use crate::state::{Clock, Row, Timeline, TimerSet};
use crate::task::StateSize;
use crate::{Key, Record, Result, Timestamp};

/// Which windows a record belongs in.
#[derive(Debug, Clone, Copy)]
pub enum Layout {
    Grid(Grid),
    Sessions {
        gap: i64,
    },
    Global,
    /// Those of a [`Rule`](super::custom::Rule), which may lie within each other.
    Separate,
    /// The one of a rule, which merges with those that it touches.
    Merging,
}

impl Layout {
    #[inline]
    fn merges(self) -> bool {
        matches!(self, Self::Sessions { .. } | Self::Merging)
    }

    /// Where `window` is kept among the open ones. That is also the order of their ends, and does not change as one grows.
    #[inline]
    pub(super) fn position(self, window: Window) -> Timestamp {
        if let Self::Separate = self { window.end } else { window.start }
    }

    /// The last position of an open window that `window` is, or merges with.
    #[inline]
    pub(super) fn reach(self, window: Window) -> Timestamp {
        if self.merges() { window.end } else { self.position(window) }
    }

    /// Whether `window` is or merges with `open`, which is within its [reach](Self::reach).
    #[inline]
    pub(super) fn joins(self, window: Window, open: Window) -> bool {
        if self.merges() { open.end >= window.start } else { open == window }
    }

    /// The session of a lone record at `time`. At the end of a session, that is the last that could join it.
    pub(super) fn session_from(self, time: Option<Timestamp>) -> Option<Window> {
        let Self::Sessions { gap } = self else { return None };
        Some(Window::starting(time?, gap))
    }
}

/// The row of one key. Its windows hold values `V`, and the state `S` of their trigger.
#[derive_where(Default)]
pub struct KeyWindows<V, S> {
    /// By their [positions](Layout::position).
    pub(super) open: Timeline<OpenWindow<V, S>>,
    /// Whether any of them may have an alarm. If not, only the first and the next to end can be due.
    pub(super) has_alarms: bool,
    /// All before this position have ended, and are only kept for late records.
    ended_before: Option<Timestamp>,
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

/// What one window or several ask of their key's timers.
#[derive(Clone, Copy)]
pub(super) struct WakeUp {
    /// When they next need attention.
    times: Alarms,
    has_alarms: bool,
    /// The position of the first that has not ended, or [`Timestamp::MAX`].
    first_unended: Timestamp,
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
        self.timers.get_mut(clock as usize)
    }

    #[inline]
    fn size(&mut self) -> StateSize {
        StateSize { entries: self.open.len(), timers: 0 }
    }
}

impl<V, S: Default + PartialEq> KeyWindows<V, S> {
    /// The last of the open windows that `window` is or merges with.
    #[inline]
    pub(super) fn last_joined(
        &mut self,
        layout: Layout,
        window: Window,
    ) -> Option<&mut OpenWindow<V, S>> {
        if let Layout::Separate = layout {
            let ending_with_it =
                self.open.since_mut(window.end).take_while(|it| it.0 == window.end);
            return ending_with_it.map(|(_, open)| open).find(|open| open.window == window);
        }
        let (_, open) = self.open.last_until(layout.reach(window))?;
        layout.joins(window, open.window).then_some(open)
    }

    /// The position of the first window that a timer may concern, but for its expiry.
    pub(super) fn first_pending(&self) -> Timestamp {
        self.ended_before.filter(|_| !self.has_alarms).unwrap_or(Timestamp::MIN)
    }

    /// Has the key's timers come no later than a window asks for. One that comes too early finds nothing due,
    /// and is set anew.
    #[inline]
    pub(super) fn wake_by(&mut self, WakeUp { times, has_alarms, first_unended }: WakeUp) {
        self.has_alarms |= has_alarms;
        self.ended_before = self.ended_before.map(|before| before.min(first_unended));
        for (timers, time) in self.timers.iter_mut().zip([times.watermark, times.clock]) {
            if time < Timestamp::MAX {
                timers.lower(time);
            }
        }
    }

    /// Sets the key's timers for whatever its windows wait for.
    pub(super) fn reschedule(&mut self, layout: Layout, lateness: i64) {
        if let Layout::Global = layout {
            // A global window never ends, so it is dropped when it is as good as new.
            self.open.pop_first_if(|_, it| {
                it.value.is_none() && it.alarms == Alarms::NONE && it.state == S::default()
            });
        }
        let forgetting = layout.session_from(self.closed).filter(|_| self.open.is_empty());
        let watermark = forgetting.map_or(Timestamp::MAX, |it| it.last().shifted(lateness));
        let times = Alarms { watermark, ..Alarms::NONE };
        let mut next = WakeUp { times, has_alarms: false, first_unended: Timestamp::MAX };
        for (_, open) in self.open.first().into_iter().chain(self.open.since(self.first_pending()))
        {
            let own = open.wake_up(layout, lateness);
            next.times = next.times.earliest(own.times);
            next.has_alarms |= own.has_alarms;
            next.first_unended = next.first_unended.min(own.first_unended);
            if !open.ended && !self.has_alarms {
                break;
            }
        }
        self.timers.iter_mut().for_each(|timers| timers.reset(None));
        (self.has_alarms, self.ended_before) = (false, Some(Timestamp::MAX));
        self.wake_by(next);
    }

    /// Hands `put` the index and the value of each stored entry.
    pub(super) fn save(
        &self,
        mut put: impl FnMut(StoredWindow<&S>, &Option<V>) -> Result<()>,
    ) -> Result<()> {
        let closed = self.closed.map(|end| OpenWindow::new(Window { start: end, end }));
        self.open.iter().map(|(_, open)| open).chain(&closed).try_for_each(|it| {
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
    pub(super) fn load(
        &mut self,
        (stored, value): (StoredWindow<S>, Option<V>),
        (layout, lateness): (Layout, i64),
    ) {
        let times = [stored.start, stored.end, stored.watermark_alarm, stored.clock_alarm];
        let [start, end, watermark, clock] = times.map(Timestamp::from_millis);
        let (window, alarms) = (Window { start, end }, Alarms { watermark, clock });
        if start == end {
            self.closed = Some(end);
            self.reschedule(layout, lateness);
        } else {
            let (state, ended) = (stored.trigger, stored.ended);
            let open = OpenWindow { window, value, state, alarms, ended };
            self.wake_by(open.wake_up(layout, lateness));
            self.open.insert(layout.position(window), open);
        }
    }
}

impl<V, S: Default> OpenWindow<V, S> {
    pub fn new(window: Window) -> Self {
        Self { window, value: None, state: S::default(), alarms: Alarms::NONE, ended: false }
    }

    #[inline]
    pub fn wake_up(&self, layout: Layout, lateness: i64) -> WakeUp {
        let watermark = self.window.last().shifted(if self.ended { lateness } else { 0 });
        WakeUp {
            times: self.alarms.earliest(Alarms { watermark, ..Alarms::NONE }),
            has_alarms: self.alarms != Alarms::NONE,
            first_unended: if self.ended { Timestamp::MAX } else { layout.position(self.window) },
        }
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
