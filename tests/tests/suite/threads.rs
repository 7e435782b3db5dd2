//! Subtasks on both sides of a `key_by` share a thread.

use std::sync::{Mutex, mpsc};
use std::thread;

use chainfuse::prelude::*;

use crate::support::{DEADLINE, at, job, numbers, output, run, sorted};

fn this_thread() -> String {
    format!("{:?}", thread::current().id())
}

#[test]
fn a_job_has_one_thread_for_each_slot_unless_it_asks_for_a_cut() {
    for (chain, group, expected) in
        [(ALWAYS, "default", 3), (HEAD, "default", 6), (ALWAYS, "own", 6)]
    {
        let pairs = output(at(3), |env| {
            let keyed = env.source(numbers(300)).map(|n| (n, this_thread())).key_by(|it| &it.0);
            keyed.map(|it| [it.1, this_thread()]).chain(chain).slot_sharing_group(group).boxed()
        });
        let mut threads = sorted(pairs.unwrap().concat());
        threads.dedup();
        assert_eq!(threads.len(), expected);
    }
}

#[test]
fn a_writer_that_blocks_has_first_let_its_neighbours_work() {
    let ((input, records), (results, arrived)) = (mpsc::channel(), mpsc::channel());
    let records = std::sync::Arc::new(Mutex::new(records));
    let job = job(|env| {
        let waiting = (0..100).map(move |_| records.lock().unwrap().recv().unwrap_or(0));
        let keyed = env.source(iter(waiting)).key_by(|n| n).map(|n: u64| n).key_by(|n| n);
        keyed.rebalance().for_each(move |n| _ = results.send(n));
    });
    let running = job.start(at(1)).unwrap();
    input.send(7).unwrap();
    assert_eq!(arrived.recv_timeout(DEADLINE), Ok(7));
    drop((input, running));
}

#[test]
fn barriers_pass_through_neighbours_whose_channels_are_full() {
    for parallelism in 1..=4 {
        let folder = tempfile::tempdir().unwrap();
        let job = job(|env| {
            let numbers = env.source(numbers(1000)).boxed();
            let branch = |copies: u64| {
                let keyed = numbers.clone().key_by(|n| n).flat_map(move |n| n..n + copies);
                keyed.key_by(|n| n).map(|n| n).boxed()
            };
            branch(1).union(branch(40)).union(branch(3)).key_by(|n| n).for_each(drop);
        });
        let config = at(parallelism).batch_size(1).checkpoint_dir(folder.path());
        let summary = run(job, config.checkpoint_interval(Duration::from_millis(1))).unwrap();
        assert_eq!(summary.records_out, 1000 * 44);
    }
}
