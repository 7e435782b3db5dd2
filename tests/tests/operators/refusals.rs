//! The mistakes that show only as a job is described or run.

use chainfuse::prelude::*;
use chainfuse::window::CustomWindows;

use crate::ms;
use crate::support::{assert_contains, at};

fn timed(env: &Env) -> BoxStream<i64> {
    env.source(iter(0..9).event_time(|n| ms(*n), Watermarks::bounded(SECOND))).boxed()
}

#[track_caller]
fn assert_refused(words: &str, body: impl FnOnce(&Env)) {
    assert_contains(Job::build("test", body).and_then(|job| job.run(at(2))).unwrap_err(), words);
}

#[test]
fn invalid_arguments_are_named() {
    assert_refused(r#"its zone is "Europe/Berlim", which is no known zone"#, |env| {
        timed(env).window_all(Calendar::days("Europe/Berlim")).count().discard();
    });
    assert_refused("`sort_by_time` is invalid: it goes by event time", |env| {
        env.source(iter(0..9_i64)).key_by(|n| n).sort_by_time().discard();
    });
    assert_refused("`deduplicate` is invalid: its span is 0ns", |env| {
        timed(env).key_by(|n| n).deduplicate(Duration::ZERO).discard();
    });
    assert_refused("`top_n` is invalid", |env| {
        timed(env).window_all(EndOfInput).top_n(0, |n| *n).discard();
    });
    assert_refused("no whole number of milliseconds", |env| {
        let both = timed(env).key_by(|n| n).connect(timed(env).key_by(|n| n));
        both.left_interval_join(Duration::from_micros(1)..SECOND, |_, _| ()).discard();
    });
    assert_refused("which does not hold that time", |env| {
        let before = CustomWindows::merging(|_: &i64, at| Window::new(at - SECOND, at));
        timed(env).window_all(before).count().discard();
    });
}

#[test]
fn keyed_state_after_a_sort_has_to_own_the_same_keys() {
    for (parallelism, key_groups) in [(3, 128), (2, 64)] {
        assert_refused("`reduce` takes its key from `sort_by_time`", |env| {
            let sums = timed(env).key_by(|n| n).sort_by_time().reduce(|sum, n| *sum += n);
            sums.chain(HEAD).parallelism(parallelism).max_parallelism(key_groups).discard();
        });
    }
    let without_state =
        |env: &Env| timed(env).key_by(|n| n).sort_by_time().map(|n| n).parallelism(3).discard();
    assert_eq!(Job::build("test", without_state).unwrap().run(at(2)).unwrap().records_in, 9);
}

#[test]
fn a_sequence_names_what_it_cannot_do() {
    assert_refused("is endless", |env| {
        env.source(files("in").lines().watch(SECOND).followed_by(stdin_text())).map(drop).discard();
    });
    assert_refused("share one watermark", |env| {
        let first = iter(0..9).event_time(|n| ms(*n), Watermarks::bounded(SECOND));
        env.source(first.followed_by(iter(0..1))).map(drop).discard();
    });
    assert_refused("invalid digit", |env| {
        env.source(iter(["1", "x"].map(String::from)).try_map(|text| Ok(text.parse::<u8>()?)))
            .map(drop)
            .discard();
    });
}
