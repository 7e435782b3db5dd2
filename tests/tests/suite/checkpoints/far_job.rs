//! The job whose state is in `data/savepoints/1-far-times`. Its types never change.

use std::collections::BTreeMap;

use chainfuse::connectors::Collect;
use chainfuse::prelude::*;

records! {
    pub struct Far { pub at: Timestamp, #[serde(flatten)] inner: Inner }
    struct Inner { until: Option<Timestamp>, by_time: BTreeMap<Timestamp, u8> }
}

/// Of the year 9999. It is the event time of every record.
pub const LAST_SECOND: Timestamp = Timestamp::from_millis(253_402_300_799_000);

pub fn records() -> Vec<Far> {
    let times = [LAST_SECOND.as_millis(), 300_000_000_000_000, i64::MAX - 1, i64::MIN + 1];
    let far = |at| Far { at, inner: Inner { until: Some(at), by_time: [(at, 1)].into() } };
    times.map(Timestamp::from_millis).map(far).into()
}

#[derive(Clone)]
struct Remind;

#[operator(uid = "timers")]
impl Remind {
    #[input]
    fn set(_far: Far, #[state] due: &mut Value<Timestamp>, timers: &mut EventTimers) {
        due.set(LAST_SECOND + SECOND);
        timers.set(LAST_SECOND + SECOND);
    }

    #[timer(event_time)]
    fn fire(#[key] key: &Timestamp, #[state] due: &mut Value<Timestamp>) -> Option<String> {
        due.take().map(|due| format!("timer {key} {due}"))
    }
}

pub fn describe(records: BoxStream<Far>, lines: &Collect<String>) {
    let (timed, again) = records.event_time(|_| LAST_SECOND, Watermarks::bounded(HOUR)).tee();
    timed.key_by(|far| &far.at).apply(Remind).sink(lines.clone());
    (again.key_by(|far| &far.at).window(Tumbling::event_time(DAY)))
        .process(|key, window, all| [format!("window {key} {} {all:?}", window.end())])
        .uid("windows")
        .sink(lines.clone());
}
