//! Detects data that is dropped or altered when a stored value is restored into a changed type.
//!
//! Inside a `flatten` or a tagged enum, serde silently drops unknown fields and rounds numbers, and
//! no shape shows that. So the restored value is encoded again, and must contain all that was
//! stored.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::digest::unsigned_zero;
use super::evolution::GONE;
use super::pairing::{as_float, is_blank, sort_alike};
use crate::codec::{Decoder, Encoder, Error, RawValue, Tree};
use crate::{Record, Result, Timestamp};

/// How many enum tags [`Comparison::is_read`] tells apart within one value, which bounds its cost.
const MAX_TAGS: usize = 16;

/// Reads the next value, and fails if anything of it is dropped or altered on the way into `T`.
pub(crate) fn read_whole<T: Record>(decoder: &mut Decoder<'_>) -> Result<T> {
    let (value, stored) = decoder.read_with_raw::<T>()?;
    let written = encoded(&value)?;
    let masked = |text: &str, mask| encoded(&stored.read_masking::<T>(text, mask)?);
    let edited = |tree: &Tree<'_>| encoded(&Decoder::new(&encoded(tree)?).read::<T>()?);
    match compare(stored, &written, &masked, &edited) {
        // A value that serializes differently each time, such as one that reads a clock, cannot be
        // compared, so its loss is no error.
        Err(loss) if encoded(&value)? == written => Err(loss),
        _ => Ok(value),
    }
}

fn encoded(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut encoder = Encoder::default();
    encoder.write(value).map(|()| encoder.into_bytes())
}

/// Decodes the stored value with one text overwritten by a letter, and returns its new encoding.
type Masked<'a> = &'a dyn Fn(&str, u8) -> Result<Vec<u8>, Error>;

/// Decodes an edited copy of the stored value, and returns its new encoding.
type Edited<'a> = &'a dyn Fn(&Tree<'_>) -> Result<Vec<u8>, Error>;

fn compare(
    stored: RawValue<'_>,
    written: &[u8],
    masked: Masked<'_>,
    edited: Edited<'_>,
) -> Result<()> {
    let (old, new): (Tree<'_>, Tree<'_>) = (stored.read()?, Decoder::new(written).read()?);
    let (aliases, fields) = Default::default();
    let comparison = Comparison { stored: &old, written, masked, edited, aliases, fields };
    comparison.kept(&old, &new).map_err(|Loss { mut path, problem }| {
        path.reverse();
        match path.join(".") {
            path if path.is_empty() => format!("the value {problem}").into(),
            path => format!("the field `{path}` {problem}").into(),
        }
    })
}

struct Loss {
    /// The names of the fields that lead to the loss, innermost first.
    path: Vec<String>,
    problem: &'static str,
}

impl Loss {
    fn new(problem: &'static str) -> Self {
        Self { path: Vec::new(), problem }
    }

    fn within(mut self, key: &Tree<'_>) -> Self {
        if let Tree::Text(name) = key {
            self.path.push((*name).to_owned());
        }
        self
    }
}

/// Compares a stored value with what the new type has `written` after reading it.
struct Comparison<'a> {
    stored: &'a Tree<'a>,
    written: &'a [u8],
    masked: Masked<'a>,
    edited: Edited<'a>,
    /// Caches [`is_alias`](Self::is_alias), since each call decodes the whole value again.
    aliases: RefCell<BTreeMap<[String; 2], bool>>,
    /// Caches [`is_read`](Self::is_read), by the field names of the map and then by its enum tag.
    fields: RefCell<BTreeMap<Vec<String>, BTreeMap<String, bool>>>,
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
                is_shuffled(unsigned_zero(old).as_bytes(), unsigned_zero(new).as_bytes())
                    || *self.aliases.borrow_mut().entry(pair).or_insert_with(|| self.is_alias(old))
            }
            // The first release wrote a time beyond its calendar as a number.
            (&Tree::Unsigned(millis), Tree::Text(time)) => is_time(millis, time),
            (&Tree::Negative(millis), Tree::Text(time)) => is_time(millis, time),
            _ => as_float(old).zip(as_float(new)).is_some_and(|(old, new)| {
                old.to_bits() == new.to_bits() || old.is_nan() && new.is_nan()
            }),
        };
        if is_kept { Ok(()) } else { Err(Loss::new("would be altered")) }
    }

    /// Compares two lists in any order, since a list may be a hash set.
    fn elements<'t>(&self, old: &[Tree<'t>], new: &[Tree<'t>]) -> Result<(), Loss> {
        let (mut own, mut others) = (sorted(old), sorted(new));
        if own == others {
            return Ok(());
        }
        let Err(loss) = old.iter().zip(new).try_for_each(|(old, new)| self.kept(old, new)) else {
            return Ok(());
        };
        sort_alike(own.make_contiguous(), others.make_contiguous(), |&element| element);
        let is_kept = |old| take_first(&mut others, |new| self.kept(old, new).is_ok());
        if own.into_iter().all(is_kept) { Ok(()) } else { Err(loss) }
    }

    fn entries<'t>(&self, old: &[Entry<'t>], new: &[Entry<'t>]) -> Result<(), Loss> {
        let [stored, mut added] = [old, new].map(|entries| {
            entries.iter().map(|(key, value)| (key, value)).collect::<BTreeMap<_, _>>()
        });
        let mut moved = Vec::new();
        for (key, value) in stored {
            match added.remove(key) {
                Some(new) => self.kept(value, new).map_err(|loss| loss.within(key))?,
                None => moved.push((key, value)),
            }
        }
        if moved.is_empty() {
            return Ok(());
        }
        let mut added: VecDeque<_> = added.into_iter().collect();
        sort_alike(&mut moved, added.make_contiguous(), |&(key, _)| key);
        // A field that is read through an alias comes back under another name, and is matched by
        // its value. Blank values fit many fields, so they are matched last.
        moved.sort_by_key(|(key, value)| matches!(key, Tree::Text(_)) && is_blank(value));
        for (key, value) in moved {
            let is_kept = match key {
                Tree::Text(name) if self.is_read(name, old, new) => {
                    take_first(&mut added, |(_, new)| *new == value)
                        || take_first(&mut added, |(_, new)| self.kept(value, new).is_ok())
                        // A blank field may be left out by a new `skip_serializing_if`.
                        || is_blank(value)
                }
                Tree::Text(name) => {
                    take_first(&mut added, |(new_key, new)| {
                        as_text(new_key) == Some(unsigned_zero(name))
                            && self.kept(value, new).is_ok()
                    }) || matches!(value, Tree::None | Tree::Unit)
                }
                _ => take_first(&mut added, |(new_key, new)| {
                    self.kept(key, new_key).is_ok() && self.kept(value, new).is_ok()
                }),
            };
            if !is_kept {
                return Err(Loss::new(GONE).within(key));
            }
        }
        Ok(())
    }

    /// Whether the type reads the entry `name` of `old`, although `new` has none of that name.
    ///
    /// Finding out decodes the whole value again, so the answer is reused for all maps with the
    /// same field names and the same first text, which is the tag of a tagged enum. If that text
    /// has more than [`MAX_TAGS`] values, it is taken for data.
    fn is_read<'t>(&self, name: &'t str, old: &[Entry<'t>], new: &[Entry<'t>]) -> bool {
        let keys = old.iter().chain(new).filter_map(|(key, _)| as_text(key));
        let names = keys.chain([name]).map(str::to_owned).collect();
        let tag = old.first().and_then(|(_, value)| as_text(value)).unwrap_or_default();
        let mut fields = self.fields.borrow_mut();
        let by_tag = fields.entry(names).or_default();
        if by_tag.len() == MAX_TAGS && !by_tag.contains_key(tag) {
            return by_tag.values().all(|&is_read| is_read);
        }
        *by_tag.entry(tag.to_owned()).or_insert_with(|| self.prove_read(name, old))
    }

    /// Tests whether the type reads the entry `name`, by duplicating it: a struct refuses a
    /// duplicate field only if it reads that field. If `map` is a real map, `name` has to be the
    /// alias of a variant.
    fn prove_read<'t>(&self, name: &'t str, map: &[Entry<'t>]) -> bool {
        let (entry, others): (Vec<_>, Vec<_>) =
            map.iter().cloned().partition(|(key, _)| *key == Tree::Text(name));
        let read_with = |entries: &[Entry<'t>]| (self.edited)(&replaced(self.stored, map, entries));
        let read_as = |mask| {
            let masked = entry.iter().map(|(_, value)| (Tree::Text(mask), value.clone()));
            read_with(&others.iter().cloned().chain(masked).collect::<Vec<_>>())
        };
        // An untagged enum does not fail on the duplicate, but picks another variant and so writes
        // other bytes.
        !read_with(&[map, &entry].concat()).is_ok_and(|bytes| is_shuffled(&bytes, self.written))
            || self.shows_alias(["?", "!"].map(read_as))
    }

    /// Whether `text` came back as another text because it is the alias of a variant, which loses
    /// nothing, rather than because it was converted or fell to `#[serde(other)]`. To tell, the
    /// value is decoded with unknown names in its place.
    fn is_alias(&self, text: &str) -> bool {
        self.shows_alias([b'?', b'!'].map(|mask| (self.masked)(text, mask)))
    }

    /// Judges the results of decoding with two unknown names. The original was an alias if they are
    /// refused as unknown variants, or both fall to one variant that differs from the original's.
    fn shows_alias(&self, masked: [Result<Vec<u8>, Error>; 2]) -> bool {
        match masked {
            [Ok(first), Ok(second)] => {
                is_shuffled(&first, &second) && !is_shuffled(&first, self.written)
            }
            [unknown, _] => unknown.is_err_and(|error| error.is_unknown_variant()),
        }
    }
}

/// A copy of `tree` in which `map`, found by its address, has these `entries` instead.
fn replaced<'t>(tree: &Tree<'t>, map: &[Entry<'t>], entries: &[Entry<'t>]) -> Tree<'t> {
    let copy = |part| replaced(part, map, entries);
    match tree {
        Tree::Map(own) if std::ptr::eq(own.as_slice(), map) => Tree::Map(entries.to_vec()),
        Tree::Map(own) => Tree::Map(own.iter().map(|(key, it)| (copy(key), copy(it))).collect()),
        Tree::List(elements) => Tree::List(elements.iter().map(copy).collect()),
        Tree::Some(inner) => Tree::Some(copy(inner).into()),
        leaf => leaf.clone(),
    }
}

/// Whether `text` is how a [`Timestamp`] of that many milliseconds is written.
fn is_time(millis: impl TryInto<i64>, text: &str) -> bool {
    millis.try_into().is_ok_and(|millis| Timestamp::from_millis(millis).to_string() == text)
}

fn as_text<'t>(tree: &Tree<'t>) -> Option<&'t str> {
    if let Tree::Text(text) = tree { Some(text) } else { None }
}

fn sorted<T: Ord>(items: &[T]) -> VecDeque<&T> {
    let mut items: Vec<_> = items.iter().collect();
    items.sort_unstable();
    items.into()
}

fn take_first<T>(items: &mut VecDeque<T>, fits: impl FnMut(&T) -> bool) -> bool {
    items.iter().position(fits).and_then(|index| items.remove(index)).is_some()
}

/// Whether both have the same bytes in some order, as two encodings of one hash table do.
fn is_shuffled(old: &[u8], new: &[u8]) -> bool {
    old.len() == new.len() && sorted(old) == sorted(new)
}
