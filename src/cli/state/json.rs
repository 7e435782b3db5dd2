//! Stored values as JSON, and back.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use chainfuse_core::codec::Tree;
use chainfuse_core::schema::Shape;
use serde::de::{MapAccess, Visitor};
use serde::ser::{Error as _, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A stored value as JSON, written so that different values of one type never look alike.
pub struct Json<'a>(pub &'a Tree<'a>);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Tree::Some(inner) if matches!(**inner, Tree::Unit | Tree::None | Tree::Some(_)) => {
                BTreeMap::from([("Some", Json(inner))]).serialize(serializer)
            }
            Tree::Some(inner) => Json(inner).serialize(serializer),
            // Many readers of JSON would round these.
            &Tree::Unsigned(wide) if u64::try_from(wide).is_err() => serializer.collect_str(&wide),
            &Tree::Negative(wide) if i64::try_from(wide).is_err() => serializer.collect_str(&wide),
            &Tree::F32(bits) if !f32::from_bits(bits).is_finite() => {
                serializer.collect_str(&f32::from_bits(bits))
            }
            &Tree::F64(bits) if !f64::from_bits(bits).is_finite() => {
                serializer.collect_str(&f64::from_bits(bits))
            }
            Tree::List(elements) => serializer.collect_seq(elements.iter().map(Json)),
            Tree::Map(entries) => {
                let are_names = entries.iter().all(|(key, _)| matches!(key, Tree::Text(_)));
                let mut map = serializer.serialize_map(None)?;
                for (key, value) in entries {
                    if are_names {
                        map.serialize_entry(key, &Json(value))?;
                    } else {
                        let key = serde_json::to_string(&Json(key)).map_err(S::Error::custom)?;
                        map.serialize_entry(&key, &Json(value))?;
                    }
                }
                map.end()
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// The inverse of [`Json`]. JSON has fewer kinds of value, so the `shape` of the type says which was meant.
///
/// What does not fit the shape is passed on as it is, for the type itself to refuse.
#[derive(Clone, Copy)]
pub struct Shaped<'a> {
    json: &'a str,
    shape: &'a Shape,
    outer: Option<&'a Self>,
}

impl<'a> Shaped<'a> {
    /// A part that is left out counts as `null`.
    pub fn new(json: Option<&'a RawValue>, shape: &'a Shape) -> Self {
        Self { json: json.map_or("null", RawValue::get), shape, outer: None }
    }

    fn part(&'a self, json: &'a str, shape: Option<&'a Shape>) -> Self {
        let shape = shape.unwrap_or(&Shape::Any);
        let Shape::Recursion(levels) = shape else {
            return Self { json, shape, outer: Some(self) };
        };
        let enclosing =
            std::iter::successors(Some(self), |it| it.outer).nth(levels.saturating_sub(1));
        enclosing.map_or(Self { json, shape, outer: None }, |it| Self { json, ..*it })
    }

    fn parse<T: Deserialize<'a>, E: serde::ser::Error>(&self) -> Result<T, E> {
        serde_json::from_str(self.json).map_err(E::custom)
    }

    /// The number that it is or spells.
    fn number<T: FromStr>(&self) -> Option<T> {
        self.json.trim_matches('"').parse().ok()
    }

    fn option<S: Serializer>(&self, inner: &Shape, to: S) -> Result<S::Ok, S::Error> {
        if self.json == "null" {
            return to.serialize_none();
        }
        let may_be_wrapped =
            matches!(inner, Shape::Option(_)) || matches!(inner, Shape::Scalar(it) if it == "()");
        let members = self.parse::<Members<'_>, S::Error>().ok().filter(|_| may_be_wrapped);
        match members.as_ref().map(|it| &it.0[..]) {
            Some([(name, value)]) if name == "Some" => {
                to.serialize_some(&self.part(value.get(), Some(inner)))
            }
            _ => to.serialize_some(&self.part(self.json, Some(inner))),
        }
    }

    fn list<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let elements: Vec<&RawValue> = self.parse()?;
        let shape = |index| match self.shape {
            Shape::List(element) => Some(&**element),
            Shape::Tuple(parts) => parts.get::<usize>(index),
            _ => None,
        };
        to.collect_seq(
            elements.iter().enumerate().map(|(index, it)| self.part(it.get(), shape(index))),
        )
    }

    fn object<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (Members(members), mut map) = (self.parse()?, to.serialize_map(None)?);
        let keys = match self.shape {
            Shape::Map(keys, _) if are_json(&members, keys) => Some(&**keys),
            _ => None,
        };
        for (name, value) in &members {
            let shape = match self.shape {
                Shape::Map(_, values) => Some(&**values),
                Shape::Struct(fields) => {
                    fields.iter().find(|it| it.name == *name).map(|it| &it.shape)
                }
                Shape::Enum(variants) => variants.get(name),
                _ => None,
            };
            match keys {
                Some(_) => map.serialize_key(&self.part(name.trim(), keys))?,
                None => map.serialize_key(name)?,
            }
            map.serialize_value(&self.part(value.get(), shape))?;
        }
        map.end()
    }
}

/// Whether the names of the `members` of a map with those `keys` are themselves JSON, rather than text.
fn are_json(members: &[(String, &RawValue)], keys: &Shape) -> bool {
    let mut names = members.iter().map(|(name, _)| name);
    names.clone().all(|name| serde_json::from_str::<&RawValue>(name).is_ok())
        && match keys {
            Shape::Scalar(name) => name != "string" && name != "char",
            Shape::Any | Shape::Enum(_) => names.any(|name| name.starts_with(['[', '{'])),
            _ => true,
        }
}

impl Serialize for Shaped<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let scalar = if let Shape::Scalar(name) = self.shape { &**name } else { "" };
        if let Shape::Option(inner) = self.shape {
            self.option(inner, to)
        } else if let ("f32", Some(number)) = (scalar, self.number()) {
            to.serialize_f32(number)
        } else if let ("f64", Some(number)) = (scalar, self.number()) {
            to.serialize_f64(number)
        } else if let ("u128", Some(number)) = (scalar, self.number()) {
            to.serialize_u128(number)
        } else if let ("i128", Some(number)) = (scalar, self.number()) {
            to.serialize_i128(number)
        } else if scalar == "bytes" && self.json.starts_with('[') {
            to.serialize_bytes(&self.parse::<Vec<u8>, _>()?)
        } else if self.json.starts_with('[') {
            self.list(to)
        } else if self.json.starts_with('{') {
            self.object(to)
        } else {
            self.parse::<serde_json::Value, _>()?.serialize(to)
        }
    }
}

/// The members of an object, in their order.
#[derive(Default)]
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Self)
    }
}
