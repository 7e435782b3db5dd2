//! Finds a type's [`Shape`] by watching it deserialize.
//!
//! Each run steers the type along one route to one of its parts, notes what that part asks for, and
//! gives up. So a value is made up only where it stands in the way, as an earlier element of a
//! tuple does, and a type that validates its input hides no more than what lies behind it.

use std::any::type_name;
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::{Field, Shape};

/// Beyond this depth, parts count as [`Shape::Any`] and no value is made up.
const MOST_LEVELS: usize = 32;

/// Likewise for the number of parts.
const MOST_PARTS: usize = 10_000;

/// Made-up strings, for types that parse theirs. They decide how much of a shape is seen, so they
/// are part of the stored format.
const TEXTS: [&str; 6] = [
    "1",
    "2000-01-01T00:00:00Z",
    "2000-01-01",
    "00000000-0000-0000-0000-000000000000",
    "127.0.0.1",
    "a://b",
];

impl Shape {
    /// The shape of `T`.
    pub fn of<T: DeserializeOwned>() -> Self {
        let run = |probe: Probe<'_>| T::deserialize(probe).map(drop);
        Tracer { run: &run, route: Vec::new(), outer: Vec::new(), parts: 0 }.shape()
    }
}

/// What a part asks for.
#[derive(Clone, Copy)]
enum Ask {
    Any,
    Scalar(&'static str),
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
}

struct Tracer<'a> {
    run: &'a dyn Fn(Probe<'_>) -> Result<(), Stop>,
    /// The child to take at each level.
    route: Vec<usize>,
    /// The visitor of each level. One that comes twice is a recursion.
    outer: Vec<&'static str>,
    parts: usize,
}

impl Tracer<'_> {
    fn shape(&mut self) -> Shape {
        self.parts += 1;
        let found = TEXTS.iter().find_map(|text| self.probe(text, &[]).0);
        let Some((ask, visitor)) =
            found.filter(|_| self.route.len() < MOST_LEVELS && self.parts < MOST_PARTS)
        else {
            return Shape::Any;
        };
        if let Some(levels) = self.outer.iter().rev().position(|&outer| outer == visitor) {
            return Shape::Recursion(levels + 1);
        }
        let required = self.required_fields(ask);
        let mut child = |index| {
            self.route.push(index);
            self.outer.push(visitor);
            let shape = self.shape();
            self.route.pop();
            self.outer.pop();
            shape
        };
        match ask {
            Ask::Any => Shape::Any,
            Ask::Scalar(name) => Shape::Scalar(name.to_owned()),
            Ask::Option => Shape::Option(child(0).into()),
            Ask::List => Shape::List(child(0).into()),
            Ask::Map => Shape::Map(child(0).into(), child(1).into()),
            Ask::Tuple(length) => Shape::Tuple((0..length).map(child).collect()),
            Ask::Struct(names) => {
                let field = |(index, name): (usize, &&str)| Field {
                    name: (*name).to_owned(),
                    shape: child(index),
                    required: required.iter().any(|(required, _)| required == name),
                };
                Shape::Struct(names.iter().enumerate().map(field).collect())
            }
            Ask::Enum(names) => {
                let variant = |(index, name): (usize, &&str)| ((*name).to_owned(), child(index));
                Shape::Enum(names.iter().enumerate().map(variant).collect())
            }
        }
    }

    /// Gives a struct the fields that it misses, one by one, as long as they can be made up.
    fn required_fields(&self, ask: Ask) -> Vec<Given> {
        let (Ask::Struct(names), mut given) = (ask, Vec::new()) else { return Vec::new() };
        let missing = |given: &[Given]| TEXTS.iter().find_map(|text| self.probe(text, given).1);
        let mut next = missing(&given);
        while let Some(name) = next.filter(|_| given.len() < names.len()) {
            let with = |text| [&given[..], &[(name, text)]].concat();
            let accepted = TEXTS.into_iter().find_map(|text| Some((text, missing(&with(text))?)));
            next = accepted.map(|(_, next)| next);
            given.push((name, accepted.map_or("", |(text, _)| text)));
        }
        given
    }

    /// What the part at the end of the route asks for, and the field that it then misses.
    fn probe(&self, text: &'static str, given: &[Given]) -> (Option<Found>, Option<&'static str>) {
        let notes = Notes { given, found: Cell::new(None), missing: Cell::new(None) };
        let probe = Probe { route: Some(&self.route), level: 0, text, notes: &notes };
        _ = catch_unwind(AssertUnwindSafe(|| (self.run)(probe)));
        (notes.found.get(), notes.missing.get())
    }
}

/// A field, and the text to make its value from.
type Given = (&'static str, &'static str);

/// With the name of the visitor, which is compared within one process and never stored.
type Found = (Ask, &'static str);

struct Notes<'a> {
    given: &'a [Given],
    found: Cell<Option<Found>>,
    missing: Cell<Option<&'static str>>,
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// Nothing off the route, where a value is made up.
    route: Option<&'a [usize]>,
    level: usize,
    text: &'static str,
    notes: &'a Notes<'a>,
}

impl<'a> Probe<'a> {
    /// The child that the route leads to, or nothing if a value is to be made up.
    fn arrive<V>(self, ask: Ask) -> Result<Option<usize>, Stop> {
        match self.route {
            Some([]) => {
                self.notes.found.set(Some((ask, type_name::<V>())));
                Err(Stop(None))
            }
            Some([child, ..]) => Ok(Some(*child)),
            None if self.level > 2 * MOST_LEVELS => Err(Stop(None)),
            None => Ok(None),
        }
    }

    fn child(self, index: usize) -> Self {
        let route = self.route.and_then(|route| route.strip_prefix(&[index]));
        Self { route, level: self.level + 1, ..self }
    }

    fn children(self, count: usize) -> Children<'a> {
        Children((0..count).rev().map(|index| Named("", self.child(index))).collect())
    }

    fn named(self, names: &[&'static str], index: usize) -> Result<Named<'a>, Stop> {
        Ok(Named(names.get(index).ok_or(Stop(None))?, self.child(index)))
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty)?) $name:literal => $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)? visitor: V) -> Result<V::Value, Stop> {
            self.arrive::<V>(Ask::Scalar($name))?;
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    scalars! {
        deserialize_bool() "bool" => visit_bool(false);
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
        deserialize_bytes() "bytes" => visit_bytes(&[]);
        deserialize_byte_buf() "bytes" => visit_bytes(&[]);
        deserialize_unit() "()" => visit_unit();
        deserialize_unit_struct(&'static str) "()" => visit_unit();
    }

    serde::forward_to_deserialize_any!(ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.arrive::<V>(Ask::Any)?;
        visitor.visit_str(self.text)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_any(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.arrive::<V>(Ask::Scalar("string"))?;
        visitor.visit_str(self.text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.arrive::<V>(Ask::Option)? {
            Some(_) => visitor.visit_some(self.child(0)),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let elements = self.arrive::<V>(Ask::List)?.map_or(0, |_| 1);
        visitor.visit_seq(self.children(elements))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.arrive::<V>(Ask::Tuple(len))?;
        visitor.visit_seq(self.children(len))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let key_and_value = self.arrive::<V>(Ask::Map)?.map_or(0, |_| 2);
        visitor.visit_map(self.children(key_and_value))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match self.arrive::<V>(Ask::Struct(fields)) {
            Ok(Some(field)) => visitor.visit_map(Children(vec![self.named(fields, field)?])),
            // By position, since `fields` may hold aliases.
            Ok(None) => visitor.visit_seq(self.children(fields.len())),
            Err(stop) if self.route.is_none() => Err(stop),
            Err(stop) => {
                let made_up =
                    |&(name, text): &Given| Named(name, Self { route: None, text, ..self });
                let given = Children(self.notes.given.iter().map(made_up).collect());
                self.notes.missing.set(visitor.visit_map(given).err().and_then(|stop| stop.0));
                Err(stop)
            }
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let variant = self.arrive::<V>(Ask::Enum(variants))?.unwrap_or(0);
        visitor.visit_enum(self.named(variants, variant)?)
    }
}

/// A field or a variant. Other children have an empty name.
struct Named<'a>(&'static str, Probe<'a>);

/// The children still to be visited, last first.
struct Children<'a>(Vec<Named<'a>>);

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        // What a child misses is not what its parent misses.
        self.0
            .pop()
            .map(|Named(_, child)| seed.deserialize(child).map_err(|_| Stop(None)))
            .transpose()
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        match self.0.last() {
            None | Some(Named("", _)) => de::SeqAccess::next_element_seed(self, seed),
            Some(Named(name, _)) => seed.deserialize(StrDeserializer::new(name)).map(Some),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        de::SeqAccess::next_element_seed(self, seed)?.ok_or(Stop(None))
    }
}

impl<'de, 'a> de::EnumAccess<'de> for Named<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        Ok((seed.deserialize(StrDeserializer::new(self.0))?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_struct("", fields, visitor)
    }
}

/// Ends a run, with the field that a struct misses if that is the cause.
#[derive(Debug)]
struct Stop(Option<&'static str>);

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this only traces a type")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(None)
    }

    fn missing_field(name: &'static str) -> Self {
        Self(Some(name))
    }
}
