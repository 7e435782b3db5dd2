//! A decoded value without a Rust type, like `serde_json::Value`.

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde::{Serialize, Serializer};

/// Any value that a [`Decoder`](super::Decoder) reads, with nothing lost.
///
/// A struct is a map, a unit variant is its name, and any other variant is a map with one entry. A
/// decoder reads those forms as it does the originals, so a tree can be written back. Floats are
/// their bits, so that trees have an order.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "these are serde's own kinds of value")]
pub enum Tree<'a> {
    Unit,
    None,
    Some(Box<Self>),
    Bool(bool),
    Negative(i128),
    Unsigned(u128),
    F32(u32),
    F64(u64),
    Text(&'a str),
    Bytes(&'a [u8]),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
}

impl Serialize for Tree<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Unit => serializer.serialize_unit(),
            Self::None => serializer.serialize_none(),
            Self::Some(ref inner) => serializer.serialize_some(inner),
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Negative(wide) => match i64::try_from(wide) {
                Ok(number) => serializer.serialize_i64(number),
                Err(_) => serializer.serialize_i128(wide),
            },
            Self::Unsigned(wide) => match u64::try_from(wide) {
                Ok(number) => serializer.serialize_u64(number),
                Err(_) => serializer.serialize_u128(wide),
            },
            Self::F32(bits) => serializer.serialize_f32(f32::from_bits(bits)),
            Self::F64(bits) => serializer.serialize_f64(f64::from_bits(bits)),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::List(ref elements) => serializer.collect_seq(elements),
            Self::Map(ref entries) => serializer.collect_map(entries.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl<'de> Deserialize<'de> for Tree<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

macro_rules! scalars {
    ($($method:ident($($value:ident: $type:ty)?) => $tree:expr;)*) => {$(
        fn $method<E>(self $(, $value: $type)?) -> Result<Tree<'de>, E> {
            Ok($tree)
        }
    )*};
}

fn signed<'a>(number: i128) -> Tree<'a> {
    u128::try_from(number).map_or(Tree::Negative(number), Tree::Unsigned)
}

impl<'de> de::Visitor<'de> for TreeVisitor {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a stored value")
    }

    scalars! {
        visit_unit() => Tree::Unit;
        visit_none() => Tree::None;
        visit_bool(value: bool) => Tree::Bool(value);
        visit_u64(value: u64) => Tree::Unsigned(value.into());
        visit_u128(value: u128) => Tree::Unsigned(value);
        visit_i64(value: i64) => signed(value.into());
        visit_i128(value: i128) => signed(value);
        visit_f32(value: f32) => Tree::F32(value.to_bits());
        visit_f64(value: f64) => Tree::F64(value.to_bits());
        visit_borrowed_str(value: &'de str) => Tree::Text(value);
        visit_borrowed_bytes(value: &'de [u8]) => Tree::Bytes(value);
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Tree<'de>, D::Error> {
        Box::deserialize(inner).map(Tree::Some)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Tree<'de>, A::Error> {
        let elements = std::iter::from_fn(|| list.next_element().transpose());
        elements.collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree<'de>, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Tree::Map)
    }
}
