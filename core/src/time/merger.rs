//! One watermark from several inputs: the splits of a source, or the channels into a task.

use std::collections::{BTreeMap, BTreeSet};

use super::{Mark, Timestamp};

/// Passes on the lowest watermark of the inputs that are neither idle nor finished, as Flink's
/// `StatusWatermarkValve` does. Each method returns the marks that follow for the merged stream.
#[derive(Debug)]
pub struct WatermarkMerger {
    /// Those that have not finished, by number. A folder may have thousands.
    inputs: BTreeMap<usize, Input>,
    /// The watermark and the number of each that is not idle.
    active: BTreeSet<(Timestamp, usize)>,
    /// The last one that was passed on.
    watermark: Timestamp,
    /// The highest watermark that any input has had.
    peak: Timestamp,
    is_idle: bool,
}

#[derive(Debug, Clone, Copy)]
struct Input {
    watermark: Timestamp,
    is_idle: bool,
}

impl Input {
    const NEW: Self = Self { watermark: Timestamp::MIN, is_idle: false };
}

/// At most a watermark and a change of status.
type Merged = std::iter::Flatten<std::array::IntoIter<Option<Mark>, 2>>;

fn merged(marks: [Option<Mark>; 2]) -> Merged {
    marks.into_iter().flatten()
}

impl WatermarkMerger {
    /// A merger of active inputs that have no watermark yet.
    pub fn new(inputs: usize) -> Self {
        let (watermark, peak) = (Timestamp::MIN, Timestamp::MIN);
        Self {
            inputs: (0..inputs).map(|it| (it, Input::NEW)).collect(),
            active: (0..inputs).map(|it| (Timestamp::MIN, it)).collect(),
            watermark,
            peak,
            is_idle: false,
        }
    }

    /// Adds `input`, or starts it anew. That holds time where it is, and never turns it back.
    pub(super) fn start(&mut self, input: usize) -> Merged {
        self.set(input, Some(Input::NEW));
        self.move_to(self.watermark, false)
    }

    /// Takes a watermark or a change of status from `input`. Any other mark changes nothing.
    pub fn update(&mut self, input: usize, mark: Mark) -> Merged {
        let Some(&old) = self.inputs.get(&input) else { return merged([None; 2]) };
        let (new, could_matter) = match mark {
            Mark::Watermark(time) => {
                self.peak = self.peak.max(time);
                let held_time_back = old.watermark <= self.watermark;
                (Input { watermark: old.watermark.max(time), ..old }, held_time_back)
            }
            Mark::Idle | Mark::Active => (Input { is_idle: mark == Mark::Idle, ..old }, true),
            Mark::Peak(_) | Mark::Split(_) => return merged([None; 2]),
        };
        self.set(input, Some(new));
        if could_matter { self.recompute() } else { merged([None; 2]) }
    }

    /// Takes the end of `input`. Nothing follows from that of the last, since the stream ends with it.
    pub fn finish(&mut self, input: usize) -> Merged {
        self.set(input, None);
        self.recompute()
    }

    /// Makes the stream idle if all its inputs have finished. A source may find more splits later.
    pub(super) fn idle_if_finished(&mut self) -> Merged {
        if self.inputs.is_empty() { self.move_to(self.peak, true) } else { merged([None; 2]) }
    }

    pub(super) fn peak(&self) -> Timestamp {
        self.peak
    }

    /// The watermark of `input`, unless it has finished.
    pub(super) fn watermark_of(&self, input: usize) -> Option<Timestamp> {
        self.inputs.get(&input).map(|it| it.watermark)
    }

    /// The first of the active inputs with the lowest watermark.
    pub(super) fn slowest(&self) -> Option<usize> {
        self.active.first().map(|&(_, number)| number)
    }

    fn set(&mut self, number: usize, new: Option<Input>) {
        let old = match new {
            Some(new) => self.inputs.insert(number, new),
            None => self.inputs.remove(&number),
        };
        if let Some(old) = old {
            self.active.remove(&(old.watermark, number));
        }
        self.active.extend(new.filter(|it| !it.is_idle).map(|it| (it.watermark, number)));
    }

    fn recompute(&mut self) -> Merged {
        match self.active.first() {
            Some(&(lowest, _)) => self.move_to(lowest, false),
            // The peak does not depend on the order in which the inputs fell silent or finished.
            None if !self.inputs.is_empty() => self.move_to(self.peak, true),
            None => merged([None; 2]),
        }
    }

    /// An idle stream sends no watermark, so one comes before `Idle` and after `Active`.
    fn move_to(&mut self, watermark: Timestamp, is_idle: bool) -> Merged {
        let rise = (watermark > self.watermark).then_some(Mark::Watermark(watermark));
        let status = if is_idle { Mark::Idle } else { Mark::Active };
        let change = (is_idle != self.is_idle).then_some(status);
        (self.watermark, self.is_idle) = (self.watermark.max(watermark), is_idle);
        merged(if is_idle { [rise, change] } else { [change, rise] })
    }
}

#[cfg(test)]
mod tests {
    use super::{Mark, Timestamp, WatermarkMerger};

    #[derive(Clone, Copy)]
    struct Input {
        watermark: Timestamp,
        status: Status,
    }

    impl Input {
        const NEW: Self = Self { watermark: Timestamp::MIN, status: Status::Active };
    }

    #[derive(Clone, Copy, PartialEq)]
    enum Status {
        Active,
        Idle,
        Finished,
    }

    /// The model recomputes the merged watermark from all the inputs after every step.
    #[test]
    fn the_watermark_is_the_lowest_active_one_and_never_falls() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut inputs = vec![Input::NEW; random.usize(1..5)];
            let mut merger = WatermarkMerger::new(inputs.len());
            let (mut expected, mut peak) = ((Timestamp::MIN, false), Timestamp::MIN);
            let mut heard = expected;
            for step in 0..100 {
                let index = random.usize(..inputs.len());
                let input = &mut inputs[index];
                let marks = match (random.u8(..20), input.status) {
                    (0, _) => {
                        *input = Input::NEW;
                        merger.start(index)
                    }
                    (_, Status::Finished) => merger.update(index, Mark::Active),
                    (1, _) => {
                        input.status = Status::Finished;
                        merger.finish(index)
                    }
                    (2..5, _) => {
                        input.status = Status::Idle;
                        merger.update(index, Mark::Idle)
                    }
                    (_, Status::Idle) => {
                        input.status = Status::Active;
                        merger.update(index, Mark::Active)
                    }
                    _ => {
                        let time = Timestamp::from_millis(step + random.i64(-20..20));
                        (input.watermark, peak) = (input.watermark.max(time), peak.max(time));
                        merger.update(index, Mark::Watermark(time))
                    }
                };
                for mark in marks {
                    match mark {
                        Mark::Watermark(time) if time > heard.0 && !heard.1 => heard.0 = time,
                        Mark::Idle if !heard.1 => heard.1 = true,
                        Mark::Active if heard.1 => heard.1 = false,
                        _ => panic!("seed {seed}: {mark:?} after {heard:?}"),
                    }
                }
                let with = |status| inputs.iter().filter(move |it| it.status == status);
                expected = match with(Status::Active).map(|it| it.watermark).min() {
                    Some(lowest) => (expected.0.max(lowest), false),
                    None if with(Status::Idle).count() > 0 => (peak, true),
                    None => expected,
                };
                assert_eq!(heard, expected, "seed {seed}, step {step}");
            }
        }
    }
}
