//! What operators emit to, and what they emit for a record that failed.

use serde::{Deserialize, Serialize};

use crate::error::{BoxError, Error, ErrorKind};

/// Takes the records that an operator emits.
///
/// `Vec` implements it too, so that code which emits can be tested by itself.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// fn count_from(start: u64, out: &mut impl Emit<u64>) {
///     for n in start.. {
///         if out.is_closed() {
///             break;
///         }
///         out.emit(n);
///     }
/// }
/// ```
pub trait Emit<T> {
    /// Emits one record. A full chunk is passed on at once, so any number may be emitted.
    fn emit(&mut self, record: T);

    /// Whether the job has failed, so that whatever is emitted now is dropped.
    fn is_closed(&self) -> bool {
        false
    }
}

impl<T> Emit<T> for Vec<T> {
    fn emit(&mut self, record: T) {
        self.push(record);
    }
}

/// A record that an operator returned an error for. See `split_failed`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failed<T> {
    /// The record.
    pub input: T,
    /// The error and its causes, as text.
    pub error: String,
}

impl<T> Failed<T> {
    pub(crate) fn new(input: T, error: BoxError) -> Self {
        Self { input, error: Error::new(ErrorKind::Failed, error).to_string() }
    }
}
