//! How `#[job]` learns the types of its method chains. None of it does anything at run time.

use std::marker::PhantomData;

use super::{Described, Step};

/// Names `T` without owning one. It can be used as a pattern.
pub type Probe<T> = PhantomData<fn() -> *const T>;

/// A probe whose type is inferred.
pub const fn probe<T>() -> Probe<T> {
    PhantomData
}

/// A probe for the type of `_value`.
pub const fn probe_of<T>(_value: &T) -> Probe<T> {
    PhantomData
}

/// Returns `value`, and has the probe take its type.
#[inline(always)]
pub const fn tie<T>(value: T, _: Probe<T>) -> T {
    value
}

/// Starts code that is type-checked but not borrow-checked, so that a probe extends no borrow.
pub fn never() -> ! {
    unreachable!("the checks of a job are not run")
}

/// Chosen by method resolution for the types that are streams.
pub trait Ours<S> {
    /// The same type.
    fn __stream(&self) -> Probe<S> {
        PhantomData
    }
}

impl<S: Described> Ours<S> for Probe<S> {}

/// Chosen for iterators and all else, one autoref later.
pub trait Foreign {
    /// A stream of which nothing is known.
    fn __stream(&self) -> Probe<Unknown> {
        PhantomData
    }
}

impl<T> Foreign for &Probe<T> {}

/// Stands for a stream whose history is hidden.
#[derive(Debug)]
pub enum Unknown {}

impl Described for Unknown {
    const STEP: &'static Step = &Step::Boxed;
}
