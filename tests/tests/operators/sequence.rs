//! History from files, and then a source that goes on.

use std::fmt::Write;
use std::fs;
use std::ops::Range;

use chainfuse::connectors::Collect;
use chainfuse::prelude::*;

use crate::ms;
use crate::support::{Sandbox, at, job, sorted, wait_until};

fn write(sandbox: &Sandbox, name: &str, millis: Range<i64>) {
    sandbox.write(
        name,
        millis.fold(String::new(), |mut all, it| {
            writeln!(all, "{it}").unwrap();
            all
        }),
    );
}

/// The number of records in each second.
fn counting(sandbox: &Sandbox, watches: bool, counts: &Collect<u64>) -> Job {
    job(|env| {
        let live = files(sandbox.path("live")).lines();
        let live = if watches { live.watch(Duration::from_millis(10)) } else { live };
        let all = files(sandbox.path("history"))
            .json_lines::<i64>()
            .followed_by(live.try_map(|it| Ok(it.parse()?)));
        let all = env
            .source(all.event_time(|it| ms(*it), Watermarks::bounded(Duration::ZERO)))
            .uid("all");
        all.window_all(Tumbling::event_time(SECOND))
            .count()
            .uid("counts")
            .map(|it| it.value)
            .sink(counts.clone());
    })
}

fn history() -> Sandbox {
    let sandbox = Sandbox::new("");
    write(&sandbox, "history/b", 0..1200);
    write(&sandbox, "history/a", 1200..2500);
    write(&sandbox, "live/a", 2500..3100);
    sandbox
}

#[test]
fn the_window_at_the_seam_fires_once_in_both_modes() {
    for config in [at(1), at(3), at(2).chaining(false), at(2).mode(Mode::Batch)] {
        let counts = collect();
        counting(&history(), false, &counts).run(config).unwrap();
        assert_eq!(sorted(counts.take()), [100, 1000, 1000, 1000]);
    }
}

#[test]
fn a_restore_after_the_switch_no_longer_needs_the_history() {
    let (sandbox, counts) = (history(), collect());
    for (parallelism, records) in [(2, 3100), (3, 1400)] {
        let running = counting(&sandbox, true, &counts)
            .start(at(parallelism).checkpoint_dir(sandbox.path("saved")))
            .unwrap();
        wait_until(|| running.progress().records_in == records);
        running.stopper().stop();
        assert_eq!(running.wait().unwrap().late_records, 0);
        _ = fs::remove_dir_all(sandbox.path("history"));
        write(&sandbox, "live/b", 3100..4500);
    }
    assert_eq!(counts.take(), [1000; 4]);
}

#[test]
fn a_restore_before_the_switch_reads_the_rest_of_the_history_first() {
    let (sandbox, numbers) = (Sandbox::new(""), collect());
    write(&sandbox, "history/a", 0..3000);
    write(&sandbox, "live/a", 3000..3010);
    for pause in [Duration::from_millis(1), Duration::ZERO] {
        let running = job(|env| {
            let [history, live] =
                ["history", "live"].map(|it| files(sandbox.path(it)).json_lines::<i64>());
            let all = env.source(history.followed_by(live)).uid("all");
            let slowly = move |n| {
                std::thread::sleep(pause);
                n
            };
            all.map(slowly).parallelism(1).sink(numbers.clone()).parallelism(1);
        });
        let running = running.start(at(2).checkpoint_dir(sandbox.path("saved"))).unwrap();
        if !pause.is_zero() {
            wait_until(|| running.progress().records_in > 0);
            running.stopper().stop();
        }
        running.wait().unwrap();
    }
    assert!(numbers.take().into_iter().eq(0..3010));
}
