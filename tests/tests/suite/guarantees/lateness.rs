//! No record is dropped as late unless the job says so.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use chainfuse::Either;
use chainfuse::prelude::*;

use super::{Event, Events, every_config, per_minute, steady, text, time, within_a_second};
use crate::support::{
    assert_contains, at, files_in, folder, job, output, run, signal, sorted, start, wait_until,
};

fn timed(env: &Env, events: impl IntoIterator<Item = Event>) -> BoxStream<Event> {
    env.source(iter(Vec::from_iter(events)).event_time(time, within_a_second())).boxed()
}

/// Two of them are late, the worse by 119 seconds.
const STRAGGLERS: [Event; 4] = [(0, 0, 0), (0, 120_000, 1), (1, 1000, 2), (2, 59_000, 3)];

#[test]
fn dropped_records_fail_a_bounded_run_with_their_count_and_the_bound_that_keeps_them() {
    for config in every_config() {
        let out = folder(&[]);
        let job =
            job(|env| _ = per_minute(timed(env, STRAGGLERS)).sink(file_sink(out.path()).lines()));
        let error = run(job, config).unwrap_err();
        assert_eq!(error.operator(), Some("count"));
        assert_contains(
            error,
            "failed: it dropped 2 late records, and a bound of 120s would have kept them",
        );
        assert_eq!(files_in(out.path()).len(), 0);
    }
}

#[test]
fn the_bound_that_is_named_keeps_all_of_an_unsorted_file() {
    let mut events: Vec<_> = steady(0..20_000).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut events);
    let input = folder(&[("events", &text(events))]);
    for config in [at(1), at(2)] {
        let counted = |bound| {
            let source =
                files(input.path()).json_lines().event_time(time, Watermarks::bounded(bound));
            output(config.clone(), |env| per_minute(env.source(source)))
        };
        let error = counted(SECOND).unwrap_err().to_string();
        let seconds = error.split("a bound of ").nth(1).unwrap().split('s').next().unwrap();
        assert_eq!(
            counted(seconds.parse::<u32>().unwrap() * SECOND).unwrap().iter().sum::<u64>(),
            20_000
        );
    }
}

type Counting = fn(BoxStream<Event>) -> BoxStream<u64>;

/// The counts for events with these keys and seconds, which are the same wherever a restore falls.
fn counted(counting: Counting, events: &[(u32, i64)]) -> Result<Vec<u64>, String> {
    let with_restart = |restart_after| -> Result<_> {
        let mut test = Harness::new(|events: BoxStream<Event>| {
            counting(events.event_time(time, within_a_second().after_every_record()).boxed())
        })?;
        for (place, &(key, seconds)) in events.iter().enumerate() {
            test.push(Timestamp::MIN, (key, 1000 * seconds, 0))?;
            if place == restart_after {
                test.restart()?;
            }
        }
        test.finish()?;
        Ok(sorted(test.take_output()))
    };
    let mut outcomes: Vec<_> =
        (0..=events.len()).map(|place| with_restart(place).map_err(|it| it.to_string())).collect();
    outcomes.dedup();
    assert_eq!(outcomes.len(), 1, "{outcomes:?}");
    outcomes.remove(0)
}

#[test]
fn a_record_that_misses_some_of_its_sliding_windows_is_late() {
    fn windows() -> Sliding {
        Sliding::event_time(2 * MINUTE, MINUTE)
    }
    let countings: [Counting; 3] = [
        |it| it.window_all(windows()).count().map(|it| it.value).boxed(),
        |it| it.window_all(windows()).fold(0, |n, _| *n += 1).map(|it| it.value).boxed(),
        |it| it.window_all(windows()).trigger(Every::records(9)).count().map(|it| it.value).boxed(),
    ];
    for counting in countings {
        let error = counted(counting, &[(0, 70), (0, 30)]).unwrap_err();
        assert_contains(error, "it dropped 1 late record, and a bound of 40s");
        assert_eq!(counted(counting, &[(0, 55), (0, 30)]).unwrap(), [2, 2]);
    }
    let accepting: Counting =
        |it| it.window_all(windows()).count().drop_late().map(|it| it.value).boxed();
    assert_eq!(counted(accepting, &[(0, 70), (0, 30)]).unwrap(), [1, 2]);
}

#[test]
fn so_is_one_whose_session_has_fired_and_no_other() {
    let sessions: Counting = |events| {
        let sessions = events.key_by(|event| &event.0).window(Session::event_time(MINUTE));
        sessions.count().map(|it| it.value).boxed()
    };
    let split = counted(sessions, &[(0, 0), (1, 75), (0, 50)]);
    assert_contains(split.unwrap_err(), "it dropped 1 late record, and a bound of 25s");
    let bridged = counted(sessions, &[(0, 0), (0, 100), (0, 150), (0, 200), (0, 50)]);
    assert_contains(bridged.unwrap_err(), "it dropped 1 late record, and a bound of 150s");
    assert_eq!(counted(sessions, &[(2, 0), (1, 75), (0, 50)]).unwrap(), [1, 1, 1]);
    assert_eq!(counted(sessions, &[(0, 0), (1, 75), (0, 65), (0, 62)]).unwrap(), [1, 1, 2]);
}

#[test]
fn the_same_records_are_late_at_any_parallelism() {
    let input = folder(&[("events", &text(STRAGGLERS))]);
    let source = || files(input.path()).json_lines::<Event>();
    for config in every_config().flat_map(|config| std::iter::repeat_n(config, 5)) {
        let streams: [Events<'_>; 3] = [
            &|env| timed(env, STRAGGLERS).map(|event| event).boxed(),
            &|env| env.source(source().event_time(time, within_a_second())).boxed(),
            &|env| {
                env.source(source()).map(|event| event).event_time(time, within_a_second()).boxed()
            },
        ];
        for events in streams {
            let late = output(config.clone(), |env| {
                let minutes =
                    events(env).key_by(|event| &event.0).window(Tumbling::event_time(MINUTE));
                let (counts, late) = minutes.count().split_late();
                counts.discard();
                late
            });
            assert_eq!(sorted(late.unwrap()), STRAGGLERS[2..]);
        }
    }
}

#[test]
fn joins_fail_for_late_records_unless_they_split_them_off_or_drop_them() -> Result<()> {
    macro_rules! check {
        (|$both:ident| $join:expr) => {{
            let feed = |mut test: Harness<u8, u8, u8>| {
                test.watermark(Timestamp::from_millis(5000))?;
                test.push(Timestamp::from_millis(1), 1)?;
                test.restart()?;
                test.push_second(Timestamp::from_millis(2), 2)?;
                test.finish()
            };
            let both =
                |a: BoxStream<u8>, b: BoxStream<u8>| a.key_by(|n| n).connect(b.key_by(|n| n));
            let error = feed(Harness::with_two_inputs(|a, b| {
                let $both = both(a, b);
                $join
            })?)
            .unwrap_err();
            assert_contains(
                error,
                "it dropped 2 late records, and watermarks 5s further behind would",
            );
            feed(Harness::with_two_inputs(|a, b| {
                let $both = both(a, b);
                $join.drop_late()
            })?)?;
            let late = collect();
            feed(Harness::with_two_inputs(|a, b| {
                let $both = both(a, b);
                let (pairs, stragglers) = $join.split_late();
                stragglers.sink(late.clone());
                pairs
            })?)?;
            assert_eq!(late.take(), [Either::Left(1), Either::Right(2)]);
        }};
    }
    check!(|both| both.interval_join(0..=10, |a, _| *a));
    check!(|both| both.window(Tumbling::event_time(SECOND)).join(|a, _| *a));
    Ok(())
}

#[test]
fn records_that_an_earlier_run_dropped_still_fail_the_run_that_ends() {
    static IS_SLOW: AtomicBool = AtomicBool::new(true);
    let root = folder(&[("in", &text(STRAGGLERS.into_iter().chain(steady(1200..9000))))]);
    let counting = || {
        job(|env| {
            let events =
                files(root.path().join("in")).json_lines().event_time(time, within_a_second());
            let events = env.source(events).uid("in").parallelism(1).filter(|_| {
                thread::sleep(u32::from(IS_SLOW.load(Ordering::Relaxed)) * SECOND / 100);
                true
            });
            per_minute(events.parallelism(1)).discard();
        })
    };
    let config = |subtasks| at(subtasks).checkpoint_dir(root.path().join("saved")).restarts(3);
    let running = counting().start(config(3)).unwrap();
    wait_until(|| running.progress().late_records == 2);
    running.stopper().stop();
    running.wait().unwrap();
    IS_SLOW.store(false, Ordering::Relaxed);
    for subtasks in [2, 5] {
        let running = counting().start(config(subtasks)).unwrap();
        let monitor = running.monitor();
        assert_contains(running.wait().unwrap_err(), "it dropped 2 late records");
        assert_eq!(monitor.metrics().restarts, 0);
    }
}

#[cfg(unix)]
#[test]
fn an_endless_job_logs_the_first_late_record_and_then_the_rate() {
    let mut child = start(env!("CARGO_BIN_EXE_minutes"), &["run", "--drain"]);
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"120000\n1\n2\n3\n9999999999999\n").unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let lines: Vec<_> = log.by_ref().take(3).collect();
    let log_so_far = lines.join("\n");
    assert_contains(&log_so_far, "a late record is dropped: its time is 1970-01-01T00:00:00.001Z");
    assert_contains(
        &log_so_far,
        "the timestamp 2286-11-20T17:46:39.999Z is too far ahead of the clock",
    );
    assert_contains(&lines[2], "2 more late records were dropped in ");
    signal(&child, "TERM");
    assert_contains(
        log.last().unwrap(),
        "stopped: 5 records in, 2 out, 3 late, 1 from the future, ",
    );
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_absurd_timestamp_makes_nothing_after_it_late() {
    for absurd in [7_258_118_400_000, i64::MAX - 20_001, i64::MAX - 1, i64::MAX] {
        let events = || steady(0..100).chain([(0, absurd, 0)]).chain(steady(100..2000));
        for (config, on_source) in [(at(1), true), (at(2), false)] {
            let counts = collect();
            let job = job(|env| {
                let events = if on_source {
                    timed(env, events())
                } else {
                    env.source(iter(events().collect::<Vec<_>>()))
                        .event_time(time, within_a_second())
                        .boxed()
                };
                let keyed = || events.clone().key_by(|event| &event.0);
                keyed().window(Sliding::event_time(MINUTE, 10 * SECOND)).count().discard();
                keyed().connect(keyed()).interval_join(0..=10, |_, _| ()).discard();
                keyed()
                    .window(Session::event_time(MINUTE))
                    .count()
                    .map(|it| it.value)
                    .sink(counts.clone());
            });
            let summary = run(job, config).unwrap();
            assert_eq!((summary.late_records, summary.future_records), (0, 1));
            assert_eq!(counts.take().iter().sum::<u64>(), 2001);
        }
    }
}

#[test]
fn a_simulation_may_run_ahead_of_the_clock() -> Result<()> {
    let year_2200 = Timestamp::from_millis(7_258_118_400_000);
    for (watermarks, fired) in
        [(within_a_second(), 0), (within_a_second().max_ahead(Duration::MAX), 1)]
    {
        let mut test = Harness::new(|times: BoxStream<Timestamp>| {
            times
                .event_time(|&time| time, watermarks)
                .window_all(Tumbling::event_time(MINUTE))
                .count()
        })?;
        for time in ["2018-01-31T12:00:00Z".parse()?, "2018-01-31T13:00:00Z".parse()?] {
            test.push(Timestamp::MIN, time)?;
        }
        assert_eq!(test.take_output().len(), 1);
        test.push(Timestamp::MIN, year_2200)?;
        assert_eq!(test.take_output().len(), fired);
    }
    Ok(())
}
