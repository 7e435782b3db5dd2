//! A type as serde sees it, and the changes that stored values survive.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What a type asks of a deserializer. The names of types play no part.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shape {
    /// It looks at the data to decide, as `untagged` does.
    Any,
    /// A number, a `bool`, `char`, `string`, `bytes` or `()`, by that name.
    Scalar(String),
    /// An `Option`.
    Option(Box<Self>),
    /// Any number of one thing.
    List(Box<Self>),
    /// A tuple, a tuple struct or an array.
    Tuple(Vec<Self>),
    /// Keys and values.
    Map(Box<Self>, Box<Self>),
    /// Named fields.
    Struct(Vec<Field>),
    /// What each variant holds.
    Enum(BTreeMap<String, Self>),
    /// The shape that many levels further out.
    Recursion(usize),
}

/// A field of a [`Shape::Struct`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Field {
    /// Its serialized name.
    pub name: String,
    /// Its type.
    pub shape: Shape,
    /// Whether it is known to have no default.
    pub required: bool,
}

impl Shape {
    /// The fields that `new` adds to this shape, or the first change that values do not survive.
    /// Both are named by their path from `place`.
    pub(super) fn additions(&self, new: &Self, place: &str) -> Result<Vec<String>, String> {
        let within = |name: &dyn fmt::Display| format!("{place}.{name}");
        let mut added = Vec::new();
        match (self, new) {
            (Self::Option(old), Self::Option(new)) | (Self::List(old), Self::List(new)) => {
                return old.additions(new, place);
            }
            (Self::Map(old_key, old), Self::Map(new_key, new)) if old_key.is_key_like(new_key) => {
                return old.additions(new, place);
            }
            (Self::Tuple(old), Self::Tuple(new)) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    added.extend(old.additions(new, &within(&index))?);
                }
            }
            (Self::Enum(old), Self::Enum(new)) if old.keys().eq(new.keys()) => {
                for ((variant, old), new) in old.iter().zip(new.values()) {
                    added.extend(old.additions(new, &within(variant))?);
                }
            }
            (Self::Struct(old), Self::Struct(new)) => {
                if let Some(gone) = old.iter().find(|field| field.among(new).is_none()) {
                    return Err(format!("the field `{}` is gone", within(&gone.name)));
                }
                for field in new {
                    let place = within(&field.name);
                    match field.among(old) {
                        Some(old) => added.extend(old.shape.additions(&field.shape, &place)?),
                        None if field.required => {
                            return Err(format!(
                                "the new field `{place}` has no `#[serde(default)]`"
                            ));
                        }
                        None => added.push(place),
                    }
                }
            }
            _ if self == new => {}
            _ => return Err(format!("`{place}` was {self} and is now {new}")),
        }
        Ok(added)
    }

    /// Whether keys of both shapes hash alike: defaults do not matter, but the order of fields does.
    pub(super) fn is_key_like(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Field {
    fn among<'a>(&self, fields: &'a [Self]) -> Option<&'a Self> {
        fields.iter().find(|field| field.name == self.name)
    }
}

/// For example `{ id: u64, tags: [string] }`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn listed(parts: impl Iterator<Item = String>) -> String {
            parts.collect::<Vec<_>>().join(", ")
        }
        match self {
            Self::Any => f.write_str("any"),
            Self::Scalar(name) => f.write_str(name),
            Self::Option(inner) => write!(f, "Option<{inner}>"),
            Self::List(element) => write!(f, "[{element}]"),
            Self::Tuple(parts) => write!(f, "({})", listed(parts.iter().map(Self::to_string))),
            Self::Map(key, value) => write!(f, "Map<{key}, {value}>"),
            Self::Struct(fields) => {
                let field = |field: &Field| format!("{}: {}", field.name, field.shape);
                write!(f, "{{ {} }}", listed(fields.iter().map(field)))
            }
            Self::Enum(variants) => {
                let variant = |(name, inner): (&String, &Self)| match inner {
                    Self::Scalar(unit) if unit == "()" => name.clone(),
                    _ => format!("{name}({inner})"),
                };
                write!(f, "enum {{ {} }}", listed(variants.iter().map(variant)))
            }
            Self::Recursion(levels) => write!(f, "Self^{levels}"),
        }
    }
}
