//! An input that exists only once, and that a restarted job has to find again.

use std::sync::{Arc, Mutex, PoisonError};

/// Holds a value whenever no reader has it.
#[derive(Debug)]
pub struct Shelf<T>(Arc<Mutex<Option<T>>>);

impl<T> Shelf<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(Some(value))))
    }

    pub fn lend(self) -> Option<Lent<T>> {
        let value = self.replace(None)?;
        Some(Lent { value: Some(value), shelf: self })
    }

    fn replace(&self, value: Option<T>) -> Option<T> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), value)
    }
}

impl<T> Clone for Shelf<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// A value that goes back to its [`Shelf`] when this is dropped.
#[derive(Debug)]
pub struct Lent<T> {
    /// Present until then.
    pub value: Option<T>,
    shelf: Shelf<T>,
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        self.shelf.replace(self.value.take());
    }
}

impl<I: Iterator> Iterator for Lent<I> {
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
