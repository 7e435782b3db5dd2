//! Types that turn erroneous along with a constant, so that one mistake gives one error.
//!
//! A bound that a user's type lacks would be reported at every impl and every call that needs it.
//! Expansions write `Gated<T, { is_record::<T>() }>` for `T` instead. If the constant does not
//! compile, that is reported once, and the compiler says nothing more about the erroneous type.

use crate::{Parameter, Record};

/// `T`, if `CHECK` compiles.
pub type Gated<T, const CHECK: bool> = <Gate<CHECK> as Pass<T>>::Type;

/// Holds the constant.
#[derive(Debug)]
pub struct Gate<const CHECK: bool>;

/// Lets `T` through.
pub trait Pass<T> {
    /// `T`.
    type Type;
}

impl<T> Pass<T> for Gate<true> {
    type Type = T;
}

/// Compiles only for a record.
pub const fn is_record<T: Record>() -> bool {
    true
}

/// Compiles only for what every subtask can get a copy of.
pub const fn is_parameter<T: Parameter>() -> bool {
    true
}
