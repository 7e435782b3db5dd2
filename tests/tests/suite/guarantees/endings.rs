//! The end of the input drops nothing that is held, and always comes.

use std::thread;

use chainfuse::Stopper;
use chainfuse::prelude::*;
use chainfuse::window::{Alarm, Firing, Trigger, TriggerContext};

use super::{Event, every_config, steady, text, time, within_a_second};
use crate::support::{assert_contains, assert_yields, at, folder, job, output, sorted, wait_until};

fn sums<S: Stream<Item = u64>>(end: u64, build: impl FnOnce(BoxStream<u64>) -> S) -> Vec<u64> {
    let mut test = Harness::new(build).unwrap();
    for n in 1..=end {
        test.push(Timestamp::MIN, n).unwrap();
        test.restart().unwrap();
    }
    test.finish().unwrap();
    test.take_output()
}

fn add(sum: &mut u64, n: u64) {
    *sum += n;
}

#[test]
fn count_windows_fire_for_the_records_that_no_firing_has_covered() {
    assert_yields([100, 100, 25, 25], |env| {
        let halves = env.source(iter(0..250_u64)).key_with(|n| n % 2);
        halves.window(Count::tumbling(100)).count().map(|count| count.value).boxed()
    });
    assert_eq!(sums(4, |n| n.window_all(Count::tumbling(2)).reduce(add)), [3, 7]);
    assert_eq!(sums(6, |n| n.window_all(Count::sliding(4, 3)).reduce(add)), [6, 18]);
    assert_eq!(sums(7, |n| n.window_all(Count::sliding(4, 3)).reduce(add)), [6, 18, 22]);
    assert_eq!(sums(7, |n| n.window_all(Count::sliding(4, 3)).reduce(add).drop_pending()), [6, 18]);
}

#[test]
fn global_windows_do_too() {
    let triggered =
        |numbers: BoxStream<u64>, trigger| numbers.window_all(Global).trigger(trigger).reduce(add);
    assert_eq!(sums(4, |n| triggered(n, Every::records(2))), [3, 10]);
    assert_eq!(sums(5, |n| triggered(n, Every::records(2))), [3, 10, 15]);
    assert_eq!(sums(5, |n| triggered(n, Every::records(2).purging())), [3, 7, 5]);
    assert_eq!(sums(3, |n| triggered(n, Every::processing_time(HOUR))), [6]);
    assert_eq!(sums(5, |n| triggered(n, Every::records(2)).drop_pending()), [3, 10]);
}

#[test]
fn processing_time_windows_are_dropped_only_on_request() {
    let hourly =
        |numbers: BoxStream<u64>| numbers.window_all(Tumbling::processing_time(HOUR)).reduce(add);
    assert_eq!(sums(3, hourly), [6]);
    assert_eq!(sums(3, |n| hourly(n).drop_pending()), [0; 0]);
}

/// Emits the sum of each key once an hour, for ever.
#[derive(Clone)]
struct Hourly;

#[operator]
impl Hourly {
    #[input]
    fn add(
        n: u64,
        #[state] sum: &mut Value<u64>,
        timers: &mut ProcessingTimers,
        context: &Context,
    ) {
        if sum.get().is_none() {
            timers.set(context.now() + HOUR);
        }
        *sum.or_default() += n;
    }

    #[timer(processing_time)]
    fn report(
        time: Timestamp,
        #[state] sum: &mut Value<u64>,
        timers: &mut ProcessingTimers,
        context: &Context,
    ) -> u64 {
        assert!(context.now() >= time);
        timers.set(time + HOUR);
        *sum.or_default()
    }
}

#[test]
fn processing_time_timers_fire_once() {
    assert_yields([18, 12, 15], |env| {
        env.source(iter(0..10)).key_with(|n| n % 3).apply(Hourly).boxed()
    });
    assert_eq!(sums(3, |n| n.key_with(|_| ()).apply(Hourly)), [6]);
    assert_eq!(sums(3, |n| n.key_with(|_| ()).apply(Hourly).drop_pending()), [0; 0]);
}

/// Reports each key's minutes from its first record on, for as long as `next` gives another.
#[derive(Clone)]
struct Ticker {
    next: fn(Timestamp, &Context) -> Option<Timestamp>,
}

#[operator]
impl Ticker {
    #[input]
    fn start(
        _: Event,
        #[state] started: &mut Value<()>,
        timers: &mut EventTimers,
        context: &Context,
    ) {
        if started.set_if_empty(()) {
            timers.set(context.timestamp() + MINUTE);
        }
    }

    #[timer(event_time)]
    fn tick(&self, time: Timestamp, timers: &mut EventTimers, context: &Context) -> i64 {
        if let Some(next) = (self.next)(time, context) {
            timers.set(next);
        }
        time.as_millis() / 60_000
    }
}

fn ticks(
    events: impl Stream<Item = Event>,
    next: fn(Timestamp, &Context) -> Option<Timestamp>,
) -> BoxStream<i64> {
    events.key_by(|event| &event.0).apply(Ticker { next }).name("ticker").uid("ticker").boxed()
}

fn timed(env: &Env, events: impl IntoIterator<Item = Event>) -> BoxStream<Event> {
    env.source(iter(Vec::from_iter(events)).event_time(time, within_a_second())).boxed()
}

#[test]
fn a_repeating_timer_gives_the_same_reports_at_any_parallelism() {
    let (long, short) =
        (text(steady((0..30_000).step_by(10))), text(steady((0..6000).step_by(10))));
    for [first, second] in [[&long, &short], [&short, &long]] {
        let input = folder(&[("a", first), ("b", second)]);
        for config in every_config() {
            for is_ordered in [true, false] {
                let reports = output(config.clone(), |env| {
                    let source = env.source(
                        files(input.path()).json_lines().event_time(time, within_a_second()),
                    );
                    ticks(if is_ordered { source } else { source.unordered() }, |time, context| {
                        (context.watermark() < Timestamp::MAX).then(|| time + MINUTE)
                    })
                });
                assert_eq!(sorted(reports.unwrap()), (1..=50).collect::<Vec<_>>());
            }
        }
    }
}

/// Reports how many records it has had, every five minutes.
#[derive(Clone)]
struct Tally;

#[operator]
impl Tally {
    #[input]
    fn add(count: u64, #[state] sum: &mut Value<u64>, timers: &mut EventTimers, context: &Context) {
        *sum.or_default() += count;
        timers
            .set(Timestamp::from_millis((context.timestamp().as_millis() / 300_000 + 1) * 300_000));
    }

    #[timer(event_time)]
    fn report(#[state] sum: &mut Value<u64>) -> u64 {
        *sum.or_default()
    }
}

#[test]
fn a_window_before_such_a_timer_does_not_let_time_leap() {
    let input = folder(&[("events", &text(steady(0..27_000)))]);
    let reports = |config| {
        output(config, |env| {
            let events = files(input.path()).json_lines().event_time(time, within_a_second());
            let minutes = env.source(events).window_all(Tumbling::event_time(MINUTE)).count();
            minutes.map(|it| it.value).key_by(|_| &()).apply(Tally).boxed()
        })
    };
    for config in every_config() {
        assert_eq!(reports(config).unwrap(), (1..=9).map(|it| 3000 * it).collect::<Vec<_>>());
    }
}

#[test]
fn it_gives_them_wherever_a_restore_falls() -> Result<()> {
    // The last watermark, 60.099 s, completes no step.
    let events = [0, 61_000, 61_100].map(|millis| (0, millis, 0));
    for restart_after in 0..=events.len() {
        let mut test = Harness::new(|events: BoxStream<Event>| {
            ticks(events.event_time(time, within_a_second()), |time, context| {
                (context.watermark() < Timestamp::MAX).then(|| time + MINUTE)
            })
        })?;
        for (place, event) in events.into_iter().enumerate() {
            test.push(Timestamp::MIN, event)?;
            if place == restart_after {
                test.restart()?;
            }
        }
        test.finish()?;
        assert_eq!(test.take_output(), [1, 2]);
    }
    Ok(())
}

#[test]
fn a_timer_that_never_stops_is_an_error() {
    let fails = |next| {
        let job = job(|env| ticks(timed(env, steady(0..700)), next).discard());
        job.run(at(1)).unwrap_err()
    };
    let endless = fails(|time, _| Some(time + MINUTE));
    assert_eq!(endless.operator(), Some("ticker"));
    assert_contains(
        endless,
        "one timer has set the next 1000000 times in a row since the input ended",
    );
    assert_contains(fails(|time, _| Some(time)), "at 1970-01-01T00:01:00Z is not getting past");
}

#[test]
fn many_keys_with_a_few_repeats_each_are_not() {
    let job = job(|env| {
        let until_3000 = |time: Timestamp, _: &Context| {
            (time.as_millis() < 3000 * 60_000).then(|| time + MINUTE)
        };
        ticks(timed(env, (0..700).map(|key| (key, 0, 0))), until_3000).for_each(drop);
    });
    assert_eq!(job.run(at(1)).unwrap().records_out, 700 * 3000);
}

#[derive(Clone)]
struct EveryMinute;

impl Trigger<Event> for EveryMinute {
    type State = ();

    fn on_record(&self, (): &mut (), event: &Event, context: &mut TriggerContext) -> Firing {
        context.alarm_at_watermark(time(event) + MINUTE);
        Firing::Wait
    }

    fn on_alarm(&self, (): &mut (), alarm: Alarm, context: &mut TriggerContext) -> Firing {
        if let Alarm::EventTime(time) = alarm {
            context.alarm_at_watermark(time + MINUTE);
        }
        Firing::Fire
    }
}

#[test]
fn a_trigger_that_never_stops_is_an_error() {
    let job = job(|env| {
        timed(env, steady(0..10)).window_all(Global).trigger(EveryMinute).count().discard();
    });
    assert_contains(
        job.run(at(1)).unwrap_err(),
        "one alarm of its trigger has set the next 1000000 times",
    );
}

#[test]
fn a_job_can_be_stopped_while_such_a_timer_fires() {
    let slowly = |time, _: &Context| {
        thread::sleep(SECOND / 100);
        Some(time + MINUTE)
    };
    for stop in [Stopper::stop, Stopper::drain] {
        let job = job(|env| _ = ticks(timed(env, steady(0..1)), slowly).for_each(drop));
        let running = job.start(at(1)).unwrap();
        wait_until(|| running.progress().records_out > 0);
        stop(&running.stopper());
        assert_contains(running.wait().unwrap_err(), "one timer keeps setting the next");
    }
}
