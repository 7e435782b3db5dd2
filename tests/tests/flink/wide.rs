//! A writer with more readers than the cluster has slots.

use std::time::Instant;

use crate::CLUSTER_JOBS;
use crate::bridge::{ARGUMENTS, Bridge};
use crate::support::Sandbox;

const CHANNELS: usize = 128;

#[test]
fn channels_without_records_get_at_most_one_batch_a_millisecond_between_them() {
    let sandbox = Sandbox::new(CLUSTER_JOBS);
    sandbox.succeed("submit ticking --max-parallelism 128 --jar job.jar");
    let (mut began, mut batches) = (Instant::now(), [0; CHANNELS]);
    let bridge = Bridge::open(&sandbox, CHANNELS, || {
        began = Instant::now();
        sandbox.start(ARGUMENTS)
    });
    for batch in bridge.read_input().unwrap() {
        batches[usize::from(batch[3])] += 1;
    }
    let pauses = began.elapsed().as_millis() / CHANNELS as u128;
    bridge.abandon();
    batches.sort_unstable();
    // Each also gets a first batch, a last one, and the end of the stream. One has all the records.
    assert!(
        batches[..CHANNELS - 1].iter().all(|count| (4..=pauses + 3).contains(count)),
        "{pauses}: {batches:?}"
    );
}
