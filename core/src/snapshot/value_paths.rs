//! Where an operator keeps the user's values within its own containers.

use std::any::type_name;

/// The parts of a stored value that a migration may convert, each with the name of its type.
///
/// An operator lists them itself. Types alone would not tell the user's `usize` from a counter of
/// the operator, nor its own `Option` from the user's.
#[derive(Debug, Clone, Default)]
pub struct ValuePaths(Vec<(&'static str, Vec<Step>)>);

/// One step of a path into a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Some,
    Elements,
    /// A field or a variant.
    Member(&'static str),
}

impl ValuePaths {
    /// The stored value itself is a `T`.
    pub(crate) fn whole<T>() -> Self {
        Self(vec![(type_name::<T>(), Vec::new())])
    }

    /// The same paths, as seen from the container that `step` leads into.
    pub(crate) fn within(mut self, step: Step) -> Self {
        for (_, steps) in &mut self.0 {
            steps.insert(0, step);
        }
        self
    }

    /// These paths and the `others`.
    pub(crate) fn and(mut self, others: Self) -> Self {
        self.0.extend(others.0);
        self
    }

    /// The path to each value whose type has the name `target`.
    pub(super) fn of_type(&self, target: &'static str) -> impl Iterator<Item = &[Step]> {
        self.0.iter().filter(move |(name, _)| *name == target).map(|(_, steps)| &steps[..])
    }
}
