//! Panics in users' code, as errors.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use chainfuse_core::{Error, ErrorKind, Result};

/// Calls users' code outside a task, and turns its error or its panic into an [`Error`].
pub fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T, Error> {
    let outcome = catch_unwind(AssertUnwindSafe(call)).map_err(|payload| panic_error(&*payload))?;
    outcome.map_err(|error| Error::new(ErrorKind::Failed, error))
}

/// The error for a panic that was caught with `payload`.
pub fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    Error::new(ErrorKind::Panicked, text.unwrap_or("with a value that is not text"))
}
