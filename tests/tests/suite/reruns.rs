//! A file sink in a folder that other runs have used, or still use.

use std::fs;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};

use chainfuse::connectors::{FileSink, formats::Lines};
use chainfuse::prelude::*;
use chainfuse::{Error, RunningJob, Summary};

use crate::support::{
    Sandbox, assert_contains, at, configs, copy_folder, files_in, is_hidden, job, numbers,
    published, run, sorted, wait_until,
};

type NumberSink = FileSink<u64, Lines>;

fn into(folder: &Path) -> NumberSink {
    file_sink(folder).lines()
}

fn by_parity(folder: &Path) -> NumberSink {
    into(folder).partition_by(|n| format!("parity={}", n % 2))
}

fn write(numbers: Range<u64>, sink: NumberSink, config: Config) -> Result<Summary, Error> {
    run(job(|env| _ = env.source(iter(numbers)).rebalance().sink(sink).uid("out")), config)
}

/// A job that writes what it is sent.
fn start(sink: NumberSink, config: Config) -> (Sender<u64>, RunningJob) {
    let (input, numbers) = mpsc::channel();
    let job = job(|env| _ = env.source(iter(numbers)).rebalance().sink(sink).uid("out"));
    (input, job.start(config).unwrap())
}

fn checkpointed(parallelism: usize, folder: &Path) -> Config {
    at(parallelism).checkpoint_dir(folder).checkpoint_interval(SECOND / 50)
}

fn numbers_in(folder: &Path) -> Vec<u64> {
    sorted(published(folder).iter().map(|line| line.parse().unwrap()).collect())
}

#[track_caller]
fn assert_holds(folder: &Path, expected: Range<u64>) {
    assert_eq!(numbers_in(folder), expected.collect::<Vec<_>>());
    assert_eq!(hidden_in(folder), [] as [PathBuf; 0]);
}

fn hidden_in(folder: &Path) -> Vec<PathBuf> {
    files_in(folder).into_iter().filter(|file| is_hidden(file)).collect()
}

fn folders() -> (tempfile::TempDir, [PathBuf; 3]) {
    let root = tempfile::tempdir().unwrap();
    let paths = ["out", "saved", "other"].map(|name| root.path().join(name));
    (root, paths)
}

fn newest_checkpoint(folder: &Path) -> Option<u64> {
    let number = |file: &PathBuf| file.to_str()?.rsplit_once("checkpoint-")?.1.parse().ok();
    files_in(folder).iter().filter_map(number).max()
}

/// Waits for a checkpoint that covers all that has reached the sink by now.
fn await_checkpoint(folder: &Path) {
    let before = newest_checkpoint(folder).unwrap_or(0);
    wait_until(|| newest_checkpoint(folder) > Some(before + 1));
}

/// A process without checkpoints that has written to `out`, and waits for its output to be read.
fn live_process(sandbox: &Sandbox) -> Child {
    let mut child = sandbox.start("run filed");
    let mut printed = child.stdout.as_mut().unwrap().take(4 << 20);
    assert_eq!(io::copy(&mut printed, &mut io::sink()).unwrap(), 4 << 20);
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn the_output_of_another_run_is_refused() {
    for (config, sink) in
        configs().flat_map(|it| [(it.clone(), into as fn(&Path) -> _), (it, by_parity)])
    {
        let (_root, [out, ..]) = folders();
        write(0..10, sink(&out), config.clone()).unwrap();
        let error = write(10..20, sink(&out), config).unwrap_err().to_string();
        assert_contains(&error, &format!("{} holds the output of another run", out.display()));
        assert_contains(&error, "\nhelp: ");
        assert_contains(&error, "`.append()` or `.overwrite()`");
        assert_holds(&out, 0..10);
    }
}

#[test]
fn the_output_of_the_last_release_is_refused_but_no_other_file() {
    let (_root, [out, ..]) = folders();
    fs::create_dir_all(out.join("_archive")).unwrap();
    let released = "part-1798208793925-0-c725aafc.txt";
    for name in ["notes.txt", "part-00000.txt", &format!("_archive/{released}")] {
        fs::write(out.join(name), "").unwrap();
    }
    write(0..0, into(&out), at(2)).unwrap();
    fs::write(out.join(released), "").unwrap();
    assert_contains(write(0..0, into(&out), at(2)).unwrap_err(), released);
}

#[test]
fn a_job_that_has_lost_its_checkpoints_refuses_its_own_output() {
    let (_root, [out, saved, _]) = folders();
    write(0..10, into(&out), at(3).checkpoint_dir(&saved)).unwrap();
    fs::remove_file(saved.join("checkpoint-00000001")).unwrap();
    let error = write(0..10, into(&out), at(2).checkpoint_dir(&saved)).unwrap_err();
    assert_contains(error, "holds the output of another run");
}

#[test]
fn a_resumed_job_refuses_a_folder_that_another_run_has_filled_since() {
    let (_root, [out, saved, other]) = folders();
    let (_input, running) = start(into(&out), checkpointed(2, &saved));
    running.stopper().stop();
    running.wait().unwrap();
    write(0..10, into(&other), at(2)).unwrap();
    let error = write(0..10, into(&other), checkpointed(2, &saved)).unwrap_err();
    assert_contains(error, "holds the output of another run");
    assert_holds(&other, 0..10);
}

#[test]
fn only_one_run_goes_on_from_a_savepoint_into_a_folder() {
    let (_root, [out, first, second]) = folders();
    let stop_after = |number, config, savepoint: &Path| {
        let (input, running) = start(into(&out), config);
        input.send(number).unwrap();
        wait_until(|| running.progress().records_out == 1);
        running.stopper().stop_with_savepoint(savepoint).unwrap();
        running.wait().unwrap();
    };
    stop_after(0, at(2), &first);
    stop_after(1, at(3).restore_from(&first), &second);
    let again = write(1..3, into(&out), at(2).restore_from(&first)).unwrap_err();
    assert_contains(again, "it is newer than what the job restores");
    write(2..3, into(&out), at(2).restore_from(&second)).unwrap();
    assert_holds(&out, 0..3);
}

#[test]
fn the_leftovers_of_killed_runs_are_cleared() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_jobs"));
    for _ in 0..2 {
        kill(live_process(&sandbox));
    }
    let out = sandbox.path("out");
    assert!(!hidden_in(&out).is_empty());
    write(0..10, into(&out), at(3)).unwrap();
    assert_holds(&out, 0..10);
}

#[test]
fn a_file_that_a_checkpoint_needs_outlasts_other_runs() {
    let (_root, [out, saved, _]) = folders();
    crash_with_an_open_file(&out, &saved);
    write(1..2, into(&out), at(2)).unwrap();
    write(0..0, into(&out).append(), at(2).checkpoint_dir(&saved)).unwrap();
    assert_holds(&out, 0..2);
}

/// Leaves the number 0 in a hidden file, which is returned.
fn crash_with_an_open_file(out: &Path, saved: &Path) -> PathBuf {
    let (input, running) = start(into(out).roll_after(DAY), checkpointed(1, saved));
    input.send(0).unwrap();
    wait_until(|| !hidden_in(out).is_empty());
    await_checkpoint(saved);
    drop(running);
    hidden_in(out).remove(0)
}

#[test]
fn a_restore_that_misses_an_unpublished_file_fails_until_it_is_back() {
    let (_root, [out, saved, elsewhere]) = folders();
    let file = crash_with_an_open_file(&out, &saved);
    fs::rename(&file, &elsewhere).unwrap();
    let resume = || write(0..0, into(&out), at(2).checkpoint_dir(&saved));
    let error = resume().unwrap_err().to_string();
    assert_contains(&error, file.to_str().unwrap());
    assert_contains(&error, "\nhelp: ");
    fs::rename(elsewhere, file).unwrap();
    resume().unwrap();
    assert_holds(&out, 0..1);
}

#[test]
fn published_files_may_be_taken_away_after_a_stop() {
    let (_root, [out, saved, savepoint]) = folders();
    let (input, running) = start(into(&out).roll_after(DAY), checkpointed(2, &saved));
    input.send(0).unwrap();
    wait_until(|| !hidden_in(&out).is_empty());
    running.stopper().stop_with_savepoint(&savepoint).unwrap();
    running.wait().unwrap();
    assert_holds(&out, 0..1);

    let copied_in = at(3).checkpoint_dir(saved.with_extension("new")).restore_from(&savepoint);
    let file = savepoint.join("checkpoint-00000001");
    for config in [at(1).checkpoint_dir(&saved), copied_in, at(2).restore_from(file)] {
        fs::remove_dir_all(&out).unwrap();
        write(1..5, into(&out), config).unwrap();
        assert_holds(&out, 1..5);
    }
}

#[test]
fn published_files_may_be_taken_away_after_a_crash_that_follows_their_commit() {
    let (_root, [out, saved, _]) = folders();
    let (input, running) = start(into(&out), checkpointed(2, &saved).keep_checkpoints(10_000));
    let receipt = |number| saved.join(format!(".committed-{number:08}"));
    input.send(0).unwrap();
    wait_until(|| numbers_in(&out) == [0]);
    await_checkpoint(&saved);
    drop(running);
    // As if it had crashed before the next checkpoint.
    let number = (1..=newest_checkpoint(&saved).unwrap()).find(|&it| receipt(it).exists());
    let checkpoint = saved.join(format!("checkpoint-{:08}", number.unwrap()));
    fs::remove_dir_all(&out).unwrap();
    write(1..3, into(&out), at(1).restore_from(checkpoint)).unwrap();
    assert_holds(&out, 1..3);
}

#[test]
fn a_file_that_may_not_have_been_published_takes_the_users_word() {
    let (_root, [out, saved, _]) = folders();
    let resume = |sink| write(0..3, sink, at(1).checkpoint_dir(&saved));
    resume(into(&out)).unwrap();
    fs::write(saved.join(".committed-00000001"), "of another checkpoint").unwrap();
    fs::remove_dir_all(&out).unwrap();
    assert_contains(resume(into(&out)).unwrap_err(), "give the sink `.assume_published()`");
    resume(into(&out).assume_published()).unwrap();
    assert_holds(&out, 0..0);
}

#[test]
fn append_adds_and_overwrite_replaces_only_part_files() {
    for config in configs() {
        let (_root, [out, ..]) = folders();
        write(0..10, into(&out), config.clone()).unwrap();
        write(10..20, by_parity(&out).append(), config.clone()).unwrap();
        assert_holds(&out, 0..20);

        let part = files_in(&out).remove(0);
        let others = [out.join("part-1.txt"), part.with_extension("txt.bak")];
        for file in &others {
            fs::write(file, "").unwrap();
        }
        for numbers in [20..40, 7..8, 0..0] {
            write(numbers.clone(), by_parity(&out).overwrite(), config.clone()).unwrap();
            assert_holds(&out, numbers);
        }
        assert_eq!(files_in(&out), sorted(others.into()));
    }
}

#[test]
fn overwrite_without_partitions_removes_nothing_from_subfolders() {
    let (_root, [out, ..]) = folders();
    write(0..10, into(&out.join("archive")), at(1)).unwrap();
    let error = write(0..5, into(&out).overwrite(), at(2)).unwrap_err();
    assert_contains(error, "`.overwrite()` removes nothing from subfolders");
    assert_holds(&out, 0..10);
}

#[test]
fn overwrite_keeps_the_old_output_until_it_publishes() {
    let (_root, [out, saved, savepoint]) = folders();
    write(0..10, into(&out), at(2)).unwrap();
    let overwriting = || into(&out).overwrite();

    let failing = job(|env| {
        let numbers =
            env.source(iter(0..1_000_000)).map(|n| if n < 500_000 { n } else { panic!() });
        numbers.sink(overwriting());
    });
    run(failing, at(1)).unwrap_err();
    assert_holds(&out, 0..10);

    let (_silent, running) = start(overwriting(), checkpointed(3, &saved));
    await_checkpoint(&saved);
    drop(running);
    assert_holds(&out, 0..10);

    let (input, running) = start(overwriting(), checkpointed(2, &saved));
    input.send(10).unwrap();
    // Files come and go meanwhile, so they are only counted.
    wait_until(|| matches!(&*files_in(&out), [file] if !is_hidden(file)));
    running.stopper().stop_with_savepoint(&savepoint).unwrap();
    running.wait().unwrap();
    assert_holds(&out, 10..11);

    write(11..20, overwriting(), at(3).restore_from(&savepoint)).unwrap();
    assert_holds(&out, 10..20);
}

#[test]
fn an_overwrite_that_has_published_nothing_can_be_called_off() {
    let (_root, [out, saved, _]) = folders();
    write(0..10, into(&out), at(2)).unwrap();
    let (_silent, running) = start(into(&out).overwrite(), checkpointed(2, &saved));
    await_checkpoint(&saved);
    drop(running);
    write(10..20, into(&out).append(), at(2).checkpoint_dir(&saved)).unwrap();
    assert_holds(&out, 0..20);
}

#[test]
fn a_restore_finishes_an_overwrite() {
    let (_root, [out, saved, backup]) = folders();
    write(0..10, into(&out), at(2)).unwrap();
    copy_folder(&out, &backup);
    let overwrite = || write(10..20, into(&out).overwrite(), at(2).checkpoint_dir(&saved));
    overwrite().unwrap();
    // As if it had crashed between publishing and removing.
    copy_folder(&backup, &out);
    fs::remove_file(saved.join(".committed-00000001")).unwrap();
    overwrite().unwrap();
    assert_holds(&out, 10..20);
}

#[test]
fn two_sinks_share_a_folder_also_after_a_restart_before_the_first_checkpoint() {
    let (_root, [out, first, second]) = folders();
    for (saved, overwrites) in [(first, false), (second, true)] {
        let has_failed = Arc::new(AtomicBool::new(false));
        let sink = if overwrites { into(&out).overwrite() } else { into(&out) };
        let job = job(|env| {
            let fail_once = move |n| {
                assert!(n != 90 || has_failed.swap(true, SeqCst));
                n
            };
            let all = env.source(numbers(100)).uid("in").map(fail_once);
            let (even, odd) = all.tee();
            even.filter(|n| n % 2 == 0).sink(sink.clone()).uid("even");
            odd.filter(|n| n % 2 == 1).rebalance().sink(sink).uid("odd");
        });
        let config = at(4).checkpoint_dir(saved).checkpoint_interval(HOUR).restarts(1);
        assert_eq!(run(job, config).unwrap().restarts, 1);
        assert_holds(&out, 0..100);
    }
}

#[test]
fn a_live_process_keeps_its_files_and_its_folder() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_jobs"));
    let (child, out) = (live_process(&sandbox), sandbox.path("out"));
    let its_files = hidden_in(&out);
    let refusals = [into(&out), into(&out).overwrite()].map(|sink| write(0..5, sink, at(2)));
    let appended = write(0..5, into(&out).append(), at(2));
    kill(child);
    for refusal in refusals {
        assert_contains(refusal.unwrap_err(), "another run is writing to");
    }
    appended.unwrap();
    assert_eq!((hidden_in(&out), numbers_in(&out).len()), (its_files, 5));
}
