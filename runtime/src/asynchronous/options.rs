//! The options of an `async fn` operator.

use std::time::Duration;

use chainfuse_core::Record;
use chainfuse_core::describe::{Node, Runs};

use super::operator::AsyncOperator;
use super::requests::{AsyncCall, RequestOptions};

/// Sets how the `async fn` operator that was just added makes its requests. It is in the prelude.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// async fn look_up(id: &u64) -> Result<String> {
///     Ok(format!("customer {id}"))
/// }
///
/// #[job]
/// fn names(env: &Env) {
///     env.source(iter(0..1000)).apply(look_up()).in_flight(64).unordered().timeout(SECOND).retries(3).sink(print());
/// }
/// ```
pub trait AsyncOptions: Sized {
    #[doc(hidden)]
    #[must_use]
    fn with_options(self, edit: impl FnOnce(&mut RequestOptions)) -> Self;

    /// The most records that one subtask has requested and not yet emitted: 100 by default, and at least 1.
    #[must_use]
    fn in_flight(self, records: usize) -> Self {
        self.with_options(|options| options.in_flight = records.max(1))
    }

    /// Emits each result as it comes, rather than in the order of the input. None passes a watermark.
    #[must_use]
    fn unordered(self) -> Self {
        self.with_options(|options| options.ordered = false)
    }

    /// Fails an attempt that takes longer than `limit`. By default none does.
    #[must_use]
    fn timeout(self, limit: Duration) -> Self {
        self.with_options(|options| options.timeout = Some(limit))
    }

    /// Makes up to `retries` more attempts after a failure, with pauses that double from 10 ms to 1.28 s.
    #[must_use]
    fn retries(self, retries: u32) -> Self {
        self.with_options(|options| options.retries = retries)
    }
}

impl<Up, Op: AsyncCall<T>, T: Record, Set> AsyncOptions
    for Node<Up, Runs<AsyncOperator<Op, T>>, Set>
{
    fn with_options(self, edit: impl FnOnce(&mut RequestOptions)) -> Self {
        self.__with_logic(|mut logic| {
            edit(&mut logic.options);
            logic
        })
    }
}
