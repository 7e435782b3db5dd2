//! Encodes values, and makes sure that a restore will be able to decode them unchanged.
//!
//! Most types are [plain](Traced::is_plain): tracing has shown that they round-trip, and no custom
//! code of theirs depends on a value. A value of such a type is decoded again only if the encoder
//! calls it unusual: it skips a field, or is the first to use some name. For any other type, every
//! value is.

use std::marker::PhantomData;
use std::mem::discriminant;

use derive_where::derive_where;
use serde::Serialize;

use super::round_trip::check;
use super::{Shape, Traced};
use crate::codec::Encoder;
use crate::{Key, Record, Result};

/// Encodes values that will be decoded as a `T`, and checks those that might not round-trip.
#[derive_where(Clone, Copy)]
pub(crate) struct ReadBack<T> {
    is_plain: bool,
    /// Whether `T` may be an untagged enum. Two of its variants can serialize alike, so the decoded
    /// variant is compared too.
    takes_any: bool,
    values: PhantomData<fn(T)>,
}

impl<T: Record> ReadBack<T> {
    pub(crate) fn new() -> Self {
        let Traced { is_plain, ref shape, .. } = *Traced::of::<T>();
        Self { is_plain, takes_any: *shape == Shape::Any, values: PhantomData }
    }

    /// Whether the type is [plain](Traced::is_plain).
    pub(crate) fn is_plain(self) -> bool {
        self.is_plain
    }

    /// Appends `value`, or fails with an [`Asymmetry`](super::Asymmetry).
    #[inline]
    pub(crate) fn write(self, encoder: &mut Encoder, value: &T) -> Result<()> {
        self.write_as(encoder, value, |read| {
            !self.takes_any || discriminant(read) == discriminant(value)
        })
    }

    /// Like [`write`](Self::write), but the decoded key must also equal `key`.
    #[inline]
    pub(crate) fn write_key(self, encoder: &mut Encoder, key: &T) -> Result<()>
    where
        T: Key,
    {
        self.write_as(encoder, key, |read| read == key)
    }

    /// Like [`write`](Self::write), for a borrowed form of `T`, such as a tuple of references.
    #[inline]
    pub(crate) fn write_borrowed(
        self,
        encoder: &mut Encoder,
        value: &impl Serialize,
    ) -> Result<()> {
        self.write_as(encoder, value, |_| true)
    }

    #[inline]
    fn write_as(
        self,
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
