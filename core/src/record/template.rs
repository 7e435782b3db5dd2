//! Values of which each subtask takes a copy, on its own thread.
//!
//! A closure or a parameter has to be `Clone + Send`, but not `Sync`. A lock makes up for that.

use std::any::Any;
use std::sync::Arc;

use derive_where::derive_where;
use parking_lot::{Mutex, MutexGuard};

use super::Parameter;

/// A `T` that any thread can take a copy of.
#[doc(hidden)]
#[derive_where(Clone)]
pub struct Template<T> {
    original: AnyTemplate,
    copy: fn(&T) -> T,
}

impl<T: Parameter> Template<T> {
    pub fn new(value: T) -> Self {
        Self { original: AnyTemplate::new(Box::new(value)), copy: T::clone }
    }
}

impl<T: 'static> Template<T> {
    pub fn copy(&self) -> T {
        (self.copy)(typed(&**self.original.lock()))
    }
}

/// A [`Template`] without its type, so that the structs which hold one are compiled only once.
#[derive(Clone)]
pub(crate) struct AnyTemplate(Arc<Mutex<Box<dyn Any + Send>>>);

impl AnyTemplate {
    pub(crate) fn new(value: Box<dyn Any + Send>) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// A clone of the value, which has to be a `T`.
    pub(crate) fn copy<T: Clone + 'static>(&self) -> T {
        T::clone(typed(&**self.lock()))
    }

    #[inline(never)]
    pub(crate) fn lock(&self) -> MutexGuard<'_, Box<dyn Any + Send>> {
        self.0.lock()
    }
}

/// The `value` of a template, as the type that it was made of.
pub(crate) fn typed<T: 'static>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("a template is read as the type that it was made of")
}
