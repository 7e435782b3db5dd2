//! Makes sure that a value which is written comes back as it is.
//!
//! Most types are [plain](Traced::is_plain): their made-up values have come back, and no code of
//! theirs looks at what a value holds. Of those, only a value that is unusual to the encoder is
//! read back. Of any other type, every value is.

use std::any::type_name;
use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::mem::discriminant;

use serde::Serialize;

use super::digest::{Outline, digest, unordered_digest};
use super::type_names::short;
use super::{Shape, Traced};
use crate::codec::Encoder;
use crate::{Key, Record, Result};

/// How often a value is read again to see whether its order varies. A hash table of two elements
/// keeps its order that often once in 2^64 times.
const MOST_READS: usize = 64;

/// A type that does not read back what it writes.
#[derive(Debug, Clone)]
pub(crate) struct Asymmetry {
    type_name: &'static str,
    cause: String,
}

impl Asymmetry {
    pub(super) fn of<T>(cause: impl fmt::Display) -> Self {
        Self { type_name: type_name::<T>(), cause: cause.to_string() }
    }
}

impl fmt::Display for Asymmetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "in `{}`, {}\n\
             help: let the type read what it writes, as with `alias` in place of `rename(deserialize = ..)`, \
             or `.map(..)` it to another type first",
            short(self.type_name),
            self.cause
        )
    }
}

impl std::error::Error for Asymmetry {}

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

    /// Appends `value`, or fails with an [`Asymmetry`].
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

/// Reads a `T` from `start`, where `value` has just been written, and compares the two.
#[inline(never)]
pub(super) fn check<T: Record>(
    encoder: &Encoder,
    start: usize,
    value: &impl Serialize,
    is_same: impl FnOnce(&T) -> bool,
) -> Result<(), Asymmetry> {
    let mut decoder = encoder.decoder(start);
    let read: T = decoder.read().map_err(Asymmetry::of::<T>)?;
    if !decoder.is_at_end() {
        return Err(Asymmetry::of::<T>("less is read than was written"));
    }
    let written = digest(value).ok();
    // A value that never writes the same twice, as one with a clock, cannot be compared.
    let is_alike = digest(&read).ok() == written
        || digest(value).ok() != written
        || differs_by_hash_order(value, &read, || encoder.decoder(start).read().ok());
    if is_alike && is_same(&read) {
        return Ok(());
    }
    let outlines = Outline::of(value).ok().zip(Outline::of(&read).ok());
    Err(Asymmetry::of::<T>(difference(outlines.as_ref())))
}

/// Whether `read` differs from `value` only in order, and only in parts whose order varies from one
/// read to the next. Those are hash tables, even if they are written as a `Vec`.
fn differs_by_hash_order<T: Record>(
    value: &impl Serialize,
    read: &T,
    read_again: impl Fn() -> Option<T>,
) -> bool {
    if unordered_digest(value).ok() != unordered_digest(read).ok() {
        return false;
    }
    let (Ok(written), Ok(first)) = (Outline::of(value), Outline::of(read)) else { return false };
    let mut unexplained: HashSet<_> = written.not_in(&first).collect();
    let outlines = std::iter::from_fn(|| Outline::of(&read_again()?).ok());
    outlines.take(MOST_READS).any(|next| {
        for varying in next.not_in(&first) {
            unexplained.remove(varying);
        }
        unexplained.is_empty()
    })
}

#[cold]
fn difference(outlines: Option<&(Outline, Outline)>) -> String {
    let path = outlines.and_then(|(written, read)| {
        written.not_in(read).chain(read.not_in(written)).find(|path| !path.is_empty())
    });
    match path {
        Some(path) => format!("the field `{path}` comes back changed"),
        None => "a value comes back changed, or as another variant".to_owned(),
    }
}
