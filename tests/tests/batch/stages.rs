//! When stages start, fail, stop and publish.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;

use chainfuse::ErrorKind;
use chainfuse::plan::Rule;
use chainfuse::prelude::*;

use crate::batch;
use crate::support::{
    Sandbox, assert_contains, files_in, job, numbers, output, published, run, sorted, wait_until,
};

const COUNT: u64 = 30_000;

type Tally = Arc<AtomicU64>;

/// Emits, for each record, how many the first stage had read when this subtask opened.
struct Latecomer(u64);

#[operator]
impl Latecomer {
    #[open]
    fn after(#[param] read: Tally) -> Self {
        Self(read.load(SeqCst))
    }

    #[input]
    fn record(&self, _: u64) -> u64 {
        self.0
    }
}

fn counted(tally: &Tally) -> impl FnMut(u64) -> u64 + Clone + use<> {
    let tally = Arc::clone(tally);
    move |n| {
        tally.fetch_add(1, SeqCst);
        n
    }
}

#[test]
fn a_vertex_opens_once_its_input_is_complete() {
    let read = Tally::default();
    let seen = output(batch(3), |env| {
        env.source(numbers(COUNT))
            .map(counted(&read))
            .rebalance()
            .apply(Latecomer::after(read.clone()))
            .boxed()
    });
    assert!(seen.unwrap().iter().all(|&it| it == COUNT));
}

/// Fails the first so many `times` that it sees the last number.
#[operator]
fn flaky(n: u64, #[param] times: Tally) -> Result<u64> {
    let fails =
        n == COUNT - 1 && times.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
    if fails { Err("a passing fault".into()) } else { Ok(n) }
}

/// Three stages, with a sink in the first and in the last. The middle one fails so many `times`.
fn three_stages(sandbox: &Sandbox, read: &Tally, times: u64) -> Job {
    job(|env| {
        let numbers = env.source(numbers(COUNT)).map(counted(read)).boxed();
        numbers.clone().sink(file_sink(sandbox.path("early")).json_lines());
        let checked = numbers.key_by(|n| n).apply(flaky(Arc::new(times.into())));
        checked.rebalance().sink(file_sink(sandbox.path("late")).json_lines());
    })
}

#[test]
fn a_failed_stage_runs_again_from_its_stored_input_and_all_is_published_once() {
    for memory in [u64::MAX, 0] {
        let (sandbox, read) = (Sandbox::new(""), Tally::default());
        let config = batch(2).restarts(2).state_memory(memory).state_dir(sandbox.path("scratch"));
        let summary = run(three_stages(&sandbox, &read, 2), config).unwrap();
        assert_eq!((summary.restarts, summary.records_in, read.load(SeqCst)), (2, COUNT, COUNT));
        for folder in ["early", "late"] {
            let lines = published(&sandbox.path(folder));
            assert!(
                sorted(lines.iter().map(|it| it.parse::<u64>().unwrap()).collect())
                    .into_iter()
                    .eq(0..COUNT)
            );
        }
        assert_eq!(files_in(&sandbox.path("scratch")), [""; 0].map(std::path::PathBuf::from));
    }
}

#[test]
fn a_job_that_fails_for_good_publishes_nothing_and_leaves_nothing() {
    for restarts in [0, 1] {
        let sandbox = Sandbox::new("");
        let config = batch(2).restarts(restarts).state_memory(0).state_dir(sandbox.path("scratch"));
        let error = run(three_stages(&sandbox, &Tally::default(), 2), config).unwrap_err();
        assert_eq!(error.operator(), Some("flaky"));
        let left = files_in(sandbox.folder.path());
        assert!(left.iter().all(|file| file.metadata().unwrap().len() < 100), "{left:?}");
        assert!(published(&sandbox.path("early")).is_empty());
    }
}

#[test]
fn a_folder_that_the_last_stage_cannot_write_to_is_refused_before_the_first() {
    for (is_file, cause) in [(false, "holds the output of another run"), (true, "cannot create")] {
        let (sandbox, read) = (Sandbox::new(""), Tally::default());
        if is_file {
            sandbox.write("late", "");
        } else {
            run(three_stages(&sandbox, &Tally::default(), 0), batch(1)).unwrap();
            std::fs::remove_dir_all(sandbox.path("early")).unwrap();
        }
        let error = run(three_stages(&sandbox, &read, 0), batch(2)).unwrap_err();
        assert_contains(&error, cause);
        assert_eq!((error.operator(), read.load(SeqCst)), (Some("file_sink"), 0));
    }
}

#[test]
fn a_stage_whose_input_cannot_be_encoded_is_not_run_again() {
    #[derive(Serialize, Deserialize)]
    struct Hidden(#[serde(skip)] u64, u8);
    let job = job(|env| {
        env.source(numbers(COUNT))
            .map(|n| Hidden(n, 0))
            .rebalance()
            .map(|it| it.0)
            .apply(flaky(Arc::new(1.into())))
            .for_each(drop);
    });
    assert_contains(run(job, batch(2).restarts(3)).unwrap_err(), "the stage is not run again");
}

#[test]
fn progress_has_the_stage_a_data_set_goes_once_it_is_read_and_a_stop_publishes_nothing() {
    let (sandbox, gate) = (Sandbox::new(""), Tally::default());
    let (limit, scratch) = (Arc::clone(&gate), sandbox.path("scratch"));
    let job = job(|env| {
        let numbers = env.source(numbers(COUNT)).map(|n| "-".repeat(100) + &n.to_string()).boxed();
        numbers.clone().sink(file_sink(sandbox.path("early")).json_lines());
        let mut seen = 0;
        numbers.rebalance().map(|_| ()).rebalance().for_each(move |()| {
            seen += 1;
            wait_until(|| seen < COUNT / 2 || limit.load(SeqCst) > 0);
        });
    });
    let running = job.start(batch(1).state_memory(0).state_dir(&scratch)).unwrap();
    let stage = || running.progress().stage.unwrap();
    wait_until(|| stage().number == 3 && stage().percent_done >= 45);
    assert_contains(running.progress(), "stage 3 of 3, 4");
    assert_eq!(running.monitor().metrics().operators.len(), 5);
    let stored: u64 = files_in(&scratch).iter().map(|it| it.metadata().unwrap().len()).sum();
    assert!((1..50 * COUNT).contains(&stored), "{stored}");
    assert_contains(
        running.stopper().stop_with_savepoint(sandbox.path("saved")).unwrap_err(),
        "only at its end",
    );

    running.stopper().stop();
    gate.store(1, SeqCst);
    assert_eq!(running.wait().unwrap_err().kind(), ErrorKind::Interrupted);
    assert!(published(&sandbox.path("early")).is_empty() && files_in(&scratch).is_empty());
}

#[test]
fn a_drain_gives_the_result_of_what_has_been_read() {
    let ((sender, receiver), (read, counts)) = (mpsc::channel(), (Tally::default(), collect()));
    let job = job(|env| {
        env.source(iter(receiver))
            .map(counted(&read))
            .parallelism(1)
            .window_all(EndOfInput)
            .count()
            .map(|it| it.value)
            .sink(counts.clone());
    });
    let running = job.start(batch(1).parallelism(1)).unwrap();
    (0..3).for_each(|n| sender.send(n).unwrap());
    wait_until(|| running.progress().records_in == 3);
    running.stopper().drain();
    assert!(running.wait().unwrap().stopped);
    assert_eq!(counts.take(), [3]);
}

#[test]
fn an_endless_source_is_refused_by_its_name() {
    let sandbox = Sandbox::new("");
    let watched = job(|env| {
        env.source(files(sandbox.path("")).lines().watch(SECOND)).name("logs").for_each(drop);
    });
    let socket = job(|env| {
        env.source(socket_text("127.0.0.1", 1).unordered()).name("logs").for_each(drop);
    });
    for job in [watched, socket] {
        let error = job.plan(&batch(1)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused(Rule::EndlessSource));
        assert_contains(error, "the source `logs` is endless");
    }
    let error = output(batch(1).restarts(9), |env| env.source(iter(0_u64..)).name("all").boxed())
        .unwrap_err();
    assert_eq!(error.operator(), Some("all"));
    assert_contains(error, "this source is endless");
    let unsure = output(batch(1), |env| env.source(iter((0..3).flat_map(|n| 0..n))).boxed());
    assert_eq!(unsure.unwrap(), [0, 0, 1]);
}

#[test]
fn checkpoints_and_a_savepoint_to_start_from_are_refused() {
    let sandbox = Sandbox::new("");
    let refusal = |config| output(config, |env| env.source(numbers(1)).boxed()).unwrap_err();
    assert_contains(
        refusal(batch(1).checkpoint_dir(sandbox.path("a"))),
        "batch mode takes no checkpoints",
    );
    assert_contains(
        refusal(batch(1).restore_from(sandbox.path("a"))),
        "batch mode cannot start from a savepoint",
    );
}
