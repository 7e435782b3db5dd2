//! Finds what serde does not show of a type, and what a trip through bytes would therefore lose.
//!
//! A checkpoint cannot help that loss. Going to disk in the middle of a run must not cause it, so such values stay
//! in memory.

use std::alloc::Layout;
use std::any::type_name;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Traced;
use super::type_names::short;
use crate::Key;
use crate::codec::{Decoder, Encoder};

/// So many bytes of a key are varied.
const VARIED_BYTES: usize = 256;

/// Why values of a type cannot go to disk and come back as they were.
#[derive(Debug, Clone, Copy, derive_more::Display)]
pub(crate) enum Unseen {
    #[display(
        "`{}` has a field that serde skips\nhelp: serialize that field, or remove it",
        short(_0)
    )]
    SkippedField(&'static str),
    #[display(
        "keys of `{}` can be equal and serialize differently\n\
         help: use `key_with` to give equal keys one form",
        short(_0)
    )]
    Spellings(&'static str),
}

/// The memory of a derived struct or variant, and how much of that its `Deserialize` has asked for.
#[derive(Clone, Copy)]
pub(super) struct Filled {
    pub owner: &'static str,
    pub layout: Layout,
    pub is_variant: bool,
    pub bytes: usize,
}

impl Filled {
    pub fn of<T>(bytes: usize, is_variant: bool) -> Self {
        Self { owner: type_name::<T>(), layout: Layout::new::<T>(), is_variant, bytes }
    }
}

/// The fullest sample of each derived type within a traced one.
#[derive(Default)]
pub(super) struct Fillings {
    by_owner: BTreeMap<&'static str, Filled>,
    /// Whether some sample could not be made, so that the largest variant of an enum may be missing.
    pub is_incomplete: bool,
}

impl Fillings {
    pub fn add(&mut self, filled: Filled) {
        let known = self.by_owner.entry(filled.owner).or_insert(filled);
        known.bytes = known.bytes.max(filled.bytes);
    }

    /// Serde says nothing of a skipped field, so that is told by the room which no other field, no tag and no
    /// padding accounts for.
    pub fn skipped_field(&self) -> Option<Unseen> {
        let mut judged = self.by_owner.values().filter(|it| !(it.is_variant && self.is_incomplete));
        let has_room = |it: &&Filled| {
            let tag = if it.is_variant { it.layout.align() } else { 0 };
            it.layout.size() > it.bytes.next_multiple_of(it.layout.align()) + tag
        };
        judged.find(has_room).map(|it| Unseen::SkippedField(it.owner))
    }
}

/// Whether some key that equals `key` has other bytes, as under an `Eq` that ignores case or a field.
///
/// It changes the case or the lowest bit of one byte at a time. `1.0` and `1.00`, and one instant in two zones,
/// differ by more than that, so those types are known by their names.
pub(crate) fn other_spelling<K: Key>(key: &K) -> Option<Unseen> {
    let encode = |key: &K| {
        let mut encoder = Encoder::default();
        encoder.canonically(|encoder| encoder.write(key)).ok().map(|()| encoder.into_bytes())
    };
    let (traced, bytes) = (Traced::of::<K>(), encode(key)?);
    let is_twin = |(at, bit): (usize, u8)| {
        let mut varied = bytes.clone();
        varied[at] ^= bit;
        let other = catch_unwind(AssertUnwindSafe(|| Decoder::new(&varied).read::<K>()));
        matches!(other, Ok(Ok(other)) if other == *key && encode(&other).as_ref() != Some(&bytes))
    };
    let mut changes = (0..bytes.len().min(VARIED_BYTES)).flat_map(|at| [(at, 0x01), (at, 0x20)]);
    let has_zones = traced.notes.parsers.values().any(|it| it == "DateTime<FixedOffset>");
    (traced.has_decimal || has_zones || changes.any(is_twin))
        .then_some(Unseen::Spellings(type_name::<K>()))
}
