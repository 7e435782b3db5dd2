//! Types that turn erroneous along with a constant, so that one mistake gives one error.
//!
//! A bound that a user's type lacks would be reported at every impl and every call that needs it.
//! Expansions write `Gated<T, { is_record::<T>() }>` for `T` instead. If the constant does not
//! compile, that is reported once, and the compiler says nothing more about the erroneous type.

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

/// Compiles only for what every subtask can get a copy of.
pub const fn is_parameter<T: Parameter>() -> bool {
    true
}
