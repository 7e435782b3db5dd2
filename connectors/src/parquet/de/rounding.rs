//! Finds a number that a record has rounded behind serde's buffer.
//!
//! The buffer casts any number to a float that asks for one. Most columns know their field's type
//! and are converted before that. In an untagged enum, or where variants differ, the type depends on
//! the row, so the record itself is examined: it has rounded a number if it holds the float nearest to
//! that, and no longer does when the number is changed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::logical::misfit::{Misfit, Result};
use crate::logical::scalar::Scalar;
use crate::logical::tree::Tree;

/// A number that an `f32`, and perhaps an `f64`, does not hold.
#[derive(Clone, Copy)]
pub enum Number {
    Int(i128),
    Float(f64),
}

#[allow(clippy::cast_precision_loss, clippy::cast_possible_truncation, reason = "as serde casts")]
impl Number {
    fn of(scalar: &Scalar<'_>) -> Option<Self> {
        match *scalar {
            Scalar::Int(it) if it as f32 as i128 != it => Some(Self::Int(it)),
            Scalar::F64(it) if f64::from(it as f32).total_cmp(&it).is_ne() && !it.is_nan() => {
                Some(Self::Float(it))
            }
            _ => None,
        }
    }

    fn as_f32(self) -> f32 {
        match self {
            Self::Int(it) => it as f32,
            Self::Float(it) => it as f32,
        }
    }

    /// The floats that the buffer would round it to.
    fn roundings(self) -> impl Iterator<Item = Float> {
        let double = match self {
            Self::Int(it) if it as f64 as i128 != it => Some((Width::F64, (it as f64).to_bits())),
            _ => None,
        };
        std::iter::once((Width::F32, self.as_f32().to_bits().into())).chain(double)
    }

    /// A number that rounds to other floats than this one, and is so near that a type is likely to
    /// treat both alike.
    fn nudged(self) -> Self {
        let single = self.as_f32();
        let next = if single > 0.0 { single.next_down() } else { single.next_up() };
        match self {
            Self::Int(_) => Self::Int(next as i128),
            Self::Float(_) => Self::Float(next.into()),
        }
    }
}

/// The numbers that one deserialization puts into serde's buffer, and that a float may round.
#[derive(Default)]
pub struct Numbers {
    passed: RefCell<Vec<Number>>,
    /// What to do to some of the numbers, by their index in `passed`.
    changes: BTreeMap<usize, Change>,
}

#[derive(Clone, Copy)]
enum Change {
    Nudge,
    /// Fails as a plain field of that type would, so that the misfit has the column's path.
    Refuse(Width),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Width {
    F32,
    F64,
}

/// The width and the bits of a float.
type Float = (Width, u64);

impl Numbers {
    /// Notes `scalar` if it may round, and returns what the buffer is to get in its place.
    pub fn pass(&self, scalar: &Scalar<'_>) -> Result<Option<Number>> {
        let Some(number) = Number::of(scalar) else { return Ok(None) };
        let mut passed = self.passed.borrow_mut();
        let change = self.changes.get(&passed.len());
        passed.push(number);
        match change {
            None => Ok(None),
            Some(Change::Nudge) => Ok(Some(number.nudged())),
            Some(Change::Refuse(Width::F32)) => scalar.to_f32().and(Ok(None)),
            Some(Change::Refuse(Width::F64)) => scalar.to_f64().and(Ok(None)),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.passed.borrow().is_empty()
    }

    fn with(changes: impl IntoIterator<Item = (usize, Change)>) -> Self {
        Self { changes: changes.into_iter().collect(), ..Self::default() }
    }
}

/// Fails if `record` has rounded one of the `numbers` that it was made of. `again` makes it anew.
pub fn check(
    record: &Tree,
    numbers: Numbers,
    again: &dyn Fn(Numbers) -> Result<Tree>,
) -> Result<()> {
    let (held, numbers) = (&floats(record), numbers.passed.into_inner());
    let suspects: Vec<_> = (numbers.iter().enumerate())
        .flat_map(|(place, number)| number.roundings().map(move |float| (place, float)))
        .filter(|&(_, float)| count(held, float) > 0)
        .collect();
    // A float may as well have come from another column, which holds it exactly.
    let are_innocent = |suspects: &[(usize, Float)]| {
        let nudged = Numbers::with(suspects.iter().map(|&(place, _)| (place, Change::Nudge)));
        again(nudged)
            .map(|it| floats(&it))
            .is_ok_and(|now| suspects.iter().all(|it| count(&now, it.1) >= count(held, it.1)))
    };
    if suspects.is_empty() || are_innocent(&suspects) {
        return Ok(());
    }
    let lengths: Vec<_> = (1..suspects.len()).collect();
    let first = lengths.partition_point(|&length| are_innocent(&suspects[..length]));
    let (place, (width, _)) = suspects[first];
    let refused = again(Numbers::with([(place, Change::Refuse(width))]));
    Err(refused.err().unwrap_or_else(|| Misfit::new("which a float of the record would round")))
}

/// All floats in `record`, sorted.
fn floats(record: &Tree) -> Vec<Float> {
    fn gather(tree: &Tree, all: &mut Vec<Float>) {
        match *tree {
            Tree::F32(bits) => all.push((Width::F32, bits.into())),
            Tree::F64(bits) => all.push((Width::F64, bits)),
            _ => tree.for_each_part(|part| gather(part, all)),
        }
    }
    let mut all = Vec::new();
    gather(record, &mut all);
    all.sort_unstable();
    all
}

fn count(sorted: &[Float], float: Float) -> usize {
    sorted.partition_point(|&it| it <= float) - sorted.partition_point(|&it| it < float)
}
