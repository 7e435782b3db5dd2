//! The files of a source with event time are read in the order of their records' times.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chainfuse::prelude::*;
use fastrand::Rng;
use tempfile::TempDir;

use super::{Event, every_config, steady, text, time, within_a_second};
use crate::support::{at, folder, output, sorted};

const YEAR_3000: i64 = 32_503_680_000_000;

/// Files whose names are not in the order of their times.
fn folder_of(parts: &[Vec<Event>]) -> TempDir {
    let input = folder(&[]);
    for (number, events) in parts.iter().enumerate() {
        fs::write(input.path().join(format!("{}-{number}", number * 7 % 10)), text(events.clone()))
            .unwrap();
    }
    input
}

fn events(env: &Env, input: &TempDir) -> BoxStream<Event> {
    let watermarks = within_a_second().after_every_record();
    env.source(files(input.path()).json_lines().event_time(time, watermarks)).uid("events").boxed()
}

/// The events that are too late for windows of a millisecond.
fn late(env: &Env, input: &TempDir) -> BoxStream<Event> {
    let windows =
        events(env, input).key_by(|event| &event.0).window(Tumbling::event_time(SECOND / 1000));
    let (counts, late) = windows.count().split_late();
    counts.discard();
    late
}

/// Files that start anywhere within `spread` milliseconds, with stragglers and mistyped years. It also
/// returns the events that are late within their own file.
fn random_files(seed: u64, count: u32, spread: i64) -> (Vec<Vec<Event>>, Vec<Event>) {
    let (mut random, mut late) = (Rng::with_seed(seed), Vec::new());
    let file = |key| {
        let (mut now, mut latest) = (random.i64(0..spread), i64::MIN);
        let event = |number| {
            now += random.i64(0..400);
            let millis = match random.u8(..20) {
                0 => now - random.i64(0..3000),
                1 => YEAR_3000,
                _ => now,
            };
            late.extend((millis + 1000 < latest).then_some((key, millis, number)));
            latest = latest.max(if millis == YEAR_3000 { i64::MIN } else { millis });
            (key, millis, number)
        };
        (0..u64::from(key) * 13 % 90).map(event).collect()
    };
    let files = (0..count).map(file).collect();
    (files, sorted(late))
}

#[test]
fn overlapping_files_come_in_the_order_of_time() {
    let parts: Vec<Vec<_>> =
        (0..9).map(|n| steady((n / 3 * 500 + n % 3..1500).step_by(9)).collect()).collect();
    let input = folder_of(&parts);
    let times = output(at(1), |env| events(env, &input).map(|event| event.1).boxed()).unwrap();
    assert_eq!(times, sorted(parts.iter().flatten().map(|event| event.1).collect()));
}

#[test]
fn a_record_is_late_exactly_if_it_is_late_within_its_own_file() {
    for (seed, config) in (0..).zip(every_config().chain(every_config())) {
        let (parts, expected) = random_files(seed, 12, 40_000);
        let input = folder_of(&parts);
        assert!(!expected.is_empty());
        assert_eq!(
            sorted(output(config, |env| late(env, &input)).unwrap()),
            expected,
            "seed {seed}"
        );
    }
}

#[test]
fn more_files_may_overlap_than_are_open_at_once() {
    for (seed, config) in (0..).zip(every_config()) {
        let (parts, may_be_late) = random_files(seed, 600, 30_000);
        let input = folder_of(&parts);
        let late = output(config.clone(), |env| late(env, &input)).unwrap();
        assert!(late.iter().all(|event| may_be_late.contains(event)), "seed {seed}");
        assert_eq!(
            sorted(output(config, |env| events(env, &input)).unwrap()),
            sorted(parts.concat())
        );
    }
}

#[test]
fn a_restore_in_the_middle_of_a_merge_skips_and_repeats_nothing() {
    for (files, config) in [5, 200].into_iter().flat_map(|it| every_config().map(move |c| (it, c)))
    {
        let parts: Vec<Vec<_>> =
            (0..files).map(|n| steady((n..2000).step_by(files as usize)).collect()).collect();
        let (input, checkpoints, has_failed) =
            (folder_of(&parts), folder(&[]), Arc::new(AtomicBool::new(false)));
        let config =
            config.checkpoint_dir(checkpoints.path()).checkpoint_interval(SECOND / 200).restarts(1);
        let totals = output(config, |env| {
            let has_failed = Arc::clone(&has_failed);
            let fail_once = move |event: Event| {
                if event.2.is_multiple_of(7) && !has_failed.load(Relaxed) {
                    std::thread::sleep(SECOND / 500);
                    let is_due = event.2 > 700;
                    assert!(!is_due || has_failed.swap(true, Relaxed), "it fails once");
                }
                event
            };
            let all = events(env, &input).map(fail_once).window_all(EndOfInput);
            all.fold(Vec::new(), |seen, event| seen.push(event.2))
                .uid("seen")
                .map(|it| it.value)
                .boxed()
        });
        assert_eq!(sorted(totals.unwrap().concat()), (0..2000).collect::<Vec<_>>());
        assert!(has_failed.load(Relaxed));
    }
}
