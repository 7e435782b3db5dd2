//! What a job counts and measures, and whose its log lines are.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;

use chainfuse::metrics::{JobMetrics, JobState, OperatorMetrics};
use chainfuse::prelude::*;

use crate::support::{Sandbox, assert_contains, at, configs, folder, job, numbers, wait_until};

fn final_metrics(config: Config, body: impl FnOnce(&Env)) -> JobMetrics {
    let running = job(body).start(config).unwrap();
    let monitor = running.monitor();
    running.wait().unwrap();
    monitor.metrics()
}

fn total(metrics: &JobMetrics, name: &str, figure: impl Fn(&OperatorMetrics) -> u64) -> u64 {
    metrics.operators.iter().filter(|it| it.name == name).map(figure).sum()
}

fn in_and_out(metrics: &JobMetrics, name: &str) -> [u64; 2] {
    [total(metrics, name, |it| it.records_in), total(metrics, name, |it| it.records_out)]
}

#[operator]
fn triple(n: u64, out: &mut impl Emit<u64>, #[side] tens: &mut impl Emit<u64>) {
    (0..3).for_each(|_| out.emit(n));
    if n.is_multiple_of(10) {
        tens.emit(n);
    }
}

#[test]
fn counts_are_exact_fused_and_cut() {
    for config in configs() {
        let metrics = final_metrics(config, |env| {
            let evens = env.source(numbers(100)).filter(|n| n % 2 == 0);
            let (triples, tens) = evens.apply(triple()).split_sides();
            triples.for_each(drop).name("triples");
            tens.for_each(drop).name("tens");
        });
        let counts =
            ["numbers", "filter", "triple", "triples", "tens"].map(|it| in_and_out(&metrics, it));
        assert_eq!(counts, [[0, 100], [100, 50], [50, 160], [150, 0], [10, 0]]);
        assert_eq!(total(&metrics, "triple", |it| it.side_outputs["tens"]), 10);
        assert_eq!(metrics.state, JobState::Ended);
    }
}

#[operator]
fn below_ninety(time: &i64) -> Result<i64> {
    if *time < 90_000 { Ok(*time) } else { Err("too high".into()) }
}

#[test]
fn late_and_failed_records_and_state_show_while_it_runs() {
    for chaining in [true, false] {
        let input = folder(&[("times", b"1000\n2000\nnonsense\n2100\n500\n")]);
        let job = job(|env| {
            let times = files(input.path()).json_lines::<i64>().watch(SECOND / 50);
            let times = times
                .event_time(|&at| Timestamp::from_millis(at), Watermarks::bounded(Duration::ZERO));
            let (times, unread) = env.source(times).name("in").split_failed();
            unread.for_each(drop);
            let counts =
                times.key_by(|at| at).window(Tumbling::event_time(SECOND)).count().name("count");
            let (kept, failed) = counts.map(|it| 100 * it.key).apply(below_ninety()).split_failed();
            kept.for_each(drop);
            failed.for_each(drop);
        });
        let running = job.start(at(1).chaining(chaining)).unwrap();
        let monitor = running.monitor();
        wait_until(|| {
            let metrics = monitor.metrics();
            let found = [
                total(&metrics, "in", |it| it.failed_records),
                total(&metrics, "count", |it| it.late_records),
                total(&metrics, "count", |it| it.state_entries),
                total(&metrics, "below_ninety", |it| it.failed_records),
            ];
            found == [1, 1, 2, 1]
        });
        let source = &monitor.metrics().operators[0];
        assert_eq!(source.watermark, Some(Timestamp::from_millis(1999)));
        assert!(source.lag_seconds > Some(1e9));
    }
}

#[test]
fn a_window_counts_what_is_added_up_before_the_exchange_at_once() {
    let input = folder(&[("a", b"x\ny\nx\n")]);
    let job = job(|env| {
        let lines = env.source(files(input.path()).lines().watch(SECOND / 50));
        lines.key_by(|line| line).window(EndOfInput).count().name("count").for_each(drop);
    });
    let running = job.start(at(2)).unwrap();
    let monitor = running.monitor();
    wait_until(|| total(&monitor.metrics(), "count", |it| it.state_entries) == 2);
    assert_eq!(in_and_out(&monitor.metrics(), "count"), [3, 0]);
    running.stopper().drain();
    running.wait().unwrap();
    assert_eq!(in_and_out(&monitor.metrics(), "count"), [3, 2]);
}

#[test]
fn time_goes_to_the_slow_operator_and_those_before_it_are_back_pressured() {
    for chaining in [true, false] {
        let job = job(|env| {
            let keyed = env.source(numbers(u64::MAX)).key_by(|n| n).reduce(|_, _| {});
            keyed.map(|_| sleep(SECOND / 200)).name("slow").rebalance().for_each(drop);
        });
        let running = job.start(at(1).chaining(chaining)).unwrap();
        wait_until(|| {
            let JobMetrics { operators, tasks, .. } = running.monitor().metrics();
            let (first, last) = (&tasks[0], &tasks[tasks.len() - 1]);
            let others: f64 =
                operators.iter().filter(|it| it.name != "slow").map(|it| it.busy_seconds).sum();
            operators[2].busy_seconds > 0.2 + others
                && first.back_pressured_seconds > first.busy_seconds + first.idle_seconds
                && last.idle_seconds > last.busy_seconds + last.back_pressured_seconds
        });
    }
}

#[test]
fn checkpoints_restarts_and_the_last_failure_arekept() {
    static FAILS: AtomicBool = AtomicBool::new(false);
    let (inbox, saved) = (folder(&[]), folder(&[]));
    let job = job(|env| {
        let lines = env.source(files(inbox.path()).lines().watch(SECOND / 100));
        lines.uid("lines").for_each(|_| assert!(!FAILS.swap(false, Ordering::Relaxed), "as asked"));
    });
    let config = at(1).checkpoint_dir(saved.path()).checkpoint_interval(SECOND / 1000).restarts(1);
    let running = job.start(config).unwrap();
    let monitor = running.monitor();
    wait_until(|| monitor.metrics().checkpoints.completed > 20);
    FAILS.store(true, Ordering::Relaxed);
    std::fs::write(inbox.path().join("new"), "line\n").unwrap();
    wait_until(|| monitor.metrics().restarts == 1 && monitor.metrics().state == JobState::Running);
    let JobMetrics { checkpoints, last_failure, .. } = monitor.metrics();
    assert_contains(last_failure.unwrap().message, "as asked");
    assert!(checkpoints.recent.len() == 20 && checkpoints.recent.iter().all(|it| it.bytes > 100));

    std::fs::rename(saved.path(), saved.path().with_extension("gone")).unwrap();
    std::fs::remove_dir_all(saved.path().with_extension("gone")).unwrap();
    running.wait().unwrap_err();
    let metrics = monitor.metrics();
    assert_eq!(
        (metrics.state, metrics.checkpoints.failed),
        (JobState::Failed, checkpoints.failed + 1)
    );
}

#[test]
fn a_log_line_names_its_operator_and_subtask_alone() {
    for flags in ["", "--no-chaining"] {
        let log = Sandbox::new(env!("CARGO_BIN_EXE_watched-jobs"))
            .succeed(&format!("run chatty {flags}"))
            .stderr;
        for line in [
            r#" WARN in{operator="first" subtask=1}: has it"#,
            r#" INFO in{operator="se\ncond" subtask=0}: got it"#,
        ] {
            assert!(log.lines().any(|it| it == line), "{log}");
        }
    }
}

#[test]
fn a_log_line_after_a_key_by_names_its_own_operator() {
    let log = Sandbox::new(env!("CARGO_BIN_EXE_watched-jobs")).succeed("run keyed").stderr;
    for name in ["first", "second", "third"] {
        let lines: Vec<_> = log.lines().filter(|line| line.ends_with(name)).collect();
        assert_eq!(lines.len(), 200, "{log}");
        for line in lines {
            assert_contains(line, &format!(" INFO in{{operator={name:?} subtask="));
        }
    }
}

#[test]
fn the_spans_of_an_operator_nest_alike_in_our_log_and_in_the_programs_own() {
    for own_log in [false, true] {
        let mut run = Command::new(env!("CARGO_BIN_EXE_watched-jobs"));
        let output = run.args(["run", "nested"]).envs(own_log.then_some(("OWN_LOG", "1"))).output();
        let log = String::from_utf8(output.unwrap().stderr).unwrap();
        for line in [
            r#" INFO in{operator="spread" subtask=0}:order{order=7}: spread it"#,
            r#" INFO in{operator="last" subtask=0}: got it"#,
            r#" INFO in{operator="last" subtask=0}: helped"#,
            " INFO outside: stepped out",
        ] {
            assert!(log.lines().any(|it| it == line), "{log}");
        }
    }
}

#[test]
fn the_log_goes_on_after_a_panic() {
    let log = Sandbox::new(env!("CARGO_BIN_EXE_watched-jobs")).fail("run panicky");
    assert_eq!(log.matches("panicked at").count(), 1, "{log}");
    assert_contains(log.split_once("panicked at").unwrap().1, "dropped");
}

#[cfg(not(any(feature = "flink", feature = "ui")))]
#[test]
fn a_command_or_flag_that_is_not_built_names_its_feature() {
    for (arguments, feature) in
        [("run chatty --ui 0", "feature `ui`"), ("submit chatty", "feature `flink`")]
    {
        let ended = Sandbox::new(env!("CARGO_BIN_EXE_watched-jobs")).call(arguments);
        assert_eq!(ended.status, Some(2));
        assert_contains(ended.stderr, feature);
    }
}
