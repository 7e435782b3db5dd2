//! Whether a type has taken on all of a stored value.
//!
//! Inside a `flatten` or a tagged enum, serde drops unknown fields and rounds numbers, and no shape
//! shows it. So the value that was read is written again, and that must hold all that was stored.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use super::digest::unsigned_zero;
use crate::codec::{Decoder, Encoder, Error, Replay, Tree};
use crate::{Record, Result};

/// Reads the next value, and fails if anything of it is dropped or altered on the way into `T`.
pub(crate) fn read_whole<T: Record>(decoder: &mut Decoder<'_>) -> Result<T> {
    let (value, stored) = decoder.read_replayable::<T>()?;
    let written = encoded(&value)?;
    let masked = |text: &str, mask| encoded(&stored.read_masking::<T>(text, mask)?);
    match compare(stored, &written, &masked) {
        // A value that never writes the same twice, as one with a clock, cannot be compared.
        Err(loss) if encoded(&value)? == written => Err(loss),
        _ => Ok(value),
    }
}

fn encoded(value: &impl Record) -> Result<Vec<u8>, Error> {
    let mut encoder = Encoder::default();
    encoder.write(value).map(|()| encoder.into_bytes())
}

/// What the type writes after it has read the stored value with one text masked.
type Masked<'a> = &'a dyn Fn(&str, u8) -> Result<Vec<u8>, Error>;

fn compare(stored: Replay<'_>, written: &[u8], masked: Masked<'_>) -> Result<()> {
    let (old, new): (Tree<'_>, Tree<'_>) = (stored.read()?, Decoder::new(written).read()?);
    let comparison = Comparison { written, masked, aliases: RefCell::default() };
    comparison.kept(&old, &new).map_err(|Loss { mut path, verdict }| {
        path.reverse();
        match path.join(".") {
            path if path.is_empty() => format!("the value {verdict}").into(),
            path => format!("the field `{path}` {verdict}").into(),
        }
    })
}

struct Loss {
    /// Innermost first.
    path: Vec<String>,
    verdict: &'static str,
}

impl Loss {
    fn new(verdict: &'static str) -> Self {
        Self { path: Vec::new(), verdict }
    }

    fn within(mut self, key: &Tree<'_>) -> Self {
        if let Tree::Text(name) = key {
            self.path.push((*name).to_owned());
        }
        self
    }
}

struct Comparison<'a> {
    written: &'a [u8],
    masked: Masked<'a>,
    /// The answers of [`is_alias`](Self::is_alias), each of which takes reading the whole value.
    aliases: RefCell<BTreeMap<[String; 2], bool>>,
}

type Entry<'a> = (Tree<'a>, Tree<'a>);

impl Comparison<'_> {
    /// Fails unless `new` holds all that `old` does.
    fn kept<'t>(&self, old: &Tree<'t>, new: &Tree<'t>) -> Result<(), Loss> {
        let is_kept = match (old, new) {
            _ if old == new => true,
            (Tree::Some(old), Tree::Some(new)) => return self.kept(old, new),
            (_, Tree::Some(new)) => return self.kept(old, new),
            (Tree::Some(old), _) if !matches!(new, Tree::None | Tree::Unit) => {
                return self.kept(old, new);
            }
            (Tree::Map(old), Tree::Map(new)) => return self.entries(old, new),
            (Tree::List(old), Tree::List(new)) if old.len() == new.len() => {
                return self.elements(old, new);
            }
            (Tree::None | Tree::Unit, Tree::None | Tree::Unit) => true,
            (Tree::Text(old), Tree::Text(new)) => {
                let pair = [old, new].map(|&text| text.to_owned());
                is_shuffled(unsigned_zero(old), unsigned_zero(new))
                    || *self.aliases.borrow_mut().entry(pair).or_insert_with(|| self.is_alias(old))
            }
            _ => as_float(old).zip(as_float(new)).is_some_and(|(old, new)| {
                old.to_bits() == new.to_bits() || old.is_nan() && new.is_nan()
            }),
        };
        if is_kept { Ok(()) } else { Err(Loss::new("would be altered")) }
    }

    /// A list may be a hash set, which comes in another order each time.
    fn elements<'t>(&self, old: &[Tree<'t>], new: &[Tree<'t>]) -> Result<(), Loss> {
        let (own, mut others) = (sorted(old), sorted(new));
        if own == others {
            return Ok(());
        }
        let Err(loss) = old.iter().zip(new).try_for_each(|(old, new)| self.kept(old, new)) else {
            return Ok(());
        };
        let is_kept = |old| take_first(&mut others, |new| self.kept(old, new).is_ok());
        if own.into_iter().all(is_kept) { Ok(()) } else { Err(loss) }
    }

    fn entries<'t>(&self, old: &[Entry<'t>], new: &[Entry<'t>]) -> Result<(), Loss> {
        let [old, mut added] = [old, new].map(|entries| {
            entries.iter().map(|(key, value)| (key, value)).collect::<BTreeMap<_, _>>()
        });
        let mut moved = Vec::new();
        for (key, value) in old {
            match added.remove(key) {
                Some(new) => self.kept(value, new).map_err(|loss| loss.within(key))?,
                None => moved.push((key, value)),
            }
        }
        // A field with an alias comes back under another name. Those that hold something choose first.
        moved.sort_by_key(|(_, value)| is_blank(value));
        let mut added: VecDeque<_> = added.into_iter().collect();
        for (key, value) in moved {
            let is_field = matches!(key, Tree::Text(_));
            let is_heir = |&(new_key, new): &(&Tree<'t>, &Tree<'t>)| {
                (is_field || self.kept(key, new_key).is_ok()) && self.kept(value, new).is_ok()
            };
            let has_heir = is_field && take_first(&mut added, |(_, new)| *new == value)
                || take_first(&mut added, is_heir);
            // A blank field may be missing because of a new `skip_serializing_if`.
            if !(has_heir || is_field && is_blank(value)) {
                return Err(Loss::new("is gone").within(key));
            }
        }
        Ok(())
    }

    /// Whether `text` came back as another because it is the alias of a variant, rather than because
    /// it was converted or went to a `#[serde(other)]`. It shows in what becomes of unknown names.
    fn is_alias(&self, text: &str) -> bool {
        let sorted_bytes = |bytes: &[u8]| sorted(bytes).into_iter().copied().collect::<Vec<_>>();
        match [b'?', b'!'].map(|mask| (self.masked)(text, mask).map(|bytes| sorted_bytes(&bytes))) {
            [Ok(first), Ok(second)] => first == second && first != sorted_bytes(self.written),
            [unknown, _] => unknown.is_err_and(|error| error.is_unknown_variant()),
        }
    }
}

fn sorted<T: Ord>(items: &[T]) -> VecDeque<&T> {
    let mut items: Vec<_> = items.iter().collect();
    items.sort_unstable();
    items.into()
}

fn take_first<T>(items: &mut VecDeque<T>, fits: impl FnMut(&T) -> bool) -> bool {
    items.iter().position(fits).and_then(|place| items.remove(place)).is_some()
}

/// Whether both have the same bytes, as the texts of one hash table do.
fn is_shuffled(old: &str, new: &str) -> bool {
    old.len() == new.len() && sorted(old.as_bytes()) == sorted(new.as_bytes())
}

fn is_blank(tree: &Tree<'_>) -> bool {
    match tree {
        Tree::Unit | Tree::None | Tree::Bool(false) | Tree::Text("") | Tree::Bytes([]) => true,
        Tree::List(elements) => elements.is_empty(),
        Tree::Map(entries) => entries.is_empty(),
        number => as_float(number).is_some_and(|number| number.to_bits() == 0),
    }
}

/// The number, if an `f64` holds it exactly.
#[allow(clippy::cast_precision_loss, reason = "the digits are counted first")]
fn as_float(tree: &Tree<'_>) -> Option<f64> {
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
