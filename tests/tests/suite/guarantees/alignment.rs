//! Sources and splits keep in step in event time, and none waits for ever.

use std::fmt::Write;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, mpsc};
use std::thread::sleep;

use chainfuse::prelude::*;

use super::{Event, every_config, per_minute, steady, text, time, within_a_second};
use crate::support::{at, folder, output, sorted};

fn timed(env: &Env, times: impl Iterator<Item = i64> + Send + 'static) -> BoxStream<i64> {
    env.source(iter(times).event_time(|&n| Timestamp::from_millis(n), within_a_second())).boxed()
}

fn matches(left: BoxStream<i64>, right: BoxStream<i64>) -> BoxStream<i64> {
    let both = left.key_with(|n| n % 100).connect(right.key_with(|n| n % 100));
    both.interval_join(0..=0, |n: &i64, _: &i64| *n).boxed()
}

#[test]
fn a_fast_source_waits_for_a_slow_one() {
    const END: i64 = 600_000;
    for subtasks in [1, 2] {
        let (slow_at, lead) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicI64::new(0)));
        let (own, other, noted) = (Arc::clone(&slow_at), slow_at, Arc::clone(&lead));
        let slow = (0..END / 200).map(move |n| {
            // Until the fast one has had time to get to its end.
            sleep(SECOND / 1000);
            own.store(200 * n, SeqCst);
            200 * n
        });
        let fast = (0..END).inspect(move |n| _ = noted.fetch_max(n - other.load(SeqCst), SeqCst));
        let found = output(at(subtasks), |env| matches(timed(env, fast), timed(env, slow)));
        assert_eq!(sorted(found.unwrap()), (0..END).step_by(200).collect::<Vec<_>>());
        assert!(lead.load(SeqCst) < END / 6, "{lead:?}");
    }
}

/// An `event_time` on the stream asks for ticks of its own, and each tick cancels the paused source's request for one.
#[test]
fn a_source_that_pauses_again_and_again_always_goes_on() {
    const END: i64 = 1_000_000;
    let on_stream = |env: &Env, step: i64| {
        let times = (0..END / step).map(move |n| {
            sleep(SECOND / 1000 * u32::from(step > 1 && n % 2 == 0));
            n * step
        });
        env.source(iter(times))
            .event_time(|&n| Timestamp::from_millis(n), within_a_second())
            .boxed()
    };
    let found = output(at(1), |env| matches(on_stream(env, 1), on_stream(env, 200)));
    assert_eq!(sorted(found.unwrap()), (0..END).step_by(200).collect::<Vec<_>>());
}

/// The slow source keeps reading until the other, whose times are all later, has come to its last record.
#[test]
fn a_source_whose_time_is_ignored_is_not_paused() {
    const END: i64 = 200_000;
    let is_read = Arc::new(AtomicBool::new(false));
    let noted = Arc::clone(&is_read);
    let table = (END..2 * END).inspect(move |&n| noted.store(n == 2 * END - 1, SeqCst));
    let slow = (0..END).inspect(move |_| sleep(SECOND / 1000 * u32::from(!is_read.load(SeqCst))));
    let counts = output(at(1), |env| {
        let table = timed(env, table).filter(|_| false).ignore_time();
        let all = timed(env, slow).union(table).window_all(Tumbling::event_time(DAY));
        all.count().map(|count| count.value).boxed()
    });
    assert_eq!(counts.unwrap(), [END.cast_unsigned()]);
}

/// The quiet source goes on only once the other has come to its last record.
#[test]
fn a_source_that_is_quiet_or_blocked_is_not_waited_for() {
    const END: i64 = 100_000;
    for blocks_its_task in [false, true] {
        let (at_end, ended) = mpsc::channel();
        let busy = (0..END).inspect(move |&n| _ = (n == END - 1).then(|| at_end.send(())));
        let quiet = [5, END - 1].into_iter().inspect(move |&n| _ = (n > 5).then(|| ended.recv()));
        let found = output(at(2), |env| {
            // An iterator of unknown length is read on a thread of its own.
            let quiet = if blocks_its_task {
                timed(env, quiet)
            } else {
                timed(env, quiet.filter(|_| true))
            };
            matches(timed(env, busy), quiet)
        });
        assert_eq!(sorted(found.unwrap()), [5, END - 1]);
    }
}

/// Each row has a line ending inside quotes, so only a scan tells where rows start.
#[test]
fn stripes_of_a_csv_file_have_each_row_once_also_after_a_rescale() {
    const ROWS: u32 = 26_000;
    let mut table = String::new();
    for (key, millis, number) in steady(0..ROWS) {
        writeln!(table, "{key},{millis},{number},\"{:>999}\n1,2,3,4\"", "").unwrap();
    }
    let (input, checkpoints) = (folder(&[("rows.csv", table.as_bytes())]), folder(&[]));
    let minutes = |env: &Env, fails_at: u64| {
        let rows = files(input.path()).csv::<(u32, i64, u64, String)>().header(false);
        let timed = rows.event_time(|row| Timestamp::from_millis(row.1), within_a_second());
        let events = env.source(timed).uid("rows").map(move |(key, millis, number, _)| {
            assert_ne!(number, fails_at);
            (key, millis, number)
        });
        let counts = per_minute(events).window_all(EndOfInput);
        counts
            .fold((0, 0), |all, count| *all = (all.0 + 1, all.1 + count))
            .uid("all")
            .map(|it| it.value)
            .boxed()
    };
    let config = |n| at(n).checkpoint_dir(checkpoints.path()).checkpoint_interval(SECOND / 100);
    output(config(2), |env| minutes(env, 7000)).unwrap_err();
    output(config(3), |env| minutes(env, 14_000)).unwrap_err();
    assert_eq!(output(config(1), |env| minutes(env, u64::MAX)).unwrap(), [(440, u64::from(ROWS))]);
}

#[test]
fn a_bad_line_in_any_stripe_has_its_own_number() {
    let line = |n: i64| if n % 3001 == 0 { "bad\n".to_owned() } else { format!("{n:<1000}\n") };
    let input = folder(&[("lines", (1..26_000).map(line).collect::<String>().as_bytes())]);
    let errors = output(at(2), |env| {
        let lines = files(input.path()).json_lines::<i64>();
        let timed = lines.event_time(|&n| Timestamp::from_millis(n), within_a_second());
        let (good, bad) = env.source(timed).split_failed();
        good.key_with(|n| n % 2).window(Tumbling::event_time(SECOND)).count().discard();
        bad.map(|failed| failed.error).boxed()
    });
    let number = |error: &String| {
        let digits = error.split("line ").nth(1)?.split(|it: char| !it.is_ascii_digit()).next();
        digits?.parse::<i64>().ok()
    };
    let numbers = errors.unwrap().iter().filter_map(number).collect();
    assert_eq!(sorted(numbers), (3001..26_000).step_by(3001).collect::<Vec<_>>());
}

/// The times show only after a filter, and the job fails once midway.
#[test]
fn files_whose_event_time_is_on_the_stream_are_read_whole_and_nothing_is_late() {
    for (count, config) in [3, 60].into_iter().flat_map(|n| every_config().map(move |it| (n, it))) {
        // A third of the files overlap at a time.
        let part = |n: u32| {
            text(steady((n % 3 * 2000 + n / 3..n % 3 * 2000 + 2000).step_by(count as usize / 3)))
        };
        let parts: Vec<_> = (0..count).map(|n| (n.to_string(), part(n))).collect();
        let named: Vec<_> = parts.iter().map(|(name, text)| (&**name, &**text)).collect();
        let (input, checkpoints) = (folder(&named), folder(&[]));
        let config = config.checkpoint_dir(checkpoints.path()).checkpoint_interval(SECOND / 200);
        let has_failed = Arc::new(AtomicBool::new(false));
        let keep = move |event: &Event| {
            sleep(Duration::from_micros(if event.2.is_multiple_of(100) { 1000 } else { 0 }));
            assert!(event.2 != 4500 || has_failed.swap(true, SeqCst), "it fails once");
            event.2 % 2000 >= 100
        };
        let totals = output(config.restarts(1), |env| {
            let events = env.source(files(input.path()).json_lines()).uid("events").filter(keep);
            let counts = per_minute(events.event_time(time, within_a_second()));
            let all = counts.window_all(EndOfInput).fold(0, |all, count| *all += count);
            all.uid("all").map(|it| it.value).boxed()
        });
        assert_eq!(totals.unwrap(), [5700]);
    }
}
