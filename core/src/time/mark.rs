//! What a stream says about its event time, between its records.

use serde::{Deserialize, Serialize};

use super::{SplitEvent, Timestamp};

/// News of event time, which has its place between two records. So it travels inside a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mark {
    /// No more records are expected at or before this event time.
    Watermark(#[serde(with = "in_millis")] Timestamp),
    /// The stream is silent, and should not hold back the time of those that it is joined with.
    Idle,
    /// The stream has records again.
    Active,
    /// The highest watermark of any one split, however far others hold the stream's back.
    ///
    /// Operators advance to the highest peak before their input ends. Timers thus see the same last
    /// watermark in every run, whichever split happens to end last.
    Peak(#[serde(with = "in_millis")] Timestamp),
    /// News of the splits that records come from, for an `event_time` further on.
    Split(SplitEvent),
}

/// Marks, each with the number of records that come before it.
pub type Marks = Vec<(usize, Mark)>;

/// A timestamp as a number, which costs far less than its usual text.
mod in_millis {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::time::Timestamp;

    #[allow(clippy::trivially_copy_pass_by_ref, reason = "serde dictates the signature")]
    pub fn serialize<S: Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_i64(time.as_millis())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Timestamp, D::Error> {
        i64::deserialize(from).map(Timestamp::from_millis)
    }
}
