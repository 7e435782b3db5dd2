//! Makes sure that a value which is written comes back as it is.
//!
//! Most types are [plain](Traced::is_plain): their made-up values have come back, and no code of
//! theirs looks at what a value holds. Of those, only a value that is unusual to the encoder is
//! read back. Of any other type, every value is.

use std::marker::PhantomData;
use std::mem::discriminant;

use serde::Serialize;

use super::round_trip::check;
use super::{Shape, Traced};
use crate::codec::Encoder;
use crate::{Key, Record, Result};

/// Writes values that are later read as a `T`.
pub(crate) struct ReadBack<T> {
    is_plain: bool,
    /// Whether it may be an untagged enum, whose variants can serialize alike.
    takes_any: bool,
    values: PhantomData<fn(T)>,
}

impl<T: Record> ReadBack<T> {
    pub(crate) fn new() -> Self {
        let Traced { is_plain, ref shape, .. } = *Traced::of::<T>();
        Self { is_plain, takes_any: *shape == Shape::Any, values: PhantomData }
    }

    /// Whether the type is [plain](Traced::is_plain).
    #[cfg(feature = "packing")]
    pub(crate) fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// Appends `value`, or fails with an [`Asymmetry`](super::Asymmetry).
    #[inline]
    pub(crate) fn write(&self, encoder: &mut Encoder, value: &T) -> Result<()> {
        self.write_as(encoder, value, |read| {
            !self.takes_any || discriminant(read) == discriminant(value)
        })
    }

    /// The same for a key, which also has to come back equal.
    #[inline]
    pub(crate) fn write_key(&self, encoder: &mut Encoder, key: &T) -> Result<()>
    where
        T: Key,
    {
        self.write_as(encoder, key, |read| read == key)
    }

    /// The same for a borrowed form of a `T`.
    #[inline]
    pub(crate) fn write_borrowed(
        &self,
        encoder: &mut Encoder,
        value: &impl Serialize,
    ) -> Result<()> {
        self.write_as(encoder, value, |_| true)
    }

    #[inline]
    fn write_as(
        &self,
        encoder: &mut Encoder,
        value: &impl Serialize,
        is_same: impl FnOnce(&T) -> bool,
    ) -> Result<()> {
        let start = encoder.size();
        encoder.write(value)?;
        if encoder.take_unusual() || !self.is_plain {
            check(encoder, start, value, is_same)?;
        }
        Ok(())
    }
}
