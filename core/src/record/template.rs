//! Values of which each subtask takes a copy, on its own thread.
//!
//! A closure or a parameter has to be `Clone + Send`, but not `Sync`. A lock makes up for that.

use std::any::Any;
use std::sync::Arc;

use derive_where::derive_where;
use parking_lot::Mutex;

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
        self.original.with(self.copy)
    }
}

/// A [`Template`] without its type, so that the structs which hold one are compiled only once.
#[derive(Clone)]
pub(crate) struct AnyTemplate(Arc<Mutex<Box<dyn Any + Send>>>);

impl AnyTemplate {
    pub(crate) fn new(value: Box<dyn Any + Send>) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    /// Lends the value to `look`.
    pub(crate) fn with<T: 'static, R>(&self, look: impl FnOnce(&T) -> R) -> R {
        match self.0.lock().downcast_ref() {
            Some(value) => look(value),
            None => unreachable!("a template is read as the type that it was made of"),
        }
    }
}
