//! Schema evolution: compares a stored [`Shape`] with a new one, to find what a restore changes.

use std::collections::HashMap;

use super::{Field, Notes, Shape};

/// The end of the message for a stored field or variant that the new type does not read.
pub(super) const GONE: &str =
    "is gone; keep its name as an `alias` if it was renamed, or else add a migration";

/// What a restore changes in the entries of a state, as far as the old and new types show.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Changes {
    /// A description of each change that is known to lose nothing.
    pub lossless: Vec<String>,
    /// The paths of the parts where the types cannot decide, so that each entry has to be checked.
    pub doubtful: Vec<String>,
}

/// Why stored entries cannot be restored into a state. Pairs are the stored side, then the new one.
#[doc(hidden)]
#[derive(Debug, thiserror::Error)]
pub enum Incompatibility {
    #[error("it was stored as {0}, and is now {1}")]
    Kind(String, String),
    #[error("its key was {0} and is now {1}, which hashes otherwise: {2}")]
    Key(String, String, Box<Self>),
    #[error("it has version {0}, and this build has version {1} with no migration from {0}")]
    Version(u32, u32),
    #[error("`{path}` was {old} and is now {new}")]
    Type { path: String, old: String, new: String },
    #[error("the field `{0}` is new")]
    NewKeyField(String),
    #[error("the fields of `{0}` have another order")]
    ReorderedKeyFields(String),
    #[error("the variant `{0}` is now `{1}`")]
    RenamedKeyVariant(String, String),
    #[error("the new field `{0}` has no `#[serde(default)]`")]
    NoDefault(String),
    #[error("the {kind} `{path}` {GONE}")]
    Removed { kind: &'static str, path: String },
    #[error("the {kind}s `{path}` and `{other}` are now one")]
    Merged { kind: &'static str, path: String, other: String },
}

/// Compares the shape that was stored with the one that is to read it.
pub(super) struct Evolution<'a> {
    pub old: TypeNotes<'a>,
    pub new: TypeNotes<'a>,
    /// Whether the type is a key. A key must also keep its hash, which decides its key group, so
    /// fewer changes are allowed.
    pub is_key: bool,
}

/// The [`Notes`] of the old or the new type.
#[derive(Clone, Copy)]
pub(super) struct TypeNotes<'a> {
    pub notes: Option<&'a Notes>,
    /// The prefix of the type's paths in those notes, such as `value`.
    pub root: &'a str,
}

impl<'a> TypeNotes<'a> {
    fn parser(self, path: &str) -> Option<&'a str> {
        self.notes?.parsers.get(&format!("{}{path}", self.root)).map(String::as_str)
    }

    /// Resolves an alias: the name under which the member `name` of the part at `path` is
    /// serialized.
    fn main_name(self, path: &str, name: &'a str) -> &'a str {
        let main = |notes: &'a Notes| notes.aliases.get(&format!("{}{path}.{name}", self.root));
        self.notes.and_then(main).map_or(name, String::as_str)
    }

    /// Whether the aliases and required fields of the struct or enum at `path` are all known.
    fn is_complete(self, path: &str) -> bool {
        self.notes.is_some_and(|notes| !notes.incomplete.contains(&format!("{}{path}", self.root)))
    }
}

/// A field or a variant, by name.
type Member<'a> = (&'a str, &'a Shape);

impl<'a> Evolution<'a> {
    /// Compares the two shapes of the part at `path`, which is empty for the whole type. Adds the
    /// harmless changes to `changes`, and fails at the first that would lose data.
    pub fn compare(
        &self,
        path: &str,
        old: &'a Shape,
        new: &'a Shape,
        changes: &mut Changes,
    ) -> Result<(), Incompatibility> {
        let stored_at = format!("{}{path}", self.old.root);
        if self.new.notes.is_some_and(|notes| notes.vacant.contains(&stored_at)) {
            return Ok(());
        }
        let shown = self.display_path(path);
        let mismatch =
            |new| Err(Incompatibility::Type { path: shown.clone(), old: old.to_string(), new });
        let (old_parser, new_parser) = (self.old.parser(path), self.new.parser(path));
        // The first release stored no notes. Its `any` is nearly always a timestamp, so a timestamp
        // there is taken to be unchanged.
        let is_same_parser = new_parser == old_parser
            || self.old.notes.is_none() && (old, new_parser) == (&Shape::Any, Some("Timestamp"));
        // Another parser may refuse stored values. For a key even losing a parser matters: a `Uuid`
        // and its text have different hashes.
        if !is_same_parser && (new_parser.is_some() || self.is_key) {
            self.mark_doubtful(path, changes);
        }
        let elements = format!("{path}[]");
        match (old, new) {
            (Shape::Any, Shape::Any) if new_parser.is_some() => {}
            (Shape::Option(old), Shape::Option(new)) => self.compare(path, old, new, changes)?,
            (Shape::Scalar(_) | Shape::Recursion(_), _) if old == new => {}
            (_, Shape::Option(inner)) if !self.is_key => {
                self.compare(path, old, inner, changes)?;
                // A stored `any` may itself have been an `Option`, so that is not reported as a
                // change.
                if *old != Shape::Any || old_parser.is_some() {
                    changes.lossless.push(format!("`{shown}` becomes optional"));
                }
            }
            (Shape::Any | Shape::Recursion(_), _) | (_, Shape::Recursion(_)) => {
                self.mark_doubtful(path, changes);
            }
            // A timestamp or a decimal would accept the stored number but write it back as text, so
            // it counts as another type.
            (Shape::Scalar(old), Shape::Any)
                if old != "string" && new_parser.is_some_and(|name| name != "Value") =>
            {
                return mismatch(new_parser.unwrap_or("").to_owned());
            }
            (_, Shape::Any) => self.mark_doubtful(path, changes),
            (Shape::Scalar(narrow), Shape::Scalar(wide)) if self.widens(narrow, wide) => {
                changes.lossless.push(format!("`{shown}` widens from {old} to {new}"));
            }
            (Shape::List(old), Shape::List(new)) => self.compare(&elements, old, new, changes)?,
            (Shape::Map(old_key, old), Shape::Map(new_key, new)) => {
                self.compare(&format!("{path}{{}}"), old_key, new_key, changes)?;
                self.compare(&elements, old, new, changes)?;
            }
            (Shape::Tuple(old), Shape::Tuple(new)) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.compare(&format!("{path}.{index}"), old, new, changes)?;
                }
            }
            (Shape::Enum(old), Shape::Enum(new)) => {
                let [old, new] = [old, new].map(|variants| {
                    variants.iter().map(|(name, shape)| (name.as_str(), shape)).collect::<Vec<_>>()
                });
                for added in self.members("variant", path, &old, &new, changes)? {
                    changes.lossless.push(format!("the variant `{shown}.{added}` is new"));
                }
            }
            (Shape::Struct(old), Shape::Struct(new)) => self.fields(path, old, new, changes)?,
            (Shape::Struct(_), flat) | (flat, Shape::Struct(_)) if is_flattened(flat) => {
                self.mark_doubtful(path, changes);
            }
            _ => return mismatch(new.to_string()),
        }
        Ok(())
    }

    fn fields(
        &self,
        path: &str,
        old: &'a [Field],
        new: &'a [Field],
        changes: &mut Changes,
    ) -> Result<(), Incompatibility> {
        let shown = self.display_path(path);
        let [old_members, new_members] = [old, new].map(|fields| {
            fields.iter().map(|field| (field.name.as_str(), &field.shape)).collect::<Vec<_>>()
        });
        let added = self.members("field", path, &old_members, &new_members, changes)?;
        for field in new {
            let main = self.new.main_name(path, &field.name);
            if !added.contains(&main) {
                continue;
            }
            if self.is_key {
                return Err(Incompatibility::NewKeyField(format!("{shown}.{main}")));
            } else if field.required {
                return Err(Incompatibility::NoDefault(format!("{shown}.{main}")));
            } else if !self.new.is_complete(path) {
                self.mark_doubtful(&format!("{path}.{main}"), changes);
            }
        }
        changes
            .lossless
            .extend(added.iter().map(|name| format!("`{shown}.{name}` gets its default")));

        let in_order = |members: &[Member<'a>]| {
            let known = members.iter().filter(|(name, _)| new.iter().any(|it| it.name == *name));
            let mut names: Vec<_> = known.map(|(name, _)| self.new.main_name(path, name)).collect();
            names.dedup();
            names
        };
        if self.is_key && in_order(&old_members) != in_order(&new_members) {
            return Err(Incompatibility::ReorderedKeyFields(shown));
        }
        Ok(())
    }

    /// Compares each `old` field or variant with the `new` one that reads it. Returns the names of
    /// the `new` ones that were added.
    fn members(
        &self,
        kind: &'static str,
        path: &str,
        old: &[Member<'a>],
        new: &[Member<'a>],
        changes: &mut Changes,
    ) -> Result<Vec<&'a str>, Incompatibility> {
        let (shown, is_complete) = (self.display_path(path), self.old.is_complete(path));
        let mut read_from = HashMap::new();
        for (position, &(name, shape)) in old.iter().enumerate() {
            if is_complete && self.old.main_name(path, name) != name {
                continue;
            }
            let member = format!("{shown}.{name}");
            let Some((_, reader)) = new.iter().find(|(new, _)| *new == name) else {
                // Without complete notes, `name` may be an alias that was dropped, which loses
                // nothing. An alias has the shape of its member, and serde lists a field's aliases
                // beside it.
                let is_alias_of = |(other, (other_name, other_shape)): (usize, &Member<'_>)| {
                    *other_shape == shape
                        && (kind == "variant" || other.abs_diff(position) == 1)
                        && new.iter().any(|(new, _)| new == other_name)
                };
                if is_complete || !old.iter().enumerate().any(is_alias_of) {
                    return Err(Incompatibility::Removed { kind, path: member });
                }
                self.mark_doubtful(&format!("{path}.{name}"), changes);
                continue;
            };
            let main = self.new.main_name(path, name);
            if let Some(other) = read_from.insert(main, name) {
                if is_complete {
                    let path = format!("{shown}.{other}");
                    return Err(Incompatibility::Merged { kind, path, other: name.to_owned() });
                }
                continue;
            }
            if main != name && (is_complete || old.iter().all(|(old, _)| *old != main)) {
                if self.is_key && kind == "variant" {
                    return Err(Incompatibility::RenamedKeyVariant(member, main.to_owned()));
                }
                changes.lossless.push(format!("the {kind} `{member}` is now `{main}`"));
            }
            self.compare(&format!("{path}.{name}"), shape, reader, changes)?;
        }
        let names = new.iter().map(|(name, _)| *name);
        Ok(names
            .filter(|name| self.new.main_name(path, name) == *name && !read_from.contains_key(name))
            .collect())
    }

    /// Whether every `narrow` value is also a `wide` one.
    fn widens(&self, narrow: &str, wide: &str) -> bool {
        let integer = |name: &str| {
            let bits: u32 = name.strip_prefix(['u', 'i'])?.parse().ok()?;
            Some((name.starts_with('i'), bits))
        };
        match (integer(narrow), integer(wide), wide) {
            (Some((was_signed, had)), Some((is_signed, has)), _) => {
                had < has && (is_signed || !was_signed) && (has <= 64 || !self.is_key)
            }
            (Some((_, bits)), _, "f32") => bits <= f32::MANTISSA_DIGITS && !self.is_key,
            (Some((_, bits)), _, "f64") => bits <= f64::MANTISSA_DIGITS && !self.is_key,
            _ => {
                (narrow, wide) == ("f32", "f64")
                    || (narrow, wide) == ("char", "string") && !self.is_key
            }
        }
    }

    /// Marks the part at `path` as one whose entries have to be checked, unless an enclosing part
    /// is marked already.
    fn mark_doubtful(&self, path: &str, changes: &mut Changes) {
        let shown = self.display_path(path);
        let is_around = |outer: &String| shown == *outer || shown.starts_with(&format!("{outer}."));
        if !changes.doubtful.iter().any(is_around) {
            changes.doubtful.push(shown);
        }
    }

    /// How messages name the part at `path`.
    fn display_path(&self, path: &str) -> String {
        format!("{}{}", self.old.root, path.replace("[]", "").replace("{}", ""))
    }
}

/// Whether `shape` is a map of anything to anything, which a struct with a `flatten` field asks
/// for.
fn is_flattened(shape: &Shape) -> bool {
    matches!(shape, Shape::Map(key, value) if **key == Shape::Any && **value == Shape::Any)
}
