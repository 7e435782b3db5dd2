//! What the compiler cannot know is refused before the first record, with the place.

use std::ops::RangeInclusive;
use std::sync::mpsc;

use chainfuse::ErrorKind;
use chainfuse::plan::Rule;
use chainfuse::prelude::*;

use crate::support::{assert_contains, at, job, numbers};

#[track_caller]
fn assert_refused(kind: ErrorKind, words: &str, body: impl FnOnce(BoxStream<u64>)) {
    let job = Job::build("test", |env| body(env.source(numbers(1)).boxed()));
    let error = job.and_then(|job| job.run(at(2))).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_contains(&error, words);
    assert_contains(&error, &format!("--> {}:", file!()));
}

#[test]
fn broken_hints() {
    let refused = ErrorKind::Refused;
    assert_refused(
        refused(Rule::MustChain),
        "`map` must chain to `numbers`, but their parallelism differs: 2 and 3",
        |s| {
            s.map(|n| n).must_chain().parallelism(3).discard();
        },
    );
    assert_refused(
        refused(Rule::HeadWithoutSources),
        "reads no source directly: its input is `map`",
        |s| {
            s.map(|n| n).sink(print()).chain(HEAD_WITH_SOURCES);
        },
    );
    assert_refused(
        refused(Rule::ParallelismAboveMax),
        "has parallelism 2, above its `max_parallelism` of 1",
        |s| {
            s.sink(print()).max_parallelism(1);
        },
    );
    assert_refused(
        refused(Rule::DuplicateUidHash),
        "`map` and `print` share the `uid_hash`",
        |s| {
            s.map(|n| n).uid_hash("a".repeat(32)).sink(print()).uid_hash("A".repeat(32));
        },
    );
    assert_refused(refused(Rule::DuplicateUid), "`print` and `print` share the uid \"out\"", |s| {
        (0..2).for_each(|_| _ = s.clone().sink(print()).uid("out"));
    });
    assert_refused(refused(Rule::ForwardParallelismMismatch), "joins parallelism 2 to 1", |s| {
        s.forward().sink(print()).parallelism(1);
    });
}

#[test]
fn a_stream_that_is_dropped_before_its_sink() {
    assert_refused(ErrorKind::Setup, "the stream out of `forgotten` is dropped", |s| {
        let (main, copy) = s.map(|n| n).tee();
        copy.sink(print());
        drop(main.map(|n| n).name("forgotten"));
    });
}

#[test]
fn windows_that_make_no_sense() {
    let (zero, fraction, day) =
        (Duration::ZERO, Duration::from_micros(1500), Duration::from_secs(86_400));
    for (size, slide, words) in [
        (zero, day, "the window of `reduce` is invalid: its size is 0ns"),
        (day, fraction, "its slide is 1.5ms"),
        (day, Duration::from_millis(1), "each record would be in 86400000 windows"),
    ] {
        assert_refused(ErrorKind::Setup, words, |s| {
            s.key_by(|n| n)
                .window(Sliding::processing_time(size, slide))
                .reduce(|_, _| {})
                .discard();
        });
    }
}

fn timed(numbers: BoxStream<u64>) -> BoxStream<u64> {
    numbers.event_time(|_| Timestamp::from_millis(0), Watermarks::bounded(SECOND)).boxed()
}

#[test]
fn triggers_and_joins_that_make_no_sense() {
    assert_refused(ErrorKind::Setup, "its trigger counts to 0", |s| {
        s.key_by(|n| n).window(Global).trigger(Every::records(0)).count().discard();
    });
    assert_refused(ErrorKind::Setup, "no gap is from 5 to -5 ms", |s| {
        let (s, gap) = (timed(s), RangeInclusive::new(5, -5));
        s.clone().key_by(|n| n).connect(s.key_by(|n| n)).interval_join(gap, |n, _| *n).discard();
    });
    assert_refused(ErrorKind::Setup, "its second input has no key", |s| {
        let s = timed(s);
        s.clone().key_by(|_| &()).connect(s).interval_join(0..1, |n, _| *n).discard();
    });
}

#[derive(Clone)]
struct Remind;

#[operator]
impl Remind {
    #[input]
    fn set(_: u64, timers: &mut EventTimers, context: &Context) {
        timers.set(context.timestamp() + MINUTE);
    }

    #[timer(event_time)]
    fn ring(#[key] key: &u64) -> u64 {
        *key
    }
}

#[derive(Clone)]
struct Learn;

#[operator]
impl Learn {
    #[input(broadcast)]
    fn learn(n: u64, #[state] known: &mut Broadcast<u64, ()>) {
        known.insert(n, ());
    }
}

#[test]
fn inputs_that_lack_what_their_operator_needs() {
    assert_refused(ErrorKind::Setup, "has event-time timers, but its records have no", |s| {
        s.key_by(|n| n).apply(Remind).discard();
    });
    assert_refused(ErrorKind::Setup, "but its stream is not broadcast", |s| {
        s.apply(Learn).discard();
    });
}

#[test]
fn a_savepoint_of_state_without_a_uid() {
    let (folder, (input, numbers)) = (tempfile::tempdir().unwrap(), mpsc::channel::<u64>());
    let sums = job(|env| env.source(iter(numbers)).key_by(|n| n).reduce(|_, _| {}).discard());
    let running = sums.start(at(1)).unwrap();
    let error = running.stopper().stop_with_savepoint(folder.path()).unwrap_err();
    assert_contains(error, "`reduce` keeps state, but has no uid");
    drop(input);
    assert!(!running.wait().unwrap().stopped);
}

#[test]
fn streams_of_two_jobs() {
    assert_refused(ErrorKind::Setup, "these streams belong to different jobs", |s| {
        _ = Job::build("other", |env| env.source(numbers(1)).union(s).discard());
    });
}

#[test]
fn a_source_that_cannot_be_split() {
    let job = job(|env| _ = env.source(iter([1])).parallelism(2).sink(print()));
    assert_contains(
        job.run(at(1)).unwrap_err(),
        "`iter` has parallelism 2, but only one subtask can read this source",
    );
}

#[test]
fn a_missing_or_ambiguous_user_file() {
    let missing = job(|env| {
        env.user_file("rules", "no/such/file");
        env.source(iter([1])).sink(print());
    });
    assert_contains(
        missing.run(at(1)).unwrap_err(),
        "cannot find the user file \"rules\" at no/such/file",
    );
    let twice = Job::build("twice", |env| {
        env.user_file("rules", "a");
        env.user_file("rules", "b");
    });
    assert_contains(twice.unwrap_err(), "the user file \"rules\" is both a and b");
}

#[test]
fn settings_out_of_range() {
    for (config, words) in [
        (at(0), "`test` has parallelism 0"),
        (at(1).max_parallelism(40_000), "`test` has `max_parallelism` 40000"),
        (at(1).batch_size(0), "`batch_size` is 0"),
        (at(usize::MAX), "more than 2000000 subtasks"),
    ] {
        assert_contains(
            job(|env| _ = env.source(numbers(1)).sink(print())).run(config).unwrap_err(),
            words,
        );
    }
    assert_contains(
        job(|_| {}).run(at(1)).unwrap_err(),
        "the job `test` has no operator and no sink",
    );
}

#[test]
fn the_default_parallelism_stays_below_every_maximum() {
    let plan = job(|env| _ = env.source(numbers(1)).sink(print()).max_parallelism(1))
        .plan(&Config::new())
        .unwrap();
    assert_eq!(plan.job_graph.slots(), 1);
}
