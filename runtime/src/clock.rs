//! The machine's clock.

use std::time::SystemTime;

use chainfuse_core::Timestamp;

pub fn wall_clock() -> Timestamp {
    let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    Timestamp::from_millis(millis.try_into().unwrap_or(i64::MAX))
}
