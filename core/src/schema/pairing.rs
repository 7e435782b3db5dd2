//! Lines up the stored elements of a hash table with the elements that a changed type has read.
//!
//! The order is a heuristic that saves `loss` from comparing every pair. It stays right when fields
//! are reordered, renamed or added with a default, and when numbers widen.

use std::collections::HashSet;

use super::digest::hash;
use crate::codec::Tree;

/// Sorts both so that an item and its counterpart are likely to get the same position.
pub(super) fn sort_alike<'a, 't: 'a, T>(
    old: &mut [T],
    new: &mut [T],
    tree: impl Fn(&T) -> &'a Tree<'t>,
) {
    let [in_old, in_new] = [&*old, &*new].map(|items| {
        let mut leaves = HashSet::new();
        for item in items {
            collect_leaves(tree(item), &mut leaves);
        }
        leaves
    });
    let shared = &in_old & &in_new;
    for items in [old, new] {
        items.sort_by_cached_key(|item| {
            let mut weight = Weight::default();
            weight.add(tree(item), Some(0), &shared);
            weight
        });
    }
}

/// The sort key of an element: sums of the hashes of its leaves. The sums never wrap, so adding the
/// same default to every element keeps their order.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Weight {
    /// The sum for leaves under field names that both sides have, each hashed with its path.
    by_path: u128,
    /// The sum for leaves in renamed or new fields, hashed without a path.
    by_value: u128,
}

impl Weight {
    /// Adds the leaves of `tree` that are `shared` by both sides. `path` is the hash of the field
    /// names that lead to `tree`, or `None` if only one side has one of them.
    fn add(&mut self, tree: &Tree<'_>, path: Option<u64>, shared: &HashSet<u64>) {
        let if_shared = |tree| Some(leaf_hash(tree)).filter(|leaf| shared.contains(leaf));
        match tree {
            Tree::Some(inner) => self.add(inner, path, shared),
            Tree::List(elements) => elements.iter().for_each(|it| self.add(it, path, shared)),
            Tree::Map(entries) => {
                for (key, value) in entries {
                    self.add(value, path.zip(if_shared(key)).map(hash), shared);
                }
            }
            leaf => match (if_shared(leaf).filter(|_| !is_blank(leaf)), path) {
                (Some(leaf), Some(path)) => self.by_path += u128::from(hash((path, leaf))),
                (Some(leaf), None) => self.by_value += u128::from(leaf),
                (None, _) => {}
            },
        }
    }
}

/// Adds the hash of each leaf of `tree`, and of each key as a whole.
fn collect_leaves(tree: &Tree<'_>, leaves: &mut HashSet<u64>) {
    match tree {
        Tree::Some(inner) => collect_leaves(inner, leaves),
        Tree::List(elements) => elements.iter().for_each(|it| collect_leaves(it, leaves)),
        Tree::Map(entries) => {
            for (key, value) in entries {
                leaves.insert(leaf_hash(key));
                collect_leaves(value, leaves);
            }
        }
        leaf => _ = leaves.insert(leaf_hash(leaf)),
    }
}

/// The hash of a leaf. Equal numbers hash alike whatever their type, so widening changes nothing.
fn leaf_hash(leaf: &Tree<'_>) -> u64 {
    as_float(leaf).map_or_else(|| hash(leaf), |number| hash(number.to_bits()))
}

/// Whether `tree` is zero, false or empty, as the default of its type usually is.
pub(super) fn is_blank(tree: &Tree<'_>) -> bool {
    match tree {
        Tree::Unit | Tree::None | Tree::Bool(false) | Tree::Text("") | Tree::Bytes([]) => true,
        Tree::List(elements) => elements.is_empty(),
        Tree::Map(entries) => entries.is_empty(),
        number => as_float(number).is_some_and(|number| number.to_bits() == 0),
    }
}

/// The number, if an `f64` holds it exactly.
#[allow(clippy::cast_precision_loss, reason = "the digits are counted first")]
pub(super) fn as_float(tree: &Tree<'_>) -> Option<f64> {
    let exact = |size: u128| {
        let digits = u128::BITS.saturating_sub(size.leading_zeros() + size.trailing_zeros());
        (digits <= f64::MANTISSA_DIGITS).then_some(size as f64)
    };
    match *tree {
        Tree::Unsigned(number) => exact(number),
        Tree::Negative(number) => exact(number.unsigned_abs()).map(|size| -size),
        Tree::F32(bits) => Some(f32::from_bits(bits).into()),
        Tree::F64(bits) => Some(f64::from_bits(bits)),
        _ => None,
    }
}
