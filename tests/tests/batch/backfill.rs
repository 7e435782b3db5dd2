//! A run in batch mode with a savepoint, and the streaming run that goes on from it.

use chainfuse::prelude::*;
use fastrand::Rng;

use crate::batch;
use crate::jobs::{Event, events, everything};
use crate::support::{Sandbox, assert_contains, at, output, sorted};

const BOUND: Duration = Duration::from_millis(40);

fn write(sandbox: &Sandbox, name: &str, events: &[Event]) {
    sandbox.write(
        name,
        events.iter().map(|it| serde_json::to_string(it).unwrap() + "\n").collect::<String>(),
    );
}

fn results(
    sandbox: &Sandbox,
    config: Config,
    body: impl Fn(&BoxStream<Event>) -> BoxStream<String>,
) -> Vec<String> {
    let source = files(sandbox.path("in")).json_lines();
    let source =
        source.event_time(|it: &Event| it.time, Watermarks::bounded(BOUND).after_every_record());
    output(config.allow_generated_ids(true), |env| body(&env.source(source).uid("in").boxed()))
        .unwrap()
}

/// The results of a backfill of `history`, and then those of going on with `live`.
fn handed_over(
    (history, live): (&[Event], &[Event]),
    (first, second): (Config, Config),
    body: impl Fn(&BoxStream<Event>) -> BoxStream<String>,
) -> [Vec<String>; 2] {
    let sandbox = Sandbox::new("");
    for (index, part) in history.chunks(history.len().div_ceil(3)).enumerate() {
        write(&sandbox, &format!("in/history-{index}"), part);
    }
    let backfilled = results(&sandbox, first.savepoint(sandbox.path("saved")), &body);
    write(&sandbox, "in/live", live);
    [backfilled, results(&sandbox, second.restore_from(sandbox.path("saved")), &body)]
}

fn uninterrupted(
    events: &[Event],
    body: impl Fn(&BoxStream<Event>) -> BoxStream<String>,
) -> Vec<String> {
    let sandbox = Sandbox::new("");
    write(&sandbox, "in/all", events);
    sorted(results(&sandbox, at(1), body))
}

#[test]
fn both_runs_together_give_what_one_streaming_run_gives() {
    for (case, seed) in (0..8).enumerate() {
        let (mut events, mut random) = (events(seed, 1500), Rng::with_seed(seed));
        let expected = uninterrupted(&events, everything);
        let (history, live) = events.split_at_mut(random.usize(500..1400));
        random.shuffle(history);
        // Generated ids depend on the chains, so both runs have one parallelism.
        let subtasks = 1 + case % 4;
        let first = batch(subtasks).state_memory([u64::MAX, 0][case / 4]);
        let [backfilled, rest] = handed_over((history, live), (first, at(subtasks)), everything);
        assert!(backfilled.len() > history.len(), "the backfill has left too much open");
        assert!(sorted([backfilled, rest].concat()) == expected, "seed {seed}");
    }
}

#[test]
fn a_record_within_the_bound_still_reaches_the_window_at_the_seam_after_a_rescale() {
    let event =
        |millis| Event { user: "ann".to_owned(), time: Timestamp::from_millis(millis), value: 1 };
    let counts = |events: &BoxStream<Event>| {
        let windows = events.clone().key_by(|it| &it.user).window(Tumbling::event_time(SECOND));
        windows
            .count()
            .uid("count")
            .map(|it| format!("{} {}", it.window.start().as_millis(), it.value))
            .boxed()
    };
    let parts = handed_over(
        (&[2010, 5, 1500].map(event), &[1990, 2500].map(event)),
        (batch(2), at(3)),
        counts,
    );
    assert_eq!(parts, [vec!["0 1"], vec!["1000 2", "2000 2"]]);
}

/// Reports a user who has been silent for a tenth of a second.
#[derive(Clone)]
struct Silence;

#[operator(uid = "silence")]
impl Silence {
    #[input]
    fn seen(event: Event, #[state] due: &mut Value<Timestamp>, timers: &mut EventTimers) {
        due.take().into_iter().for_each(|earlier| timers.cancel(earlier));
        timers.set(*due.or_insert_with(|| event.time + SECOND / 10));
    }

    #[timer(event_time)]
    fn silent(time: Timestamp) -> String {
        time.as_millis().to_string()
    }
}

#[test]
fn timers_fire_among_the_records_and_a_reduce_emits_every_total() {
    let event =
        |millis| Event { user: "ann".to_owned(), time: Timestamp::from_millis(millis), value: 1 };
    let (history, live) = ([900, 0, 50, 500].map(event), [950].map(event));
    let silences =
        |events: &BoxStream<Event>| events.clone().key_by(|it| &it.user).apply(Silence).boxed();
    assert_eq!(
        handed_over((&history, &live), (batch(2), at(1)), silences),
        [vec!["150", "600"], vec!["1050"]]
    );
    let totals = |events: &BoxStream<Event>| {
        let totals =
            events.clone().key_by(|it| &it.user).reduce(|total, next| total.value += next.value);
        totals.uid("totals").map(|it| it.value.to_string()).boxed()
    };
    assert_eq!(
        handed_over((&history, &live), (batch(2), at(1)), totals),
        [vec!["1", "2", "3", "4"], vec!["5"]]
    );
}

/// Counts each user's events by the tenth of a second, with timers in place of windows.
#[derive(Clone)]
struct Tenths;

#[operator(uid = "tenths")]
impl Tenths {
    #[input]
    fn seen(event: Event, #[state] counts: &mut Map<Timestamp, u64>, timers: &mut EventTimers) {
        let end = Timestamp::from_millis(event.time.as_millis().div_euclid(100) * 100 + 99);
        *counts.entry(end).or_default() += 1;
        timers.set(end);
    }

    #[timer(event_time)]
    fn ended(
        end: Timestamp,
        #[key] user: &str,
        #[state] counts: &mut Map<Timestamp, u64>,
    ) -> String {
        format!("{user} {end} {:?}", counts.remove(&end))
    }
}

#[test]
fn state_and_timers_of_an_operator_go_on_across_the_seam() {
    let tenths =
        |events: &BoxStream<Event>| events.clone().key_by(|it| &it.user).apply(Tenths).boxed();
    let mut events = events(9, 1500);
    let expected = uninterrupted(&events, tenths);
    let (history, live) = events.split_at_mut(1000);
    Rng::with_seed(9).shuffle(history);
    assert!(sorted(handed_over((history, live), (batch(3), at(2)), tenths).concat()) == expected);
}

#[test]
fn event_time_after_streams_that_a_data_set_has_mixed_is_refused() {
    let sandbox = Sandbox::new("");
    let config = batch(2).savepoint(sandbox.path("saved")).allow_generated_ids(true);
    let outcome = output(config, |env| {
        let both = env.source(iter(0..9)).union(env.source(iter(100..109)));
        both.event_time(|n| Timestamp::from_millis(*n), Watermarks::bounded(BOUND)).boxed()
    });
    assert_contains(outcome.unwrap_err(), "cannot tell where a backfill ends");
}
