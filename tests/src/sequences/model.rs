//! What a [`Scenario`] has to give, worked out one key at a time with no engine.

use std::collections::BTreeMap;

use super::{BOUND, Event, PERIOD, Scenario, Step, hash, mix, next_period};

/// The records of one key.
#[derive(Default)]
struct History {
    events: Vec<Event>,
    /// The watermark as each arrives.
    watermarks: Vec<i64>,
}

impl Scenario {
    /// The lines of its output, sorted.
    pub fn expected(&self) -> Vec<String> {
        let (mut keys, mut peak) = (BTreeMap::<_, History>::new(), i64::MIN);
        let splits =
            if self.time_on_source { vec![merged(&self.files)] } else { self.files.clone() };
        for (place, file) in splits.iter().enumerate() {
            let mut watermark = i64::MIN;
            for &event in file {
                let history = keys.entry(event.key).or_default();
                history.events.push(event);
                // A file that has not been read holds time back.
                history.watermarks.push(if place + 1 == splits.len() {
                    watermark
                } else {
                    i64::MIN
                });
                watermark = watermark.max(event.time - BOUND - 1);
            }
            peak = peak.max(watermark);
        }
        let mut lines = Vec::new();
        for (&step, (key, history)) in
            self.steps.iter().flat_map(|step| keys.iter().map(move |key| (step, key)))
        {
            let results = history.results(step, peak).into_iter();
            lines.extend(results.map(|(time, value)| format!("{step:?} {key} {time} {value}")));
        }
        lines.sort();
        lines
    }
}

/// The events of all `files`, each taken from the first file whose next event is the oldest.
fn merged(files: &[Vec<Event>]) -> Vec<Event> {
    let mut rests: Vec<_> = files.iter().map(Vec::as_slice).collect();
    let next = || {
        let oldest =
            rests.iter_mut().filter(|rest| !rest.is_empty()).min_by_key(|rest| rest[0].time)?;
        oldest.split_off_first().copied()
    };
    std::iter::from_fn(next).collect()
}

impl History {
    /// `peak` is the last watermark before the end of time.
    fn results(&self, step: Step, peak: i64) -> Vec<(i64, u64)> {
        let events = &self.events[..];
        let every = |count: usize, size: usize| {
            let ends = (1..=events.len()).filter(|end| end % count == 0 || *end == events.len());
            ends.map(|end| (0, hash(&events[end.saturating_sub(size)..end]))).collect()
        };
        let count = |events: &[Event]| events.len() as u64;
        match step {
            Step::RunningHash => {
                let mut hash = 0;
                events.iter().map(|&event| (mix(&mut hash, event), (0, hash)).1).collect()
            }
            Step::CountWindow => events.chunks(7).map(|window| (0, hash(window))).collect(),
            Step::SlidingCountWindow => every(3, 5),
            Step::TriggeredWindow => every(9, usize::MAX),
            Step::ProcessingTimer => vec![(0, hash(events))],
            Step::WindowCount | Step::WindowWithoutLate => self.windows(count),
            Step::WindowFold => self.windows(hash),
            Step::Sessions => {
                let mut events = events.to_vec();
                events.sort_by_key(|event| event.time);
                let sessions = events.chunk_by(|a, b| b.time - a.time <= PERIOD);
                sessions
                    .map(|session| (session[session.len() - 1].time + PERIOD, count(session)))
                    .collect()
            }
            Step::Silence => {
                let next_watermarks = self.watermarks.iter().skip(1).chain(&[i64::MAX]);
                let deadlines = events.iter().map(|event| event.time + PERIOD).zip(next_watermarks);
                deadlines.filter(|(due, next)| due <= next).map(|(due, _)| (due, 0)).collect()
            }
            Step::Ticker => {
                let tick = |&time: &i64| (time <= peak).then_some(time + PERIOD);
                let before = |time| self.watermarks.partition_point(|&watermark| watermark < time);
                let ticks = std::iter::successors(Some(next_period(events[0].time)), tick);
                ticks.map(|time| (time, hash(&events[..before(time)]))).collect()
            }
        }
    }

    fn windows(&self, value: impl Fn(&[Event]) -> u64) -> Vec<(i64, u64)> {
        let mut windows = BTreeMap::<_, Vec<_>>::new();
        for (&event, &watermark) in self.events.iter().zip(&self.watermarks) {
            if watermark < next_period(event.time) - 1 {
                windows.entry(next_period(event.time)).or_default().push(event);
            }
        }
        windows.into_iter().map(|(end, events)| (end, value(&events))).collect()
    }
}
