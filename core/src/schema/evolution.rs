//! Which changes of a type its stored values survive, judged by the two shapes.

use std::collections::HashMap;

use super::{Changes, Field, Notes, Shape};

/// What is said of a stored field or variant that nothing reads.
pub(super) const GONE: &str =
    "is gone; keep its name as an `alias` if it was renamed, or else add a migration";

/// Compares the shape that was stored with the one that is to read it.
pub(super) struct Evolution<'a> {
    pub old: Side<'a>,
    pub new: Side<'a>,
    /// A key also has to keep its [hash](crate::key::key_hash), which decides its key group.
    pub is_key: bool,
}

/// What is noted about one of the two.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub notes: Option<&'a Notes>,
    pub root: &'a str,
}

impl<'a> Side<'a> {
    fn parser(self, path: &str) -> Option<&'a str> {
        self.notes?.parsers.get(&format!("{}{path}", self.root)).map(String::as_str)
    }

    /// The name that is written for the field or variant `name` of the part at `path`.
    fn main_name(self, path: &str, name: &'a str) -> &'a str {
        let main = |notes: &'a Notes| notes.aliases.get(&format!("{}{path}.{name}", self.root));
        self.notes.and_then(main).map_or(name, String::as_str)
    }

    fn is_complete(self, path: &str) -> bool {
        self.notes.is_some_and(|notes| !notes.incomplete.contains(&format!("{}{path}", self.root)))
    }
}

/// A field or a variant, by name.
type Member<'a> = (&'a str, &'a Shape);

impl<'a> Evolution<'a> {
    /// Adds what changes to `changes`, or returns the first change that values do not survive.
    pub fn compare(
        &self,
        old: &'a Shape,
        new: &'a Shape,
        changes: &mut Changes,
    ) -> Result<(), String> {
        self.part("", old, new, changes)
    }

    fn part(
        &self,
        path: &str,
        old: &'a Shape,
        new: &'a Shape,
        changes: &mut Changes,
    ) -> Result<(), String> {
        let stored_at = format!("{}{path}", self.old.root);
        if self.new.notes.is_some_and(|notes| notes.vacant.contains(&stored_at)) {
            return Ok(());
        }
        let place = self.place(path);
        let mismatch = || Err(format!("`{place}` was {old} and is now {new}"));
        let (old_parser, new_parser) = (self.old.parser(path), self.new.parser(path));
        // The first release noted no parsers, and a timestamp is by far its most likely `any`.
        let is_same_parser = new_parser == old_parser
            || self.old.notes.is_none() && (old, new_parser) == (&Shape::Any, Some("Timestamp"));
        // The hash of a `Uuid` is not that of its text.
        if !is_same_parser && (new_parser.is_some() || self.is_key) {
            self.doubt(path, changes);
        }
        let elements = format!("{path}[]");
        match (old, new) {
            (Shape::Any, Shape::Any) if new_parser.is_some() => {}
            (Shape::Option(old), Shape::Option(new)) => self.part(path, old, new, changes)?,
            (Shape::Scalar(_) | Shape::Recursion(_), _) if old == new => {}
            (_, Shape::Option(inner)) if !self.is_key => {
                self.part(path, old, inner, changes)?;
                // An `any` may have been an `Option` all along.
                if *old != Shape::Any || old_parser.is_some() {
                    changes.lossless.push(format!("`{place}` becomes optional"));
                }
            }
            (Shape::Any | Shape::Recursion(_), _) | (_, Shape::Recursion(_)) => {
                self.doubt(path, changes);
            }
            // A time or a decimal would take a number, and write it back as text.
            (Shape::Scalar(old), Shape::Any)
                if old != "string" && new_parser.is_some_and(|name| name != "Value") =>
            {
                return Err(format!("`{place}` was {old} and is now {}", new_parser.unwrap_or("")));
            }
            (_, Shape::Any) => self.doubt(path, changes),
            (Shape::Scalar(narrow), Shape::Scalar(wide)) if self.widens(narrow, wide) => {
                changes.lossless.push(format!("`{place}` widens from {old} to {new}"));
            }
            (Shape::List(old), Shape::List(new)) => self.part(&elements, old, new, changes)?,
            (Shape::Map(old_key, old), Shape::Map(new_key, new)) => {
                self.part(&format!("{path}{{}}"), old_key, new_key, changes)?;
                self.part(&elements, old, new, changes)?;
            }
            (Shape::Tuple(old), Shape::Tuple(new)) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.part(&format!("{path}.{index}"), old, new, changes)?;
                }
            }
            (Shape::Enum(old), Shape::Enum(new)) => {
                let [old, new] = [old, new].map(|variants| {
                    variants.iter().map(|(name, shape)| (name.as_str(), shape)).collect::<Vec<_>>()
                });
                for added in self.members("variant", path, &old, &new, changes)? {
                    changes.lossless.push(format!("the variant `{place}.{added}` is new"));
                }
            }
            (Shape::Struct(old), Shape::Struct(new)) => self.fields(path, old, new, changes)?,
            (Shape::Struct(_), flat) | (flat, Shape::Struct(_)) if is_flattened(flat) => {
                self.doubt(path, changes);
            }
            _ => return mismatch(),
        }
        Ok(())
    }

    fn fields(
        &self,
        path: &str,
        old: &'a [Field],
        new: &'a [Field],
        changes: &mut Changes,
    ) -> Result<(), String> {
        let place = self.place(path);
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
                return Err(format!("the field `{place}.{main}` is new"));
            } else if field.required {
                return Err(format!("the new field `{place}.{main}` has no `#[serde(default)]`"));
            } else if !self.new.is_complete(path) {
                self.doubt(&format!("{path}.{main}"), changes);
            }
        }
        changes
            .lossless
            .extend(added.iter().map(|name| format!("`{place}.{name}` gets its default")));

        let in_order = |members: &[Member<'a>]| {
            let known = members.iter().filter(|(name, _)| new.iter().any(|it| it.name == *name));
            let mut names: Vec<_> = known.map(|(name, _)| self.new.main_name(path, name)).collect();
            names.dedup();
            names
        };
        if self.is_key && in_order(&old_members) != in_order(&new_members) {
            return Err(format!("the fields of `{place}` have another order"));
        }
        Ok(())
    }

    /// Compares each `old` field or variant with the `new` one that reads it, and returns the names
    /// of those that read none.
    fn members(
        &self,
        kind: &str,
        path: &str,
        old: &[Member<'a>],
        new: &[Member<'a>],
        changes: &mut Changes,
    ) -> Result<Vec<&'a str>, String> {
        let (place, is_complete) = (self.place(path), self.old.is_complete(path));
        let mut read_from = HashMap::new();
        for (position, &(name, shape)) in old.iter().enumerate() {
            if is_complete && self.old.main_name(path, name) != name {
                continue;
            }
            let Some((_, reader)) = new.iter().find(|(new, _)| *new == name) else {
                // An alias has the shape of what it stands for, and a field's is listed beside it.
                let is_twin = |(other, (twin, like)): (usize, &Member<'_>)| {
                    *like == shape
                        && (kind == "variant" || other.abs_diff(position) == 1)
                        && new.iter().any(|(new, _)| new == twin)
                };
                if is_complete || !old.iter().enumerate().any(is_twin) {
                    return Err(format!("the {kind} `{place}.{name}` {GONE}"));
                }
                self.doubt(&format!("{path}.{name}"), changes);
                continue;
            };
            let main = self.new.main_name(path, name);
            if let Some(other) = read_from.insert(main, name) {
                if is_complete {
                    return Err(format!("the {kind}s `{place}.{other}` and `{name}` are now one"));
                }
                continue;
            }
            if main != name && (is_complete || old.iter().all(|(old, _)| *old != main)) {
                let change = format!("the {kind} `{place}.{name}` is now `{main}`");
                if self.is_key && kind == "variant" {
                    return Err(change);
                }
                changes.lossless.push(change);
            }
            self.part(&format!("{path}.{name}"), shape, reader, changes)?;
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

    /// Notes that only the entries can tell, unless that is noted of a part around `path`.
    fn doubt(&self, path: &str, changes: &mut Changes) {
        let place = self.place(path);
        let is_around = |outer: &String| place == *outer || place.starts_with(&format!("{outer}."));
        if !changes.doubtful.iter().any(is_around) {
            changes.doubtful.push(place);
        }
    }

    /// How messages name the part at `path`.
    fn place(&self, path: &str) -> String {
        format!("{}{}", self.old.root, path.replace("[]", "").replace("{}", ""))
    }
}

/// Whether it is what a struct with a `flatten` asks for.
fn is_flattened(shape: &Shape) -> bool {
    matches!(shape, Shape::Map(key, value) if **key == Shape::Any && **value == Shape::Any)
}
