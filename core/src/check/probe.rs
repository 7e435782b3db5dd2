//! How `#[job]` learns the types of its method chains. None of it does anything at run time.

use std::marker::PhantomData;

use super::{Described, Step};

/// Carries the type `T` without a value. A constant of this type can be used as a pattern.
pub type Probe<T> = PhantomData<fn() -> *const T>;

/// A probe whose type is inferred.
pub const fn probe<T>() -> Probe<T> {
    PhantomData
}

/// A probe for the type of `_value`.
pub const fn probe_of<T>(_value: &T) -> Probe<T> {
    PhantomData
}

/// Returns `value`, and makes the compiler infer its type for the probe.
#[inline(always)]
pub const fn tie<T>(value: T, _: Probe<T>) -> T {
    value
}

/// Makes the code after it unreachable. That code is type-checked but not borrow-checked, so using
/// a probe there extends no borrow of the user's.
pub fn never() -> ! {
    unreachable!("the checks of a job are not run")
}

/// Maps a probe to its stream type, or to [`Unknown`] for an iterator or anything else that is no
/// stream. This is autoref specialization: `(&probe).__stream()` tries the first impl first.
pub trait ProbeStream {
    /// The type whose description the check reads.
    type Stream;

    /// A probe for that type.
    fn __stream(&self) -> Probe<Self::Stream> {
        PhantomData
    }
}

impl<S: Described> ProbeStream for Probe<S> {
    type Stream = S;
}

impl<T> ProbeStream for &Probe<T> {
    type Stream = Unknown;
}

/// Stands for a stream whose history is hidden.
#[derive(Debug)]
pub enum Unknown {}

impl Described for Unknown {
    const STEP: &'static Step = &Step::Boxed;
}
