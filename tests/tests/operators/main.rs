//! The built-in operators of event time, and the commands that change stored state.

mod calendar;
mod expiry;
mod order;
mod refusals;
mod sequence;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;
mod tools;
mod year;

use chainfuse::prelude::*;

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn ms(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}
