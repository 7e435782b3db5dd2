//! Aggregates are combined before their exchange and merged in blocks. Neither may show.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use chainfuse::prelude::*;
use chainfuse::window::Assigner;
use fastrand::Rng;

use crate::support::{DEADLINE, assert_contains, at, job, numbers, output, run, sorted};

/// A key, a time and a serial number.
type Event = (u8, i64, u32);

fn timed(env: &Env, events: Vec<Event>) -> BoxStream<Event> {
    let watermarks = Watermarks::bounded(Duration::from_millis(20)).after_every_record();
    env.source(iter(events).event_time(|it| Timestamp::from_millis(it.1), watermarks)).boxed()
}

/// One source makes lateness and the order within a key certain. Appending shows that order.
fn assert_like_process<W: Assigner<Event> + Copy + Debug>(
    windows: W,
    lateness: u64,
    events: &[Event],
) {
    let results = |parallelism, merges: bool| {
        let lines = output(at(parallelism), |env| {
            let windowed = (timed(env, events.to_vec()).key_by(|event| &event.0))
                .window(windows)
                .allowed_lateness(Duration::from_millis(lateness));
            let (lists, late) = if merges {
                let add = |list: &mut Vec<u32>, event: Event| list.push(event.2);
                let (lists, late) = windowed.aggregate(Vec::new(), add, Vec::extend).split_late();
                (lists.boxed(), late)
            } else {
                let list = |&key: &u8, window, all: Vec<Event>| {
                    [Windowed { key, window, value: all.iter().map(|it| it.2).collect() }]
                };
                let (lists, late) = windowed.process(list).split_late();
                (lists.boxed(), late)
            };
            let line = |it: Windowed<u8, Vec<u32>>| (it.key, Some(it.window), it.value);
            lists.map(line).union(late.map(|late| (late.0, None, vec![late.2]))).boxed()
        });
        sorted(lines.unwrap())
    };
    let alone = results(1, true);
    assert!(results(3, true) == alone, "{windows:?}");
    // Panes are merged in the order of time, and not of arrival.
    let as_sets =
        |all: Vec<_>| sorted(all.into_iter().map(|(k, w, v)| (k, w, sorted(v))).collect());
    assert!(as_sets(alone) == as_sets(results(1, false)), "{windows:?}");
}

#[test]
fn results_and_late_records_are_those_of_a_window_that_keeps_its_records() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let events: Vec<_> = (0..600)
            .map(|serial| {
                let delay =
                    if random.u8(..10) == 0 { random.i64(0..400) } else { random.i64(0..20) };
                (random.u8(..4), i64::from(serial) - 300 - delay, serial)
            })
            .collect();
        let [size, slide] = [random.u64(1..300), random.u64(1..12)].map(Duration::from_millis);
        let lateness = if random.bool() { random.u64(..100) } else { 0 };
        assert_like_process(Sliding::event_time(size, slide), lateness, &events);
        assert_like_process(Sliding::event_time(slide, size), lateness, &events);
        assert_like_process(Tumbling::event_time(size), lateness, &events);
    }
}

/// The number of merges that counting `records` over `keys` takes, and so of partial counts.
fn merges_for(records: u64, keys: u64) -> u64 {
    let (merges, counts) = (Arc::new(AtomicU64::new(0)), collect());
    let noted = Arc::clone(&merges);
    let merge = move |count: &mut u64, more| {
        noted.fetch_add(1, Relaxed);
        *count += more;
    };
    let job = job(|env| {
        let keyed = env.source(numbers(records)).map(move |n| n / 2 % keys).key_by(|key| key);
        let windows = keyed.window(EndOfInput).aggregate(0, |count, _| *count += 1, merge);
        windows.map(|count| count.value).sink(counts.clone());
    });
    run(job, at(2)).unwrap();
    assert!(counts.take() == vec![records / keys; keys.try_into().unwrap()]);
    merges.load(Relaxed)
}

#[test]
fn each_writer_sends_one_value_for_each_key() {
    assert_eq!(merges_for(100_000, 10), 10);
}

#[test]
fn combining_pauses_while_keys_do_not_repeat() {
    assert!(merges_for(800_000, 400_000) < 140_000);
}

#[test]
fn a_record_from_a_writer_that_was_idle_is_late_if_the_window_has_gone_on() {
    let (inputs, events): (Vec<_>, Vec<_>) = (0..2).map(|_| mpsc::channel::<i64>()).unzip();
    let (results, arrived) = mpsc::channel();
    let job = job(|env| {
        let patience = [Duration::from_millis(5), HOUR];
        let sources = events.into_iter().zip(patience).map(|(events, patience)| {
            let watermarks = Watermarks::bounded(Duration::ZERO).idle_after(patience);
            env.source(iter(events).event_time(|&at| Timestamp::from_millis(at), watermarks))
                .boxed()
        });
        let all = sources.reduce(|all, more| all.union(more).boxed()).unwrap();
        let windows = all.map(|at| ((), at)).parallelism(1).key_by(|it| &it.0);
        let (counts, late) = windows.window(Tumbling::event_time(SECOND)).count().split_late();
        let both = counts.map(|count| Ok(count.value)).union(late.map(|late| Err(late.1)));
        both.for_each(move |result| _ = results.send(result));
    });
    let running = job.start(at(2)).unwrap();
    [1, 2, 5000].into_iter().try_for_each(|at| inputs[1].send(at)).unwrap();
    assert_eq!(arrived.recv_timeout(DEADLINE), Ok(Ok(2)));
    inputs[0].send(3).unwrap();
    assert_eq!(arrived.recv_timeout(DEADLINE), Ok(Err(3)));
    drop((inputs, running));
}

/// Only records that own memory cross as values, and a `process` has no merge.
#[test]
fn sessions_are_the_same_whether_their_records_cross_as_values_or_whole() {
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let event = |serial| {
            let longest_delay = if random.u8(..10) == 0 { 200 } else { 22 };
            (random.u8(..8), i64::from(serial) - random.i64(0..longest_delay), serial)
        };
        let events: Vec<Event> = (0..1500).map(event).collect();
        let [gap, lateness] = [random.u64(1..30), seed % 2 * 40].map(Duration::from_millis);
        let sessions = |merges: bool| {
            let lines = output(at(3), |env| {
                let named = timed(env, events.clone()).map(|it| (it.0.to_string(), it.2));
                let windows = named.key_by(|it| &it.0).window(Session::event_time(gap));
                let windows = windows.allowed_lateness(lateness);
                let (counts, late) = if merges {
                    let (counts, late) = windows.count().split_late();
                    (counts.map(|it| (it.key, Some(it.window), it.value)).boxed(), late)
                } else {
                    let count = |key: &String, window, all: Vec<_>| {
                        [(key.clone(), Some(window), all.len() as u64)]
                    };
                    let (counts, late) = windows.process(count).split_late();
                    (counts.boxed(), late)
                };
                counts.union(late.map(|(key, serial)| (key, None, serial.into()))).boxed()
            });
            sorted(lines.unwrap())
        };
        assert!(sessions(true) == sessions(false), "seed {seed}");
    }
}

#[test]
fn a_panic_while_combining_is_put_down_to_the_window() {
    let error = output(at(2), |env| {
        let windows = env.source(numbers(10)).key_by(|n| n).window(EndOfInput);
        windows.aggregate(0, |_: &mut u8, _| panic!("no sum"), |_, _| {}).name("sums").boxed()
    });
    assert_contains(error.unwrap_err(), "`sums`");
}
