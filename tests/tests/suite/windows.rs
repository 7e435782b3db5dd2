//! Windows in processing time.

use std::sync::mpsc;

use chainfuse::prelude::*;

use crate::support::{DEADLINE, assert_yields, at, job, numbers, output};

const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn a_window_fires_while_the_input_is_silent() {
    let ((input, records), (results, fired)) = (mpsc::channel(), mpsc::channel());
    let job = job(|env| {
        (env.source(iter(records)).key_by(|pair: &(char, u32)| &pair.0))
            .window(Tumbling::processing_time(20 * MILLISECOND))
            .reduce(|total, next| total.1 += next.1)
            .for_each(move |total| results.send(total).unwrap());
    });
    let running = job.start(at(2)).unwrap();
    for value in [1, 2] {
        input.send(('a', value)).unwrap();
        assert_eq!(fired.recv_timeout(DEADLINE).unwrap(), ('a', value));
    }
    drop(input);
    assert_eq!(running.wait().unwrap().records_out, 2);
}

#[test]
fn each_record_is_in_size_over_slide_windows() {
    let totals = output(at(2), |env| {
        (env.source(numbers(50_000)).map(|n| (n % 5, 1_u64)).key_by(|pair| &pair.0))
            .window(Sliding::processing_time(6 * MILLISECOND, 2 * MILLISECOND))
            .reduce(|total, next| total.1 += next.1)
            .boxed()
    });
    assert_eq!(totals.unwrap().iter().map(|total| total.1).sum::<u64>(), 3 * 50_000);
}

#[test]
fn windows_that_are_open_when_the_input_ends_fire() {
    assert_yields([(0, 5), (1, 5)], |env| {
        (env.source(numbers(10)).map(|n| (n % 2, 1)).key_by(|pair| &pair.0))
            .window(Tumbling::processing_time(Duration::from_secs(1 << 40)))
            .reduce(|total, next| total.1 += next.1)
            .boxed()
    });
}

#[test]
fn stopping_leaves_windows_open() {
    let (seen, has_seen) = mpsc::channel();
    let job = job(|env| {
        let tapped =
            env.source(iter(0_u64..)).branch(|copy| copy.for_each(move |_| _ = seen.send(())));
        tapped
            .key_with(|n| n % 2)
            .window(EndOfInput)
            .reduce(|_, _| {})
            .for_each(|_| panic!("a window fired"));
    });
    let running = job.start(at(2)).unwrap();
    has_seen.recv_timeout(DEADLINE).unwrap();
    running.stopper().stop();
    let summary = running.wait().unwrap();
    assert!(summary.stopped);
    assert_eq!(
        summary.records_out, summary.records_in,
        "what was read still reaches the other sink"
    );
}
