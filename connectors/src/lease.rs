//! Keeps an input that cannot be cloned, such as an iterator or a receiver, so that the reader of a
//! restarted job gets it again.

use std::sync::Arc;

use parking_lot::Mutex;

use derive_where::derive_where;

/// Holds the input whenever no reader has it. Clones share the one input.
#[derive(Debug)]
#[derive_where(Clone)]
pub struct SharedInput<T>(Arc<Mutex<Option<T>>>);

impl<T> SharedInput<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(Some(value))))
    }

    /// Takes the input. `None` if another reader has it.
    pub fn lease(self) -> Option<InputLease<T>> {
        let value = self.replace(None)?;
        Some(InputLease { value: Some(value), shared: self })
    }

    // Not `parking_lot`, whose mutex would stop the public sources from being `UnwindSafe`.
    fn replace(&self, value: Option<T>) -> Option<T> {
        std::mem::replace(&mut self.0.lock(), value)
    }
}

/// An input that goes back to its [`SharedInput`] when this is dropped.
#[derive(Debug)]
pub struct InputLease<T> {
    /// `None` only while the lease is being dropped.
    pub value: Option<T>,
    shared: SharedInput<T>,
}

impl<T> Drop for InputLease<T> {
    fn drop(&mut self) {
        self.shared.replace(self.value.take());
    }
}

impl<I: Iterator> Iterator for InputLease<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.value.as_mut()?.next()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.value.as_ref().map_or((0, Some(0)), I::size_hint)
    }
}
