//! How many records are in flight in front of a slow operator, and so hold up a checkpoint or a stop.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;

use chainfuse::prelude::*;

use crate::support::{at, job, wait_until};

/// The records that have been read but not consumed when a job has stopped at its 100th slow record.
fn in_flight(config: Config, exchange: fn(BoxStream<u64>) -> BoxStream<u64>) -> u64 {
    let (read, consumed) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let (reading, consuming) = (Arc::clone(&read), Arc::clone(&consumed));
    let count = move |n| {
        reading.fetch_add(1, SeqCst);
        n
    };
    let running = job(|env| {
        exchange(env.source(iter((0..u64::MAX).map(count))).boxed()).for_each(move |_| {
            if consuming.fetch_add(1, SeqCst) < 100 {
                sleep(SECOND / 100);
            }
        });
    });
    let running = running.start(config).unwrap();
    let mut most = 0;
    wait_until(|| {
        let (read, consumed) = (read.load(SeqCst), consumed.load(SeqCst));
        most = most.max(if consumed < 100 { read.saturating_sub(consumed) } else { 0 });
        consumed >= 100
    });
    running.stopper().stop();
    running.wait().unwrap();
    assert_eq!(read.load(SeqCst), consumed.load(SeqCst));
    most
}

#[test]
fn only_what_drains_in_a_few_seconds_is_in_flight() {
    let exchanges: [fn(BoxStream<u64>) -> BoxStream<u64>; 4] = [
        |records| records,
        |records| records.key_with(|n| n % 7).map(|n| n).boxed(),
        |records| records.rebalance().map(|n| n).key_with(|n| n % 7).map(|n| n).boxed(),
        |records| records.flat_map(|n| [n]).boxed(),
    ];
    for (number, exchange) in exchanges.into_iter().enumerate() {
        for subtasks in [1, 2] {
            let records = in_flight(at(subtasks), exchange);
            assert!(records < 500, "{records} in job {number} at parallelism {subtasks}");
        }
    }
}
