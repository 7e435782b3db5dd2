//! A record as a tree of serde's values.

use std::borrow::Cow;
use std::fmt::{self, Display};

use chainfuse_core::Timestamp;
use chainfuse_core::schema::unsigned_zero;
use chainfuse_core::time::Request;
use serde::ser::{self, Serialize, Serializer};
use serde_json::Error;

pub type Field = (Cow<'static, str>, Tree);

/// Two values that differ in what they serialize have different trees. So integers keep their
/// width, and floats are their bits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tree {
    None,
    Some(Box<Tree>),
    Unit,
    Bool(bool),
    Signed(i128, u8),
    Unsigned(u128, u8),
    F32(u32),
    F64(u64),
    Text(String),
    Bytes(Vec<u8>),
    Timestamp(Timestamp),
    List(Vec<Tree>),
    Map(Vec<(Tree, Tree)>),
    Struct(Vec<Field>),
    UnitVariant(&'static str),
    Variant(&'static str, Box<Tree>),
}

impl Tree {
    /// The tree of a record. The entries of a map with names for keys, as `flatten` makes, are its fields.
    pub fn of(record: &impl Serialize) -> Result<Self, Error> {
        Ok(match record.serialize(Builder { is_human_readable: true })? {
            Self::Map(entries) => {
                let field = |(key, value)| match key {
                    Self::Text(name) => Ok((name.into(), value)),
                    Self::UnitVariant(name) => Ok((name.into(), value)),
                    key => Err(ser::Error::custom(format!("its key {key} cannot name a column"))),
                };
                Self::Struct(entries.into_iter().map(field).collect::<Result<_, Error>>()?)
            }
            other => other,
        })
    }

    pub fn fields(&self) -> &[Field] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields().iter().find(|field| field.0 == name).map(|field| &field.1)
    }

    /// All text within it, but for the names of fields.
    pub fn texts(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => vec![text],
            Self::Some(inner) | Self::Variant(_, inner) => inner.texts(),
            // The items of a long collection are alike, and would crowd out what follows.
            Self::List(items) => items.iter().take(8).flat_map(Self::texts).collect(),
            Self::Map(entries) => entries
                .iter()
                .take(8)
                .flat_map(|(key, value)| [key, value])
                .flat_map(Self::texts)
                .collect(),
            Self::Struct(fields) => fields.iter().flat_map(|field| field.1.texts()).collect(),
            _ => Vec::new(),
        }
    }

    /// Visits the values directly within it, and the keys of a map.
    pub fn for_each_part(&self, mut visit: impl FnMut(&Self)) {
        match self {
            Self::Some(inner) | Self::Variant(_, inner) => visit(inner),
            Self::List(items) => items.iter().for_each(visit),
            Self::Map(entries) => entries.iter().flat_map(|it| [&it.0, &it.1]).for_each(visit),
            Self::Struct(fields) => fields.iter().map(|field| &field.1).for_each(visit),
            _ => {}
        }
    }

    /// Removes what equal values may differ in: the order of a hashed collection, and the sign of a decimal zero.
    pub fn normalize(&mut self) {
        match self {
            Self::Text(text) => *text = unsigned_zero(text).to_owned(),
            Self::Some(inner) | Self::Variant(_, inner) => inner.normalize(),
            Self::List(items) => {
                items.iter_mut().for_each(Self::normalize);
                items.sort_unstable();
            }
            Self::Map(entries) => {
                entries.iter_mut().flat_map(|(key, value)| [key, value]).for_each(Self::normalize);
                entries.sort_unstable();
            }
            Self::Struct(fields) => {
                for (_, value) in fields.iter_mut() {
                    value.normalize();
                }
                fields.sort_unstable();
            }
            _ => {}
        }
    }
}

/// As JSON would have it, except that what JSON would change is an error.
impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None | Self::Unit => serializer.serialize_unit(),
            Self::Some(inner) => inner.serialize(serializer),
            Self::Bool(it) => it.serialize(serializer),
            Self::Signed(it, _) => it.serialize(serializer),
            Self::Unsigned(it, _) => it.serialize(serializer),
            Self::F32(bits) if f32::from_bits(*bits).is_finite() => {
                f32::from_bits(*bits).serialize(serializer)
            }
            Self::F64(bits) if f64::from_bits(*bits).is_finite() => {
                f64::from_bits(*bits).serialize(serializer)
            }
            Self::F32(_) | Self::F64(_) => {
                Err(ser::Error::custom("JSON has no number for NaN or infinity"))
            }
            Self::Text(it) => it.serialize(serializer),
            Self::Bytes(it) => it.serialize(serializer),
            Self::Timestamp(it) => it.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => serializer.collect_map(entries.iter().map(|it| (&it.0, &it.1))),
            Self::Struct(fields) => serializer.collect_map(fields.iter().map(|it| (&it.0, &it.1))),
            Self::UnitVariant(name) => name.serialize(serializer),
            Self::Variant(name, inner) => serializer.collect_map([(name, inner)]),
        }
    }
}

/// For messages, much as Rust would show the value.
impl Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(", ");
        match self {
            Self::None => f.write_str("None"),
            Self::Some(inner) => write!(f, "Some({inner})"),
            Self::Unit => f.write_str("()"),
            Self::Bool(it) => it.fmt(f),
            Self::Signed(it, bits) => write!(f, "{it}_i{bits}"),
            Self::Unsigned(it, bits) => write!(f, "{it}_u{bits}"),
            Self::F32(bits) => write!(f, "{:?}_f32", f32::from_bits(*bits)),
            Self::F64(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(it) => write!(f, "{it:?}"),
            Self::Bytes(it) => write!(f, "b\"{}\"", it.escape_ascii()),
            Self::Timestamp(it) => it.fmt(f),
            Self::List(all) => write!(f, "[{}]", listed(&mut all.iter().map(Self::to_string))),
            Self::Map(all) => {
                write!(f, "{{{}}}", listed(&mut all.iter().map(|(key, it)| format!("{key}: {it}"))))
            }
            Self::Struct(all) => {
                write!(f, "{{{}}}", listed(&mut all.iter().map(|(key, it)| format!("{key}: {it}"))))
            }
            Self::UnitVariant(name) => f.write_str(name),
            Self::Variant(name, inner) => write!(f, "{name}({inner})"),
        }
    }
}

#[derive(Clone, Copy)]
struct Builder {
    is_human_readable: bool,
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $tree:expr;)*) => {$(
        fn $method(self, $value: $type) -> Result<Tree, Error> {
            Ok($tree)
        }
    )*};
}

impl Serializer for Builder {
    type Ok = Tree;
    type Error = Error;
    type SerializeSeq = Parts<Tree>;
    type SerializeTuple = Parts<Tree>;
    type SerializeTupleStruct = Parts<Tree>;
    type SerializeTupleVariant = Parts<Tree>;
    type SerializeMap = Parts<(Tree, Tree)>;
    type SerializeStruct = Parts<Field>;
    type SerializeStructVariant = Parts<Field>;

    scalars! {
        serialize_bool(it: bool) => Tree::Bool(it);
        serialize_i8(it: i8) => Tree::Signed(it.into(), 8);
        serialize_i16(it: i16) => Tree::Signed(it.into(), 16);
        serialize_i32(it: i32) => Tree::Signed(it.into(), 32);
        serialize_i64(it: i64) => Tree::Signed(it.into(), 64);
        serialize_i128(it: i128) => Tree::Signed(it, 128);
        serialize_u8(it: u8) => Tree::Unsigned(it.into(), 8);
        serialize_u16(it: u16) => Tree::Unsigned(it.into(), 16);
        serialize_u32(it: u32) => Tree::Unsigned(it.into(), 32);
        serialize_u64(it: u64) => Tree::Unsigned(it.into(), 64);
        serialize_u128(it: u128) => Tree::Unsigned(it, 128);
        serialize_f32(it: f32) => Tree::F32(it.to_bits());
        serialize_f64(it: f64) => Tree::F64(it.to_bits());
        serialize_char(it: char) => Tree::Text(it.into());
        serialize_str(it: &str) => Tree::Text(it.into());
        serialize_bytes(it: &[u8]) => Tree::Bytes(it.into());
        serialize_unit_struct(_name: &'static str) => Tree::Unit;
    }

    fn is_human_readable(&self) -> bool {
        self.is_human_readable
    }

    fn serialize_none(self) -> Result<Tree, Error> {
        Ok(Tree::None)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Tree, Error> {
        Ok(Tree::Some(value.serialize(self)?.into()))
    }

    fn serialize_unit(self) -> Result<Tree, Error> {
        Ok(Tree::Unit)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &'static str) -> Result<Tree, Error> {
        Ok(Tree::UnitVariant(variant))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<Tree, Error> {
        if name == Request::MARKER
            && let Tree::Signed(millis, _) = value.serialize(Self { is_human_readable: false })?
            && let Ok(millis) = millis.try_into()
        {
            return Ok(Tree::Timestamp(Timestamp::from_millis(millis)));
        }
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<Tree, Error> {
        Ok(Tree::Variant(variant, value.serialize(self)?.into()))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Parts<Tree>, Error> {
        Ok(Parts::new(None, length.unwrap_or(0)))
    }

    fn serialize_tuple(self, length: usize) -> Result<Parts<Tree>, Error> {
        Ok(Parts::new(None, length))
    }

    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Parts<Tree>, Error> {
        Ok(Parts::new(None, length))
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Parts<Tree>, Error> {
        Ok(Parts::new(Some(variant), length))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Parts<(Tree, Tree)>, Error> {
        Ok(Parts::new(None, length.unwrap_or(8)))
    }

    fn serialize_struct(self, _: &str, length: usize) -> Result<Parts<Field>, Error> {
        Ok(Parts::new(None, length))
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Parts<Field>, Error> {
        Ok(Parts::new(Some(variant), length))
    }
}

/// A compound value that is being built, and the variant that it is the content of.
struct Parts<P> {
    variant: Option<&'static str>,
    parts: Vec<P>,
}

impl<P> Parts<P> {
    fn new(variant: Option<&'static str>, length: usize) -> Self {
        Self { variant, parts: Vec::with_capacity(length) }
    }

    fn finish(self, whole: fn(Vec<P>) -> Tree) -> Tree {
        let tree = whole(self.parts);
        match self.variant {
            Some(name) => Tree::Variant(name, tree.into()),
            None => tree,
        }
    }
}

fn part<T: Serialize + ?Sized>(value: &T) -> Result<Tree, Error> {
    value.serialize(Builder { is_human_readable: true })
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?): $part:ty => $whole:ident;)*) => {$(
        impl ser::$trait for Parts<$part> {
            type Ok = Tree;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> Result<(), Error> {
                self.parts.push(($($name.into(),)? part(value)?));
                Ok(())
            }

            fn end(self) -> Result<Tree, Error> {
                Ok(self.finish(Tree::$whole))
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element(): Tree => List;
    SerializeTuple::serialize_element(): Tree => List;
    SerializeTupleStruct::serialize_field(): Tree => List;
    SerializeTupleVariant::serialize_field(): Tree => List;
    SerializeStruct::serialize_field(name): Field => Struct;
    SerializeStructVariant::serialize_field(name): Field => Struct;
}

impl ser::SerializeMap for Parts<(Tree, Tree)> {
    type Ok = Tree;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.parts.push((part(key)?, Tree::Unit));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let entry =
            self.parts.last_mut().ok_or_else(|| ser::Error::custom("a value has no key"))?;
        entry.1 = part(value)?;
        Ok(())
    }

    fn end(self) -> Result<Tree, Error> {
        Ok(self.finish(Tree::Map))
    }
}
