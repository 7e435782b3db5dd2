//! How a stream finds the key of a record.

use std::borrow::Cow;
use std::marker::PhantomData;

use crate::Key;

/// A function from a record to its key.
#[diagnostic::on_unimplemented(
    message = "this stream has no key",
    label = "`reduce` and `window` work per key",
    note = "call `.key_by(|record| &record.field)` just before it"
)]
pub trait Selector<T>: Clone + Send + 'static {
    /// The key.
    type Key: Key;

    /// The key of `record`, borrowed from it if it holds one.
    fn key<'r>(&self, record: &'r T) -> Cow<'r, Self::Key>;
}

/// Stands in for the selector of a stream that has none.
#[derive(Debug, Clone, Copy)]
pub struct Unkeyed;

/// Selects a part of the record.
pub struct Borrowed<F, K>(pub(crate) F, pub(crate) PhantomData<fn() -> K>);

impl<T, K: Key, F: Fn(&T) -> &K + Clone + Send + 'static> Selector<T> for Borrowed<F, K> {
    type Key = K;

    #[inline(always)]
    fn key<'r>(&self, record: &'r T) -> Cow<'r, K> {
        Cow::Borrowed((self.0)(record))
    }
}

impl<F: Clone, K> Clone for Borrowed<F, K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

/// Computes the key from the record.
pub struct Computed<F, K>(pub(crate) F, pub(crate) PhantomData<fn() -> K>);

impl<T, K: Key, F: Fn(&T) -> K + Clone + Send + 'static> Selector<T> for Computed<F, K> {
    type Key = K;

    #[inline(always)]
    fn key<'r>(&self, record: &'r T) -> Cow<'r, K> {
        Cow::Owned((self.0)(record))
    }
}

impl<F: Clone, K> Clone for Computed<F, K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}
