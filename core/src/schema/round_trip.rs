//! Checks that one encoded value decodes to what was encoded.

use std::any::type_name;
use std::collections::HashSet;
use std::fmt::Display;

use serde::Serialize;

use super::digest::{Outline, digest, unordered_digest};
use super::type_names::short;
use crate::Record;
use crate::codec::Encoder;

/// How often a value is decoded again to see whether its order varies. The chance that a hash table
/// of two elements keeps its order in all those reads is one in 2^64.
const MAX_READS: usize = 64;

/// A type whose `Deserialize` does not read back what its `Serialize` writes.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "in `{}`, {cause}\n\
     help: let the type read what it writes, as with `alias` in place of `rename(deserialize = ..)`, \
     or `.map(..)` it to another type first",
    short(.type_name)
)]
pub(crate) struct Asymmetry {
    type_name: &'static str,
    cause: String,
}

impl Asymmetry {
    pub(super) fn of<T>(cause: impl Display) -> Self {
        Self { type_name: type_name::<T>(), cause: cause.to_string() }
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
    // A value that serializes differently each time, such as one that reads a clock, cannot be
    // compared, and passes.
    let is_alike = digest(&read).ok() == written
        || digest(value).ok() != written
        || differs_by_hash_order(value, &read, || encoder.decoder(start).read().ok());
    if is_alike && is_same(&read) {
        return Ok(());
    }
    let outlines = Outline::of(value).ok().zip(Outline::of(&read).ok());
    Err(Asymmetry::of::<T>(difference(outlines.as_ref())))
}

/// Whether `read` differs from `value` only in order, and only in parts whose order varies each
/// time they are decoded. Such parts are hash tables, even if they serialize as a `Vec`.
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
    outlines.take(MAX_READS).any(|next| {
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
