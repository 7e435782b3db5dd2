//! Sums over ten seconds of event time, every second, for 1,000 keys.

use chainfuse::prelude::*;

use crate::{Checksum, key_and_value, share, splitmix};

const EVENTS_PER_MILLISECOND: u64 = 100;

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    key: u64,
    value: u64,
    time: Timestamp,
}

#[operator]
fn events(subtask: Subtask, #[param] records: u64) -> impl Iterator<Item = Event> {
    share(subtask, records).map(|index| {
        let (key, value) = key_and_value(index, 1000);
        Event {
            key,
            value,
            time: Timestamp::from_millis((index / EVENTS_PER_MILLISECOND).cast_signed()),
        }
    })
}

/// Describes the workload.
pub fn describe(env: &Env, records: u64, checksum: &Checksum) {
    describe_with(env, records, (10 * SECOND, SECOND), SECOND / 5, checksum);
}

/// The same in other windows, and with a watermark for every `step` of event time.
pub fn describe_with(
    env: &Env,
    records: u64,
    (size, slide): (Duration, Duration),
    step: Duration,
    checksum: &Checksum,
) {
    let term = |Windowed { key, window, value }: Windowed<u64, u64>| {
        splitmix(
            splitmix((key << 32) + window.end().as_millis().cast_unsigned()).wrapping_add(value),
        )
    };
    let watermarks = Watermarks::bounded(Duration::ZERO).every(step);
    env.source(events(records).event_time(|event| event.time, watermarks))
        .key_by(|event| &event.key)
        .window(Sliding::event_time(size, slide))
        .aggregate(0, |sum, event| *sum += event.value, |sum, more| *sum += more)
        .uid("sums")
        .sink(checksum.of(term));
}
