//! A lone record is not held back. Each job here would otherwise hold it for ever.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use chainfuse::prelude::*;

use crate::support::{DEADLINE, configs, job};

fn assert_first_record_arrives(stream: impl Fn(&Env, Receiver<u64>) -> BoxStream<u64>) {
    for config in configs() {
        let ((input, records), (results, arrived)) = (mpsc::channel(), mpsc::channel());
        let job =
            job(|env| _ = stream(env, records).rebalance().for_each(move |n| _ = results.send(n)));
        let running = job.start(config).unwrap();
        input.send(7).unwrap();
        assert_eq!(arrived.recv_timeout(DEADLINE), Ok(7));
        drop((input, running));
    }
}

#[test]
fn from_a_source_that_waits_on_its_own_thread() {
    assert_first_record_arrives(|env, records| {
        env.source(iter(records)).key_by(|n| n).map(|n| n).boxed()
    });
}

#[test]
fn from_a_source_that_waits_inside_the_chain() {
    #[operator]
    fn waiting(#[param] records: Arc<Mutex<Receiver<u64>>>) -> impl Iterator<Item = u64> {
        (0..100).map(move |_| records.lock().unwrap().recv().unwrap_or(0))
    }
    assert_first_record_arrives(|env, records| {
        env.source(waiting(Arc::new(Mutex::new(records)))).boxed()
    });
}

#[test]
fn from_a_task_that_is_never_idle() {
    assert_first_record_arrives(|env, records| {
        std::mem::forget(records);
        env.source(iter(0_u64..)).filter(|&n| n == 100_000).map(|_| 7).boxed()
    });
}

#[test]
fn from_a_flat_map_that_never_returns() {
    assert_first_record_arrives(|env, records| {
        env.source(iter(records)).flat_map(|_| 0_u64..).filter(|&n| n == 100_000).map(|_| 7).boxed()
    });
}
