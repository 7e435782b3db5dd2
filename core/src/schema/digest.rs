//! A hash of everything that serde shows of a value, for comparing it with its decoded copy.
//!
//! Comparing the encoded bytes would not do. They leave out the names of types and the widths of
//! numbers, which tell the variants of an untagged enum apart, and they depend on the order of hash
//! tables.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::LazyLock;

use hashbrown::DefaultHashBuilder;
use serde::ser::{self, Serialize};

use super::type_names::{is_ordered, is_serialized_with};
use crate::codec::{Encoder, Error, Tree};

static HASHER: LazyLock<DefaultHashBuilder> = LazyLock::new(DefaultHashBuilder::default);

/// The digest of `value`. Its seed is random, so it must not be stored.
#[inline]
pub(super) fn digest<T: ?Sized + Serialize>(value: &T) -> Result<u64, Error> {
    Digester { hasher: &HASHER, outline: None, type_name: "", is_order_sensitive: true }.part(value)
}

/// A digest that ignores the order of the elements of all lists, and of the bytes of all texts.
pub(super) fn unordered_digest<T: ?Sized + Serialize>(value: &T) -> Result<u64, Error> {
    Digester { hasher: &HASHER, outline: None, type_name: "", is_order_sensitive: false }
        .part(value)
}

/// A hash without a random seed, so that what depends on it is the same in every run.
pub(super) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// `text` without the sign of a negative zero such as `-0.00`. A decimal writes that sign but drops
/// it when it is read, which must not count as a change.
pub fn unsigned_zero(text: &str) -> &str {
    let is_zero =
        |digits: &&str| digits.starts_with('0') && digits.bytes().all(|it| b"0.".contains(&it));
    text.strip_prefix('-').filter(is_zero).unwrap_or(text)
}

/// The digests of a value's parts, by path, from which an error can name the field that differs.
#[derive(Default)]
pub(super) struct Outline {
    /// The path and the digest of each named part, innermost first, and last of the whole value.
    parts: Vec<(String, u64)>,
    /// Each field and variant that the value wrote, as (name of the struct or enum, own name).
    pub members: HashSet<(&'static str, &'static str)>,
    /// Whether some field has a `serialize_with`, other than one that just writes bytes.
    pub has_serialize_with: bool,
    path: Vec<String>,
    /// The last text that was serialized. If it was the key of a map, it names the value after it.
    text: String,
}

impl Outline {
    pub fn of<T: ?Sized + Serialize>(value: &T) -> Result<Self, Error> {
        let outline = RefCell::default();
        let digester = Digester {
            hasher: &HASHER,
            outline: Some(&outline),
            type_name: "",
            is_order_sensitive: true,
        };
        digester.named(|_| String::new(), value)?;
        Ok(outline.into_inner())
    }

    /// The paths of the parts that are missing or different in `other`, innermost first.
    pub fn not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let others: HashSet<_> = other.parts.iter().collect();
        self.parts.iter().filter(move |part| !others.contains(part)).map(|(path, _)| path.as_str())
    }
}

/// Whether `value` writes bytes, or an `Option` of them.
fn is_bytes<T: ?Sized + Serialize>(value: &T) -> bool {
    let mut encoder = Encoder::default();
    let tree = encoder.write(value).and_then(|()| encoder.decoder(0).read::<Option<Tree<'_>>>());
    matches!(tree, Ok(None | Some(Tree::Bytes(_))))
}

/// A serializer whose output is the digest. It also fills an [`Outline`], if it is given one.
#[derive(Clone, Copy)]
struct Digester<'a> {
    hasher: &'a DefaultHashBuilder,
    outline: Option<&'a RefCell<Outline>>,
    /// The Rust type of the part that is being serialized.
    type_name: &'static str,
    is_order_sensitive: bool,
}

impl<'a> Digester<'a> {
    #[inline]
    fn hash(self, content: impl Hash) -> u64 {
        self.hasher.hash_one(content)
    }

    #[inline]
    fn note(self, note: impl FnOnce(&mut Outline)) {
        if let Some(outline) = self.outline {
            note(&mut outline.borrow_mut());
        }
    }

    #[inline]
    fn part<T: ?Sized + Serialize>(self, value: &T) -> Result<u64, Error> {
        self.note(|outline| {
            outline.has_serialize_with |= is_serialized_with(type_name::<T>()) && !is_bytes(value);
        });
        value.serialize(Self { type_name: type_name::<T>(), ..self })
    }

    #[inline]
    fn named<T: ?Sized + Serialize>(
        self,
        name: impl FnOnce(&mut Outline) -> String,
        value: &T,
    ) -> Result<u64, Error> {
        self.note(|outline| {
            let name = name(outline);
            outline.path.push(name);
        });
        let digest = self.part(value)?;
        self.note(|outline| {
            let names: Vec<_> =
                outline.path.iter().filter(|name| !name.is_empty()).cloned().collect();
            outline.parts.push((names.join("."), digest));
            outline.path.pop();
        });
        Ok(digest)
    }

    /// Starts the struct or tuple `owner`, or its `variant`.
    #[inline]
    fn open(self, owner: &'static str, variant: &'static str) -> Compound<'a> {
        self.note(|outline| {
            outline.members.extend((!variant.is_empty()).then_some((owner, variant)));
        });
        Compound {
            digester: self,
            owner,
            is_ordered: true,
            key: 0,
            digest: self.hash((owner, variant)),
        }
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $bits:expr;)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result<u64, Error> {
            Ok(self.hash((stringify!($type), $bits)))
        }
    )*};
}

macro_rules! openings {
    ($($method:ident($($argument:tt: $type:ty),*) => $owner:expr, $variant:expr;)*) => {$(
        #[inline]
        fn $method(self, $($argument: $type),*) -> Result<Compound<'a>, Error> {
            Ok(self.open($owner, $variant))
        }
    )*};
}

type Name = &'static str;

impl<'a> ser::Serializer for Digester<'a> {
    type Ok = u64;
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    scalars! {
        serialize_bool(value: bool) => value;
        serialize_u8(value: u8) => value;
        serialize_u16(value: u16) => value;
        serialize_u32(value: u32) => value;
        serialize_u64(value: u64) => value;
        serialize_u128(value: u128) => value;
        serialize_i8(value: i8) => value;
        serialize_i16(value: i16) => value;
        serialize_i32(value: i32) => value;
        serialize_i64(value: i64) => value;
        serialize_i128(value: i128) => value;
        serialize_f32(value: f32) => value.to_bits();
        serialize_f64(value: f64) => value.to_bits();
        serialize_char(value: char) => value;
        serialize_bytes(value: &[u8]) => value;
        serialize_unit_struct(name: Name) => name;
    }

    openings! {
        serialize_tuple(_: usize) => "tuple", "";
        serialize_tuple_struct(owner: Name, _: usize) => owner, "";
        serialize_tuple_variant(owner: Name, _: u32, variant: Name, _: usize) => owner, variant;
        serialize_struct(owner: Name, _: usize) => owner, "";
        serialize_struct_variant(owner: Name, _: u32, variant: Name, _: usize) => owner, variant;
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<u64, Error> {
        self.note(|outline| text.clone_into(&mut outline.text));
        if self.is_order_sensitive && is_ordered(self.type_name) {
            return Ok(self.hash(text));
        }
        // Text that is not a `String`'s may be a hash table written out, so its order is ignored.
        Ok(unsigned_zero(text).bytes().fold(0, |sum, byte| sum.wrapping_add(self.hash(byte))))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a>, Error> {
        let is_ordered = self.is_order_sensitive && is_ordered(self.type_name);
        Ok(Compound { is_ordered, ..self.open("list", "") })
    }

    /// Overridden to see the type of the collection: a `serialize_with` hides it from
    /// [`part`](Self::part), but a `Vec` passes itself to this method.
    #[inline]
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, elements: I) -> Result<u64, Error> {
        let own = type_name::<I>();
        let type_name = if is_ordered(own) { own } else { self.type_name };
        let mut list = Self { type_name, ..self }.serialize_seq(None)?;
        elements
            .into_iter()
            .try_for_each(|it| ser::SerializeSeq::serialize_element(&mut list, &it))?;
        Ok(list.digest)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'a>, Error> {
        Ok(Compound { is_ordered: false, ..self.open("map", "") })
    }

    #[inline]
    fn serialize_unit(self) -> Result<u64, Error> {
        Ok(self.hash("()"))
    }

    #[inline]
    fn serialize_none(self) -> Result<u64, Error> {
        Ok(self.hash("None"))
    }

    #[inline]
    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<u64, Error> {
        Ok(self.hash(("Some", self.part(value)?)))
    }

    #[inline]
    fn serialize_unit_variant(self, owner: Name, _: u32, variant: Name) -> Result<u64, Error> {
        Ok(self.open(owner, variant).digest)
    }

    #[inline]
    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        owner: Name,
        value: &T,
    ) -> Result<u64, Error> {
        Ok(self.hash((owner, self.part(value)?)))
    }

    #[inline]
    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        owner: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<u64, Error> {
        Ok(self.hash((self.open(owner, variant).digest, self.part(value)?)))
    }
}

/// The running digest of a list, a map, a tuple or a struct.
struct Compound<'a> {
    digester: Digester<'a>,
    owner: Name,
    is_ordered: bool,
    /// The digest of the key whose value comes next.
    key: u64,
    digest: u64,
}

impl Compound<'_> {
    #[inline]
    fn add(&mut self, part: impl Hash) {
        self.digest = if self.is_ordered {
            self.digester.hash((self.digest, part))
        } else {
            self.digest.wrapping_add(self.digester.hash(part))
        };
    }
}

macro_rules! unnamed_parts {
    ($($trait:ident::$method:ident)*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = u64;
            type Error = Error;

            #[inline]
            fn $method<T: ?Sized + Serialize>(&mut self, part: &T) -> Result<(), Error> {
                self.digester.part(part).map(|part| self.add(part))
            }

            #[inline]
            fn end(self) -> Result<u64, Error> {
                Ok(self.digest)
            }
        }
    )*};
}

unnamed_parts! {
    SerializeSeq::serialize_element
    SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field
    SerializeTupleVariant::serialize_field
}

macro_rules! named_parts {
    ($($trait:ident)*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = u64;
            type Error = Error;

            #[inline]
            fn serialize_field<T: ?Sized + Serialize>(&mut self, name: Name, part: &T) -> Result<(), Error> {
                self.skip_field(name)?;
                self.digester.named(|_| name.to_owned(), part).map(|part| self.add((name, part)))
            }

            #[inline]
            fn skip_field(&mut self, name: Name) -> Result<(), Error> {
                self.digester.note(|outline| outline.members.extend([(self.owner, name)]));
                Ok(())
            }

            #[inline]
            fn end(self) -> Result<u64, Error> {
                Ok(self.digest)
            }
        }
    )*};
}

named_parts!(SerializeStruct SerializeStructVariant);

impl ser::SerializeMap for Compound<'_> {
    type Ok = u64;
    type Error = Error;

    #[inline]
    fn serialize_key<T: ?Sized + Serialize>(&mut self, key: &T) -> Result<(), Error> {
        self.digester.note(|outline| outline.text.clear());
        self.digester.part(key).map(|key| self.key = key)
    }

    #[inline]
    fn serialize_value<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), Error> {
        let value = self.digester.named(|outline| std::mem::take(&mut outline.text), value)?;
        self.add((self.key, value));
        Ok(())
    }

    #[inline]
    fn end(self) -> Result<u64, Error> {
        Ok(self.digest)
    }
}
