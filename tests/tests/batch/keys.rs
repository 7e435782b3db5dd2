//! What an operator sees of its input.

use std::collections::HashSet;
use std::fmt::Write;

use chainfuse::prelude::*;

use crate::support::{Sandbox, assert_contains, job, output, run, sorted};
use crate::{batch, configs};

fn at(millis: u64) -> Timestamp {
    Timestamp::from_millis(millis.cast_signed())
}

/// Emits what it sees: each record's number, and at a timer none. It has its subtask with each.
struct Witness(usize);

#[operator]
impl Witness {
    #[open]
    fn open(subtask: Subtask) -> Self {
        Self(subtask.index())
    }

    #[input]
    fn record(
        &self,
        n: u64,
        #[key] key: &u64,
        timers: &mut EventTimers,
        context: &Context,
    ) -> (usize, u64, Option<u64>) {
        assert_eq!(context.watermark(), Timestamp::MIN);
        timers.set(at(0));
        (self.0, *key, Some(n))
    }

    #[timer(event_time)]
    fn timer(&self, #[key] key: &u64, context: &Context) -> (usize, u64, Option<u64>) {
        assert_eq!(context.watermark(), Timestamp::MAX);
        (self.0, *key, None)
    }
}

/// The files are large enough to be cut, so several subtasks read each.
#[test]
fn a_key_comes_whole_in_the_order_of_time_and_ties_in_that_of_the_input() {
    const COUNT: u64 = 40_000;
    let (sandbox, time_of) = (Sandbox::new(""), |n: &u64| at(n * 7 % 5));
    for (name, numbers) in [("in/a", 0..COUNT / 4), ("in/b", COUNT / 4..COUNT)] {
        let mut text = String::new();
        numbers.for_each(|n| writeln!(text, "{n:>99}").unwrap());
        sandbox.write(name, text);
    }
    for config in configs() {
        let source =
            files(sandbox.path("in")).json_lines().event_time(time_of, Watermarks::bounded(SECOND));
        let seen = output(config, |env| {
            env.source(source).map(|n| n).key_with(|n| n % 101).apply(Witness::open()).boxed()
        });
        let mut seen = seen.unwrap();
        seen.sort_by_key(|(subtask, ..)| *subtask);
        let mut keys = HashSet::new();
        for of_key in seen.chunk_by(|a, b| a.1 == b.1) {
            let mut expected: Vec<_> = (of_key[0].1..COUNT).step_by(101).collect();
            expected.sort_by_key(time_of);
            assert!(of_key.iter().map(|it| it.2).eq(expected.into_iter().map(Some).chain([None])));
            assert!(keys.insert(of_key[0].1));
        }
        assert_eq!(keys.len(), 101);
    }
}

#[test]
fn a_reduce_emits_only_the_last_total_of_each_key() {
    for config in configs() {
        let totals = output(config, |env| {
            let digits = env.source(iter(0..9_u64)).map(|n| (n % 2, n.to_string()));
            digits.key_by(|it| &it.0).reduce(|total, next| total.1 += &next.1).boxed()
        });
        assert_eq!(sorted(totals.unwrap()), [(0, "02468".to_owned()), (1, "1357".to_owned())]);
    }
}

/// Sets a timer on each clock, and the first in event time sets one more on each.
#[derive(Clone)]
struct Reminders;

#[operator]
impl Reminders {
    #[input]
    fn record(_: u64, event: &mut EventTimers, processing: &mut ProcessingTimers) {
        event.set(at(1));
        processing.set(at(3));
    }

    #[timer(event_time)]
    fn remind(time: Timestamp, event: &mut EventTimers, processing: &mut ProcessingTimers) -> i64 {
        if time == at(1) {
            event.set(at(2));
            processing.set(at(4));
        }
        time.as_millis()
    }

    #[timer(processing_time)]
    fn ring(time: Timestamp) -> i64 {
        time.as_millis()
    }
}

#[test]
fn a_timer_that_a_timer_sets_fires_unless_pending_work_is_dropped_as_in_flink() {
    for (drops, expected) in [(false, vec![1, 2, 3, 4]), (true, vec![1, 3])] {
        let fired = output(batch(2), |env| {
            let numbers =
                env.source(iter(0..5000).event_time(|n| at(*n), Watermarks::bounded(SECOND)));
            let fired = numbers.key_with(|_| 0).apply(Reminders);
            if drops { fired.drop_pending().boxed() } else { fired.boxed() }
        });
        assert_eq!(fired.unwrap(), expected);
    }
}

/// Ticks every second from a key's first record on.
#[derive(Clone)]
struct Heartbeat;

#[operator]
impl Heartbeat {
    #[input]
    fn record(n: u64, timers: &mut EventTimers) {
        timers.set(at(n.next_multiple_of(1000)));
    }

    #[timer(event_time)]
    fn tick(time: Timestamp, context: &Context, timers: &mut EventTimers) -> i64 {
        if context.watermark() < Timestamp::MAX {
            timers.set(time + SECOND);
        }
        time.as_millis()
    }
}

#[test]
fn a_repeating_timer_goes_on_until_the_last_record_of_any_key_as_in_streaming_mode() {
    for config in configs().chain([Config::new()]) {
        let ticks = output(config, |env| {
            let watermarks = Watermarks::bounded(Duration::ZERO);
            let numbers = env.source(iter([1, 3500]).event_time(|n| at(*n), watermarks));
            numbers.key_by(|n| n).apply(Heartbeat).boxed()
        });
        assert_eq!(sorted(ticks.unwrap()), [1000, 2000, 3000, 4000, 4000]);
    }
}

#[test]
fn windows_by_the_clock_fire_at_the_end_of_their_key() {
    let counts = output(batch(2), |env| {
        let windows = env
            .source(iter(0..3000))
            .key_with(|n| n % 3)
            .window(Tumbling::processing_time(SECOND / 1000));
        windows.count().drop_pending().map(|it| it.value).boxed()
    });
    assert_eq!(counts.unwrap().iter().sum::<u64>(), 3000);
}

#[derive(Clone)]
struct Prices;

#[operator]
impl Prices {
    #[input]
    fn sale(item: u64, #[state] prices: &Broadcast<u64, u64>) -> Option<u64> {
        prices.get(&item).copied()
    }

    #[input(broadcast)]
    fn price(item: u64, #[state] prices: &mut Broadcast<u64, u64>) {
        prices.insert(item, 2 * item);
    }
}

#[test]
fn a_broadcast_is_read_before_the_other_input_whether_that_is_keyed_cut_or_chained() {
    for (config, kind) in configs().flat_map(|config| [0, 1, 2].map(|kind| (config.clone(), kind)))
    {
        let priced = output(config, |env| {
            let (sales, prices) =
                (env.source(crate::support::numbers(3000)), env.source(iter(0..3000)).broadcast());
            match kind {
                0 => sales.key_by(|n| n).connect(prices).apply(Prices).boxed(),
                1 => sales.connect(prices).apply(Prices).boxed(),
                _ => sales.connect(prices).apply(Prices).chain(HEAD_WITH_SOURCES).boxed(),
            }
        });
        assert!(sorted(priced.unwrap()).into_iter().eq((0..6000).step_by(2)), "{kind}");
    }
}

#[test]
fn records_are_added_up_before_their_data_set() {
    let sandbox = Sandbox::new("");
    let (scratch, counts) = (sandbox.path("scratch"), collect());
    let seen = scratch.clone();
    let job = job(|env| {
        let windows = env
            .source(iter(0..500_000_u64))
            .key_with(|n| n % 2)
            .window(EndOfInput)
            .count()
            .parallelism(1);
        let bytes = move || {
            crate::support::files_in(&seen)
                .iter()
                .filter_map(|it| Some(it.metadata().ok()?.len()))
                .sum::<u64>()
        };
        windows.map(move |it| (it.value, bytes() < 1000)).sink(counts.clone());
    });
    run(job, batch(1).state_memory(0).state_dir(scratch).restarts(1)).unwrap();
    assert_eq!(counts.take(), [(250_000, true); 2]);
}

#[test]
fn a_skipped_field_crosses_a_data_set_and_an_unreadable_record_is_refused_once_it_has_to_be_encoded()
 {
    #[derive(Serialize, Deserialize)]
    struct Scored(u64, #[serde(skip)] u64);
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Ambiguous {
        First(u64),
        Second(u64),
    }
    for config in configs() {
        let scores = output(config, |env| {
            env.source(iter(0..50_000))
                .map(|n| Scored(n, n))
                .key_by(|it| &it.0)
                .map(|it| it.1)
                .boxed()
        });
        assert!(sorted(scores.unwrap()).into_iter().eq(0..50_000));
    }
    let seconds = |config| {
        output(config, |env| {
            env.source(iter(0..9))
                .map(Ambiguous::Second)
                .rebalance()
                .map(|it| matches!(it, Ambiguous::Second(_)))
                .boxed()
        })
    };
    assert_eq!(seconds(batch(2)).unwrap(), [true; 9]);
    assert_contains(
        seconds(batch(2).state_memory(0)).unwrap_err(),
        "cannot keep a record in a data set: in `Ambiguous`",
    );
}
