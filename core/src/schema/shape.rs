//! A type as serde sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

/// What a type asks of a deserializer. The names of types play no part.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shape {
    /// Any value: the type looks at the data to decide, as an `untagged` enum does.
    Any,
    /// A number, a `bool`, `char`, `string`, `bytes` or `()`, by that name.
    Scalar(String),
    /// An `Option`.
    Option(Box<Self>),
    /// A list or a set of this element.
    List(Box<Self>),
    /// A tuple, a tuple struct or an array.
    Tuple(Vec<Self>),
    /// A map of this key to this value.
    Map(Box<Self>, Box<Self>),
    /// Named fields.
    Struct(Vec<Field>),
    /// What each variant holds.
    Enum(BTreeMap<String, Self>),
    /// A recursive use of the enclosing shape that lies this many levels further out.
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

/// What a [`Shape`] does not show of a type, by the path of each part.
///
/// A path is built of `.name` for a field, a variant or an index in a tuple, `[]` for the elements
/// of a list or the values of a map, and `{}` for the keys of a map. An `Option` adds nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Notes {
    /// The path of each alias, with the name under which its field or variant is serialized.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub aliases: BTreeMap<String, String>,
    /// The parts that may refuse or convert a value of their shape, with the name of their type.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parsers: BTreeMap<String, String>,
    /// The structs and enums for which tracing could not tell the required fields or the aliases.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub incomplete: BTreeSet<String>,
    /// The parts that the operator leaves empty in every value, so that their types do not matter.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub vacant: BTreeSet<String>,
}

impl Notes {
    /// Adds the `other` notes, with `root` before their paths.
    pub(crate) fn extend(&mut self, root: &str, other: &Self) {
        let rooted = |(path, note): (&String, &String)| (format!("{root}{path}"), note.clone());
        self.aliases.extend(other.aliases.iter().map(rooted));
        self.parsers.extend(other.parsers.iter().map(rooted));
        self.incomplete.extend(other.incomplete.iter().map(|path| format!("{root}{path}")));
        self.vacant.extend(other.vacant.iter().map(|path| format!("{root}{path}")));
    }

    /// Removes the notes of the part at `root`, and of all parts within it.
    pub(crate) fn remove(&mut self, root: &str) {
        let is_within = |path: &str| {
            let rest = path.strip_prefix(root);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '{']))
        };
        self.aliases.retain(|path, _| !is_within(path));
        self.parsers.retain(|path, _| !is_within(path));
        self.incomplete.retain(|path| !is_within(path));
        self.vacant.retain(|path| !is_within(path));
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
