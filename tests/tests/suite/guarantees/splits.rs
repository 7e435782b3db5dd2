//! Time is kept for each split, and only a split with something to read holds it back.

use std::path::Path;
use std::{fs, thread};

use chainfuse::connectors::{Progress, Source, SourceOutput, SourceReader};
use chainfuse::prelude::*;

use super::{Event, every_config, per_minute, steady, text, time, within_a_second};
use crate::support::{at, folder, job, output, sorted, wait_until};

const OFTEN: Duration = Duration::from_millis(10);

#[test]
fn event_time_on_a_stream_keeps_a_watermark_for_each_file() {
    type Between = fn(BoxStream<Event>) -> BoxStream<Event>;
    // Their names are not in the order of their times, and the last two overlap.
    let parts = [
        steady((0..2000).collect::<Vec<_>>()),
        steady((2000..4000).collect()),
        steady((4000..9000).step_by(2).collect()),
        steady((4001..9000).step_by(2).collect()),
    ];
    let [a, b, c, d] = parts.map(text);
    let input = folder(&[("day-9", &a), ("day-10", &b), ("day-11", &c), ("day-12", &d)]);
    let betweens: [Between; 5] = [
        |events| events.filter(|_| true).boxed(),
        |events| events.map(|event| event).parallelism(3).boxed(),
        |events| events.rebalance().boxed(),
        |events| events.global().boxed(),
        |events| events.key_by(|event| &event.2).map(|event| event).boxed(),
    ];
    for (between, config) in
        betweens.into_iter().flat_map(|it| every_config().map(move |config| (it, config)))
    {
        let counts = output(config, |env| {
            let events = between(env.source(files(input.path()).json_lines()).boxed());
            per_minute(events.event_time(time, within_a_second()))
        });
        assert_eq!(counts.unwrap(), [60; 150]);
    }
}

#[test]
fn it_does_for_the_parts_of_a_file_and_for_united_sources() {
    let input = folder(&[("large", &text(steady(0..24_000))), ("small", &text(steady(0..600)))]);
    for config in every_config() {
        let counts = output(config, |env| {
            let [large, small] = ["large", "small"]
                .map(|name| env.source(files(input.path().join(name)).json_lines()));
            per_minute(large.union(small).event_time(time, within_a_second()))
        });
        assert_eq!(counts.unwrap().iter().sum::<u64>(), 24_600);
    }
}

#[test]
fn what_a_window_emits_is_one_sequence_whose_time_moves_on() {
    for config in every_config() {
        let (hours, mut seen) = (collect(), Vec::new());
        let job = job(|env| {
            let seconds = iter((0..).map(|second| (0, 1000 * second, 0)));
            let minutes = env
                .source(seconds.event_time(time, within_a_second()))
                .window_all(Tumbling::event_time(MINUTE))
                .count();
            let minutes = minutes
                .event_time(|count| count.window.start(), Watermarks::bounded(Duration::ZERO));
            minutes
                .window_all(Tumbling::event_time(HOUR))
                .count()
                .map(|count| count.value)
                .sink(hours.clone());
        });
        let _running = job.start(config).unwrap();
        wait_until(|| {
            seen.extend(hours.take());
            !seen.is_empty()
        });
        assert_eq!(seen[0], 60);
    }
}

#[test]
fn a_file_that_waits_its_turn_is_not_idle() {
    let events = text(steady((0..1200).step_by(10)));
    let input = folder(&[("a", &events), ("b", &events)]);
    let slow_time = |event: &Event| {
        thread::sleep(SECOND / 1000);
        time(event)
    };
    let impatient = || within_a_second().idle_after(SECOND / 1000);
    for config in [at(1), at(1).chaining(false)] {
        let source = || files(input.path()).json_lines::<Event>();
        let counts = output(config.clone(), |env| {
            per_minute(env.source(source().event_time(time, impatient())))
        });
        assert_eq!(counts.unwrap(), [120; 2]);
        let counts = output(config, |env| {
            let events =
                env.source(source()).filter(move |event| slow_time(event) > Timestamp::MIN);
            per_minute(events.event_time(time, impatient()))
        });
        assert_eq!(counts.unwrap(), [120; 2]);
    }
}

/// Reads its splits slowly and one after another, and then has nothing, but never ends.
#[derive(Clone)]
struct OneByOne {
    /// The length of each split in seconds, with an event for each.
    lengths: Vec<i64>,
    unread: Vec<(usize, std::ops::Range<i64>)>,
}

impl Source for OneByOne {
    type Item = Event;
    type Split = i64;
    type Reader = Self;
    const NAME: &str = "one by one";

    fn splits(&self, _: usize) -> Result<Vec<i64>> {
        Ok(self.lengths.clone())
    }

    fn open(self, _: &Setup) -> Result<Self> {
        Ok(self)
    }
}

impl SourceReader for OneByOne {
    type Item = Event;
    type Split = i64;

    fn add_split(&mut self, length: i64) -> Result<()> {
        self.unread.push((self.unread.len(), 0..length));
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<Event>) -> Result<Progress> {
        let Some((split, seconds)) = self.unread.last_mut() else { return Ok(Progress::Pending) };
        thread::sleep(SECOND / 5000);
        out.select_split(*split);
        if let Some(second) = seconds.next() {
            out.emit((0, 1000 * second, 0));
        } else {
            out.finish_split(*split);
            self.unread.pop();
        }
        Ok(Progress::More)
    }

    fn remaining(&mut self) -> Result<Vec<i64>> {
        unreachable!("these tests take no checkpoints")
    }
}

/// The first `wanted` counts of a job that does not end, which has no late record by then.
fn first_counts(
    config: Config,
    wanted: usize,
    counts: impl FnOnce(&Env) -> BoxStream<u64>,
) -> Vec<u64> {
    let (sink, mut seen) = (collect(), Vec::new());
    let running = job(|env| _ = counts(env).sink(sink.clone())).start(config).unwrap();
    wait_until(|| {
        seen.extend(sink.take());
        seen.len() >= wanted
    });
    assert_eq!(running.progress().late_records, 0);
    sorted(seen)
}

#[test]
fn a_reader_with_a_backlog_holds_time_back_and_one_whose_splits_have_ended_does_not() {
    let source = || OneByOne { lengths: vec![30, 125, 65], unread: Vec::new() };
    for watermarks in [within_a_second(), within_a_second().idle_after(SECOND / 1000)] {
        for config in every_config() {
            let on_source =
                |env: &Env| per_minute(env.source(source().event_time(time, watermarks.clone())));
            assert_eq!(first_counts(config.clone(), 2, on_source), [65, 150]);
            let on_stream =
                |env: &Env| per_minute(env.source(source()).event_time(time, watermarks.clone()));
            assert_eq!(first_counts(config, 2, on_stream), [65, 150]);
        }
    }
}

fn watched(env: &Env, folder: &Path, time_on_source: bool) -> BoxStream<Event> {
    let source = files(folder).json_lines().watch(OFTEN);
    if time_on_source {
        env.source(source.event_time(time, within_a_second())).boxed()
    } else {
        env.source(source).event_time(time, within_a_second()).boxed()
    }
}

fn deliver(folder: &Path, name: &str, events: impl Iterator<Item = Event>) {
    fs::write(folder.join(".new"), text(events)).unwrap();
    fs::rename(folder.join(".new"), folder.join(name)).unwrap();
}

#[test]
fn windows_over_a_watched_folder_fire_with_each_file_at_any_parallelism() {
    for (subtasks, time_on_source) in [1, 2, 8].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let (inbox, counts, mut seen) = (folder(&[]), collect(), Vec::new());
        let job = job(|env| {
            _ = per_minute(watched(env, inbox.path(), time_on_source)).sink(counts.clone());
        });
        let _running = job.start(at(subtasks)).unwrap();
        for (minutes, file) in (1..5).zip(0..) {
            deliver(
                inbox.path(),
                &format!("day-{file}"),
                steady(600 * file + 20..600 * file + 620),
            );
            wait_until(|| {
                seen.extend(counts.take());
                seen.len() == 10 * minutes
            });
        }
        assert_eq!(seen.iter().sum::<u64>(), 2380);
    }
}

#[test]
fn the_files_that_a_watched_folder_starts_with_are_concurrent() {
    let (inbox, other) = (folder(&[]), folder(&[]));
    for sensor in 0..6 {
        deliver(inbox.path(), &sensor.to_string(), steady((sensor..1900).step_by(6)));
    }
    for (config, time_on_source) in
        every_config().zip([true, false, false, true].into_iter().cycle())
    {
        let counts = first_counts(config, 30, |env| {
            let ahead = env.source(iter(steady(1900..1901)).event_time(time, within_a_second()));
            let empty = watched(env, other.path(), time_on_source);
            per_minute(watched(env, inbox.path(), time_on_source).union(ahead).union(empty))
        });
        assert_eq!(counts, [60; 30]);
    }
}

#[test]
fn a_join_waits_for_the_next_file_of_each_watched_folder() {
    for (config, has_windows) in every_config().flat_map(|it| [(it.clone(), false), (it, true)]) {
        let (left, right, pairs, mut seen) = (folder(&[]), folder(&[]), collect(), Vec::new());
        let job = job(|env| {
            let [left, right] = [&left, &right].map(|inbox| {
                let mut events = watched(env, inbox.path(), true);
                if has_windows {
                    let each = events.key_by(|event| &event.2).window(Tumbling::event_time(SECOND));
                    events = each.reduce(|old, new| *old = new).boxed();
                }
                events.key_by(|event| &event.2)
            });
            left.connect(right).interval_join(0..=0, |a, _| a.2).sink(pairs.clone());
        });
        let running = job.start(config).unwrap();
        let monitor = running.monitor();
        deliver(left.path(), "orders", steady(0..100));
        wait_until(|| {
            let operators = monitor.metrics().operators;
            let waiting = operators
                .iter()
                .filter(|it| it.slowest_split.as_deref() == Some("the next file to appear"));
            running.progress().records_in == 100 && waiting.count() == 2
        });
        deliver(right.path(), "payments", steady(0..100));
        wait_until(|| {
            seen.extend(pairs.take());
            // The windows of the last two seconds are still open.
            seen.len() == if has_windows { 80 } else { 100 }
        });
    }
}

#[derive(Clone)]
struct Settle;

/// Says for each key how many records had come when the time of its first had passed.
#[operator]
impl Settle {
    #[input]
    fn order(order: Event, #[state] seen: &mut Value<u8>, timers: &mut EventTimers) {
        *seen.or_default() += 1;
        timers.set(time(&order));
    }

    #[input]
    fn payment(_: Event, #[state] seen: &mut Value<u8>) {
        *seen.or_default() += 1;
    }

    #[timer(event_time)]
    fn settle(#[state] seen: &mut Value<u8>) -> Option<u8> {
        seen.take()
    }
}

#[test]
fn timers_wait_for_the_next_file_of_each_watched_input() {
    for config in every_config() {
        let (left, right, counts, mut seen) = (folder(&[]), folder(&[]), collect(), Vec::new());
        let job = job(|env| {
            let [left, right] = [&left, &right]
                .map(|inbox| watched(env, inbox.path(), true).key_by(|event| &event.2));
            left.connect(right).apply(Settle).sink(counts.clone());
        });
        let running = job.start(config).unwrap();
        deliver(left.path(), "orders", steady(0..100));
        wait_until(|| running.progress().records_in == 100);
        thread::sleep(5 * OFTEN);
        deliver(right.path(), "payments", steady(0..100));
        wait_until(|| {
            seen.extend(counts.take());
            seen.len() >= 80
        });
        assert!(seen.iter().all(|&count| count == 2), "{seen:?}");
    }
}
