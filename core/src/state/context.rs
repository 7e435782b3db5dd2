//! The times of one call.

use crate::Timestamp;

/// The times of the record or the timer that an operator is called for. Take it as `&Context`.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// fn is_on_time(_: &u64, context: &Context) -> bool {
///     context.timestamp() > context.watermark()
/// }
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Context {
    pub(crate) timestamp: Timestamp,
    pub(crate) watermark: Timestamp,
    pub(crate) now: Timestamp,
}

impl Context {
    pub(super) const END_OF_TIME: Self =
        Self { timestamp: Timestamp::MAX, watermark: Timestamp::MAX, now: Timestamp::MAX };

    /// The record's timestamp, or the time of an event-time timer. What is emitted gets it too.
    /// It is [`Timestamp::MIN`] where there is none, and [`Timestamp::MAX`] in `#[finish]`.
    pub fn timestamp(&self) -> Timestamp {
        self.timestamp
    }

    /// The operator's watermark, which is the lowest of its inputs'.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The processing time. It is read once for each chunk of records.
    pub fn now(&self) -> Timestamp {
        self.now
    }
}
