//! The same right answer at any parallelism, with nothing dropped in silence.

mod alignment;
mod endings;
mod lateness;
mod merging;
mod order;
mod random;
mod splits;

use chainfuse::prelude::*;

use crate::support::at;

/// A key, a time in milliseconds, and a value.
type Event = (u32, i64, u64);

type Events<'a> = &'a dyn Fn(&Env) -> BoxStream<Event>;

fn time(event: &Event) -> Timestamp {
    Timestamp::from_millis(event.1)
}

fn within_a_second() -> Watermarks {
    Watermarks::bounded(SECOND)
}

/// As JSON Lines, padded so that 20,000 of them make a file that is worth cutting.
fn text(events: impl IntoIterator<Item = Event>) -> Vec<u8> {
    let line = |event| format!("{:<120}\n", serde_json::json!(event).to_string());
    events.into_iter().map(line).collect::<String>().into_bytes()
}

/// Ten keys in turn, ten events a second.
fn steady(numbers: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Event> {
    numbers.into_iter().map(|n| (n % 10, 100 * i64::from(n), n.into()))
}

fn every_config() -> impl Iterator<Item = Config> {
    [1, 2, 5].into_iter().flat_map(|subtasks| [true, false].map(|fuse| at(subtasks).chaining(fuse)))
}

/// The number of events in each key's minutes.
fn per_minute(events: impl Stream<Item = Event>) -> BoxStream<u64> {
    let minutes = events.key_by(|event| &event.0).window(Tumbling::event_time(MINUTE));
    minutes.count().uid("minutes").map(|count| count.value).boxed()
}
