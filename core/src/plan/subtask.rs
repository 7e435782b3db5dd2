//! Which of an operator's parallel instances is running.

/// One of the parallel instances of an operator.
///
/// A source function that takes one runs in every subtask, rather than once.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// fn numbers(subtask: Subtask) -> impl Iterator<Item = usize> {
///     (subtask.index()..1000).step_by(subtask.count())
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Subtask {
    index: usize,
    count: usize,
}

impl Subtask {
    #[doc(hidden)]
    pub fn new(index: usize, count: usize) -> Self {
        Self { index, count }
    }

    /// Its index, from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// The operator's parallelism.
    pub fn count(self) -> usize {
        self.count
    }
}
