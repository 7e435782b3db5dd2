//! Makes a missing bound on a user's type give one compile error instead of many.
//!
//! The compiler would report the bound at every generated impl and call that needs it. So the
//! macros write `Gated<T, { is_record::<T>() }>` for `T`. If the constant does not compile, that is
//! reported once, the alias becomes an error type, and the compiler is silent about all its uses.

use std::ops::Deref;

use crate::{Parameter, Record};

/// `T`, if `CHECK` compiles.
pub type Gated<T, const CHECK: bool> = <Checked<T, CHECK> as Deref>::Target;

/// Makes [`Gated`] depend on `CHECK`. Only its `Deref::Target` is used, never a value.
#[derive(Debug)]
pub struct Checked<T, const CHECK: bool>(T);

impl<T> Deref for Checked<T, true> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Compiles only for a record.
pub const fn is_record<T: Record>() -> bool {
    true
}

/// Compiles only for a type that can be cloned for each subtask.
pub const fn is_parameter<T: Parameter>() -> bool {
    true
}
