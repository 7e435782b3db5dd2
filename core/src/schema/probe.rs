//! The deserializer behind `trace`. It leads a type's `Deserialize` along a route to one of its
//! parts, and makes up values for the other parts that it is asked for.

use std::any::type_name;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::mem::discriminant;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::digest::hash;
use super::type_names::{Reader, inside_option, is_derived, is_derived_identifier};
use super::unseen::Filled;

/// The deepest nesting of a made-up value, which ends the descent into a recursive type.
const MAX_DEPTH: usize = 64;

/// The made-up texts. They are tried in turn, for types that parse theirs, such as dates and UUIDs.
pub(super) const TEXTS: [&str; 9] = [
    "1",
    "2000-01-01T00:00:00Z",
    "2000-01-01",
    "00000000-0000-0000-0000-000000000000",
    "127.0.0.1",
    "a://b",
    "2000-01-01T00:00:00",
    "00:00:00",
    "127.0.0.1:1",
];

type Name = &'static str;

/// Which kind of value a part of the type asks the deserializer for.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    Any,
    Scalar(Name),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [Name]),
    Enum(&'static [Name]),
}

/// One level of a route: the child to take.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// The child's index among the names that its struct or enum lists, which include aliases.
    pub index: usize,
    /// The child's index among the real fields or variants, where aliases do not count.
    pub position: usize,
}

/// What happens at the end of the route.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// Record what the part asks for, and stop. If it is a struct, also give it just the fields at
    /// these indexes, to see which it misses.
    Look(&'a [usize]),
    /// Make up the part too, so that deserializing yields a whole value.
    Make,
    /// Like `Make`, but leave the field at this position out of the struct at the end of the route.
    MakeWithout(usize),
}

/// What [`Goal::Look`] has found at the end of a route.
#[derive(Clone)]
pub(super) struct Found {
    pub expected: Expected,
    pub reader: Reader,
    /// The Rust type of the part's visitor. It depends on the compiler, so it is never stored.
    pub visitor: Name,
    /// The serde name of the innermost struct or enum on the route, which may be the part itself.
    pub owner: Name,
}

/// Whether a struct accepted the fields that it was given, or which required one it missed first.
#[derive(Clone, Copy)]
pub(super) enum FieldCheck {
    Complete,
    Missing(Name),
}

/// Where in a type a text is made up: the hash of the path, and the type that reads the text.
pub(super) type TextSite = (u64, Name);

/// The settings and the findings of one call of `Deserialize`.
pub(super) struct Trial<'a> {
    pub goal: Goal<'a>,
    /// The index into [`TEXTS`] for each site that has refused the first.
    pub texts: &'a HashMap<TextSite, usize>,
    /// The site of the last made-up value, if that was a text. A failure is blamed on that text.
    pub last_text: Cell<Option<TextSite>>,
    pub found: RefCell<Option<Found>>,
    pub field_check: Cell<Option<FieldCheck>>,
    /// Identifies the field or variant at the end of the route. All its aliases give the same
    /// number.
    pub identity: Cell<Option<u64>>,
    /// The derived structs and variants that have been made up.
    pub filled: RefCell<Vec<Filled>>,
    /// The size of the fields so far of the innermost value that is being made up.
    pub field_bytes: Cell<usize>,
}

/// The deserializer for one part of the type.
#[derive(Clone, Copy)]
pub(super) struct Probe<'a> {
    /// The rest of the route, or `None` for a part off the route, whose value is made up.
    route: Option<&'a [Turn]>,
    depth: usize,
    /// A hash of the child indexes that lead to this part.
    path_hash: u64,
    /// The type of this part, without the newtypes around it.
    wanted: Name,
    owner: Name,
    trial: &'a Trial<'a>,
}

impl<'a> Probe<'a> {
    pub fn new(route: &'a [Turn], type_name: Name, trial: &'a Trial<'a>) -> Self {
        Self { route: Some(route), depth: 0, path_hash: 0, wanted: type_name, owner: "", trial }
    }

    pub fn is_looking(self) -> bool {
        matches!(self.trial.goal, Goal::Look(_))
    }

    fn reader<'de, V: Visitor<'de>>(self) -> Reader {
        Reader::of(self.wanted, type_name::<V>(), type_name::<V::Value>())
    }

    /// Called as each part says what it `expected`. Returns the route's next turn, or `None` if the
    /// value is to be made up. At the end of a [`Goal::Look`] it records the part and stops the
    /// trial.
    fn arrive<'de, V: Visitor<'de>>(self, expected: Expected) -> Result<Option<Turn>, Stop> {
        self.trial.last_text.set(None);
        match self.route {
            Some([]) if self.is_looking() => {
                let owner = self.owner;
                let (reader, visitor) = (self.reader::<V>(), type_name::<V>());
                self.trial.found.replace(Some(Found { expected, reader, visitor, owner }));
                Err(Stop(None))
            }
            Some([turn, ..]) => Ok(Some(*turn)),
            _ if self.depth > MAX_DEPTH => Err(Stop(None)),
            _ => Ok(None),
        }
    }

    fn text(self) -> Name {
        let site = (self.path_hash, self.wanted);
        self.trial.last_text.set(Some(site));
        TEXTS[self.trial.texts.get(&site).copied().unwrap_or(0)]
    }

    fn child(self, index: usize, is_on_route: bool) -> Self {
        let route = self.route.and_then(|route| route.get(1..)).filter(|_| is_on_route);
        Self { route, depth: self.depth + 1, path_hash: hash((self.path_hash, index)), ..self }
    }

    /// The children at the first `count` positions, of which the route may lead to one.
    fn children(self, count: usize, turn: Option<Turn>) -> Children<'a> {
        let is_next = |position| turn.is_some_and(|turn| turn.position == position);
        let child = |position| Some(Named("", self.child(position, is_next(position))));
        Children((0..count).rev().map(child).collect())
    }

    fn named(self, names: &[Name], index: usize, is_on_route: bool) -> Result<Named<'a>, Stop> {
        Ok(Named(names.get(index).ok_or(Stop(None))?, self.child(index, is_on_route)))
    }

    /// Gives `visitor` the fields of a struct or a variant.
    fn fields<'de, V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match (self.arrive::<V>(Expected::Struct(fields)), self.trial.goal, self.route) {
            (Ok(Some(turn)), Goal::Look(_), _) => {
                visitor.visit_map(Children(vec![Some(self.named(fields, turn.index, true)?)]))
            }
            // The fields are given as a sequence. Giving all of `fields` by name would repeat those
            // that have aliases.
            (Ok(turn), goal, route) => {
                let mut children = self.children(fields.len(), turn);
                if let (Goal::MakeWithout(position), Some([])) = (goal, route) {
                    children.0[fields.len() - 1 - position] = None;
                }
                visitor.visit_seq(children)
            }
            (Err(stop), Goal::Look(given), Some([])) => {
                let given = given.iter().map(|&index| self.named(fields, index, false).map(Some));
                let field_check =
                    match visitor.visit_map(Children(given.collect::<Result<_, _>>()?)) {
                        Ok(_) => Some(FieldCheck::Complete),
                        Err(Stop(missing)) => missing.map(FieldCheck::Missing),
                    };
                self.trial.field_check.set(field_check);
                Err(stop)
            }
            (Err(stop), ..) => Err(stop),
        }
    }

    fn give<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        let wanted = type_name::<S::Value>();
        // A child's missing field is dropped from the error, or it would be taken for the parent's.
        let earlier = self.trial.field_bytes.take();
        let value = seed.deserialize(Self { wanted, ..self }).map_err(|_| Stop(None));
        self.trial.field_bytes.set(earlier + size_of::<S::Value>());
        value
    }

    /// Notes how much of a `value` that the derived visitor `V` has just made has been read.
    fn note_filled<'de, V: Visitor<'de>>(self, value: V::Value, is_variant: bool) -> V::Value {
        let filled = Filled::of::<V::Value>(self.trial.field_bytes.get(), is_variant);
        self.trial.filled.borrow_mut().extend(is_derived(type_name::<V>()).then_some(filled));
        value
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?) $name:literal => $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)? visitor: V) -> Result<V::Value, Stop> {
            self.arrive::<V>(Expected::Scalar($name))?;
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    // No made-up value is its type's default, so a field that is not read back shows as changed.
    scalars! {
        deserialize_bool() "bool" => visit_bool(true);
        deserialize_u8() "u8" => visit_u64(1);
        deserialize_u16() "u16" => visit_u64(1);
        deserialize_u32() "u32" => visit_u64(1);
        deserialize_u64() "u64" => visit_u64(1);
        deserialize_u128() "u128" => visit_u128(1);
        deserialize_i8() "i8" => visit_i64(1);
        deserialize_i16() "i16" => visit_i64(1);
        deserialize_i32() "i32" => visit_i64(1);
        deserialize_i64() "i64" => visit_i64(1);
        deserialize_i128() "i128" => visit_i128(1);
        deserialize_f32() "f32" => visit_f32(1.0);
        deserialize_f64() "f64" => visit_f64(1.0);
        deserialize_char() "char" => visit_char('1');
        deserialize_bytes() "bytes" => visit_bytes(b"1");
        deserialize_byte_buf() "bytes" => visit_bytes(b"1");
        deserialize_unit() "()" => visit_unit();
        deserialize_unit_struct(Name) "()" => visit_unit();
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.arrive::<V>(Expected::Any)?;
        visitor.visit_str(self.text())
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.arrive::<V>(Expected::Scalar("string"))?;
        visitor.visit_str(self.text())
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        if self.arrive::<V>(Expected::Option)?.is_none() {
            return visitor.visit_none();
        }
        let inner = inside_option(type_name::<V::Value>());
        visitor.visit_some(Self { wanted: inner, ..self.child(0, true) })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        if is_derived(type_name::<V>()) && self.reader::<V>() == Reader::Literal {
            // `visit_seq` reads the field through a seed, which reveals the field's type.
            // `visit_newtype_struct` would not.
            visitor.visit_seq(Newtype(Some(self)))
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let turn = self.arrive::<V>(Expected::List)?;
        visitor.visit_seq(self.children(turn.map_or(0, |_| 1), turn))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        let turn = self.arrive::<V>(Expected::Tuple(len))?;
        visitor.visit_seq(self.children(len, turn))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor).map(|value| self.note_filled::<V>(value, false))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let turn = self.arrive::<V>(Expected::Map)?;
        visitor.visit_map(self.children(turn.map_or(0, |_| 2), turn))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        owner: Name,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        Self { owner, ..self }
            .fields(fields, visitor)
            .map(|value| self.note_filled::<V>(value, false))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        owner: Name,
        variants: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.owner = owner;
        let turn = self.arrive::<V>(Expected::Enum(variants))?;
        let index = turn.map_or(0, |turn| turn.index);
        let value = visitor.visit_enum(self.named(variants, index, turn.is_some())?)?;
        Ok(self.note_filled::<V>(value, true))
    }
}

/// A child with the name of its field or variant. The name is empty for elements and map entries.
struct Named<'a>(Name, Probe<'a>);

impl Named<'_> {
    fn identify<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Stop> {
        let Self(name, Probe { route, trial, .. }) = self;
        let identifier = seed.deserialize(StrDeserializer::new(name))?;
        if matches!(route, Some([])) && is_derived_identifier(type_name::<S::Value>()) {
            trial.identity.set(Some(hash(discriminant(&identifier))));
        }
        Ok(identifier)
    }
}

/// The children still to be visited, last first. `None` is a field that is left out.
struct Children<'a>(Vec<Option<Named<'a>>>);

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        let child = self.0.pop().flatten();
        child.map(|Named(_, child)| child.give(seed)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        match self.0.last() {
            Some(Some(field)) if !field.0.is_empty() => field.identify(seed).map(Some),
            _ => de::SeqAccess::next_element_seed(self, seed),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        de::SeqAccess::next_element_seed(self, seed)?.ok_or(Stop(None))
    }
}

/// Hands a newtype its one field. A newtype takes no turn of the route.
struct Newtype<'a>(Option<Probe<'a>>);

impl<'de> de::SeqAccess<'de> for Newtype<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        self.0.take().map(|field| field.give(seed)).transpose()
    }
}

impl<'de, 'a> de::EnumAccess<'de> for Named<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        Ok((self.identify(seed)?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.give(std::marker::PhantomData)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        self.give(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.fields(fields, visitor)
    }
}

/// The error that ends a trial. It has the name of the missing field, if that was the cause.
#[derive(Debug, thiserror::Error)]
#[error("this only traces a type")]
pub(super) struct Stop(Option<Name>);

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }

    fn missing_field(name: Name) -> Self {
        Self(Some(name))
    }
}
