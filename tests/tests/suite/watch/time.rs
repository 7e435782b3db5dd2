//! Event time over logs that grow.

use chainfuse::connectors::Collect;
use chainfuse::prelude::*;
use chainfuse::{RunningJob, Summary};

use super::{Logs, OFTEN};
use crate::support::{at, job, wait_until};

/// Counts by the second the milliseconds in the logs `fast` and `slow`, both of which have grown.
fn count(logs: &Logs, watermarks: fn() -> Watermarks) -> (RunningJob, Collect<u64>) {
    let counts = collect();
    let job = job(|env| {
        let times = files(logs.path("")).json_lines::<i64>().watch(OFTEN);
        let times = env.source(times.event_time(|&at| Timestamp::from_millis(at), watermarks()));
        let windows = times.window_all(Tumbling::event_time(SECOND));
        windows.count().map(|count| count.value).sink(counts.clone());
    });
    let running = job.start(at(2)).unwrap();
    for records in [2, 4] {
        logs.append("fast", "1\n");
        logs.append("slow", "1\n");
        wait_until(|| running.progress().records_in == records);
    }
    logs.append("fast", "5000\n");
    wait_until(|| running.progress().records_in == 5);
    (running, counts)
}

fn first_count(running: RunningJob, counts: &Collect<u64>) -> (u64, Summary) {
    let mut seen = Vec::new();
    wait_until(|| {
        seen.extend(counts.take());
        !seen.is_empty()
    });
    running.stopper().stop();
    (seen[0], running.wait().unwrap())
}

#[test]
fn time_waits_for_a_growing_log_across_its_rotation_until_it_is_quiet() {
    let logs = Logs::new();
    let (running, counts) = count(&logs, || Watermarks::bounded(Duration::ZERO));
    logs.copy("slow", "slow.1");
    logs.overwrite("slow", "2\n");
    wait_until(|| running.progress().records_in == 6);
    logs.append("slow", "3\n");
    wait_until(|| running.progress().records_in == 7);
    logs.age("slow");
    let (first, summary) = first_count(running, &counts);
    assert_eq!((first, summary.late_records), (6, 0));
}

#[test]
fn a_silent_log_becomes_idle() {
    let logs = Logs::new();
    let (running, counts) =
        count(&logs, || Watermarks::bounded(Duration::ZERO).idle_after(5 * OFTEN));
    let mut seen = Vec::new();
    wait_until(|| {
        logs.append("fast", "5000\n");
        seen.extend(counts.take());
        !seen.is_empty()
    });
    drop(running);
    assert_eq!(seen, [4]);
}
