//! One watermark from several: of the splits of a source, or of the channels into a task.

use super::{Signal, put};
use crate::time::Timestamp;

/// Passes on the lowest watermark of the lanes that are neither idle nor finished.
#[derive(Debug)]
pub struct Valve {
    lanes: Vec<Lane>,
    watermark: Timestamp,
    /// The highest watermark that any lane has had.
    peak: Timestamp,
    idle: bool,
}

#[derive(Debug, Clone, Copy)]
struct Lane {
    watermark: Timestamp,
    state: State,
}

impl Lane {
    const NEW: Self = Self { watermark: Timestamp::MIN, state: State::Active };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Active,
    Idle,
    Finished,
}

impl Valve {
    /// A valve over active lanes that have no watermark yet.
    pub fn new(lanes: usize) -> Self {
        let (watermark, peak) = (Timestamp::MIN, Timestamp::MIN);
        Self { lanes: vec![Lane::NEW; lanes], watermark, peak, idle: false }
    }

    /// Starts `lane` anew, or adds it as the last. It holds time where it is, and never turns it back.
    pub(super) fn start(&mut self, lane: usize) -> impl Iterator<Item = Signal> + use<> {
        put(&mut self.lanes, lane, Lane::NEW);
        std::mem::take(&mut self.idle).then_some(Signal::Active).into_iter()
    }

    /// For lanes that have all finished although their stream goes on: it holds no time back.
    pub(super) fn idle_if_finished(&mut self) -> impl Iterator<Item = Signal> + use<> {
        let is_finished = self.lanes.iter().rev().all(|lane| lane.state == State::Finished);
        (if is_finished { self.move_to(self.peak, true) } else { [None; 2] }).into_iter().flatten()
    }

    pub(super) fn peak(&self) -> Timestamp {
        self.peak
    }

    /// The first of the active lanes with the lowest watermark.
    pub(super) fn slowest(&self) -> Option<usize> {
        let active = self.lanes.iter().enumerate().filter(|(_, lane)| lane.state == State::Active);
        active.min_by_key(|(_, lane)| lane.watermark).map(|(number, _)| number)
    }

    /// Takes a signal from `lane`, and returns those that follow from it.
    ///
    /// The end of the last lane gives none, since [`Signal::Finish`] will say more than any could.
    pub fn update(&mut self, lane: usize, signal: Signal) -> impl Iterator<Item = Signal> + use<> {
        let lane = &mut self.lanes[lane];
        let mut matters = true;
        match signal {
            _ if lane.state == State::Finished => matters = false,
            Signal::Watermark(time) => {
                matters = lane.watermark <= self.watermark;
                lane.watermark = lane.watermark.max(time);
                self.peak = self.peak.max(time);
            }
            Signal::Idle => lane.state = State::Idle,
            Signal::Active => lane.state = State::Active,
            Signal::Finish => lane.state = State::Finished,
            _ => matters = false,
        }
        (if matters { self.settle() } else { [None; 2] }).into_iter().flatten()
    }

    fn settle(&mut self) -> [Option<Signal>; 2] {
        // From the end, since of many splits the first ones are read first.
        let holds = |lane: &Lane| lane.state == State::Active && lane.watermark <= self.watermark;
        if !self.idle && self.lanes.iter().rev().any(holds) {
            return [None; 2];
        }
        let of = |state| {
            self.lanes.iter().filter(move |lane| lane.state == state).map(|lane| lane.watermark)
        };
        match of(State::Active).min() {
            Some(lowest) => self.move_to(lowest, false),
            // The order in which the lanes fell silent or finished must not matter.
            None if of(State::Idle).next().is_some() => self.move_to(self.peak, true),
            None => [None; 2],
        }
    }

    fn move_to(&mut self, watermark: Timestamp, idle: bool) -> [Option<Signal>; 2] {
        let rise = (watermark > self.watermark).then_some(Signal::Watermark(watermark));
        let change =
            (idle != self.idle).then_some(if idle { Signal::Idle } else { Signal::Active });
        (self.watermark, self.idle) = (self.watermark.max(watermark), idle);
        if idle { [rise, change] } else { [change, rise] }
    }
}
