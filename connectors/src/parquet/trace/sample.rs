//! Invented input for a type's `Deserialize`, and what the type makes of it.

use std::any::type_name;
use std::cell::RefCell;
use std::fmt;
use std::iter::{empty, repeat_n};

use chainfuse_core::time::Request;
use serde::de::value::{MapDeserializer, SeqDeserializer, StrDeserializer};
use serde::de::{
    self, DeserializeSeed, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor,
};

use crate::logical::target::{Target, is_window};
use crate::logical::tree::Tree;

/// How deep a value is made up, and how many newtypes a [`Sample::Probe`] sees through.
const MOST_LEVELS: u8 = 32;

type Names = &'static [&'static str];

#[derive(Debug, Clone, PartialEq)]
pub enum Sample {
    /// Ends the run with what is asked of it. In serde's buffer it is a value that every type refuses.
    Probe,
    /// Whatever is asked for.
    MadeUp,
    /// Ends the run once it has been accepted, so that its parent cannot add complaints of its own.
    Last(Box<Sample>),
    Null,
    Some(Box<Sample>),
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Sample>),
    Map(Vec<(Sample, Sample)>),
    Variant(&'static str, Box<Sample>),
}

impl Sample {
    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub fn field(name: &str, value: Self) -> Self {
        Self::Map(vec![(Self::text(name), value)])
    }

    pub fn of(tree: &Tree) -> Self {
        match tree {
            Tree::None | Tree::Unit => Self::Null,
            Tree::Some(inner) => Self::of(inner),
            Tree::Bool(it) => Self::Bool(*it),
            Tree::Signed(it, _) => Self::Int(*it),
            Tree::Unsigned(it, _) => Self::Int((*it).try_into().unwrap_or(i128::MAX)),
            Tree::F32(bits) => Self::Float(f32::from_bits(*bits).into()),
            Tree::F64(bits) => Self::Float(f64::from_bits(*bits)),
            Tree::Text(it) => Self::text(it),
            Tree::Bytes(it) => Self::Bytes(it.clone()),
            Tree::Timestamp(_) => Self::text(INSTANT),
            Tree::List(all) => Self::List(all.iter().map(Self::of).collect()),
            Tree::Map(all) => {
                Self::Map(all.iter().map(|it| (Self::of(&it.0), Self::of(&it.1))).collect())
            }
            Tree::Struct(all) => {
                Self::Map(all.iter().map(|it| (Self::text(&it.0), Self::of(&it.1))).collect())
            }
            Tree::UnitVariant(name) => Self::text(name),
            Tree::Variant(name, inner) => Self::Variant(name, Self::of(inner).into()),
        }
    }
}

pub const INSTANT: &str = "2000-01-01T00:00:00Z";

/// Why a run has ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    /// The probe was asked this, by the visitor of this name.
    Asked(Ask, &'static str),
    /// This target has refused the probe.
    Refused(Target),
    /// Another value was of the wrong type.
    Mistyped,
    Missing(&'static str),
    Duplicate(&'static str),
    UnknownField,
    /// A name was none of these variants.
    Variants(Names),
    Accepted,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ask {
    Scalar(Target),
    Bytes,
    Unit,
    UnitVariant,
    Identifier,
    Option,
    List,
    Map,
    Tuple(usize),
    Struct(Names),
    Window,
    Enum(Names),
}

/// A sample as a deserializer.
#[derive(Clone, Copy)]
pub struct Feed<'a> {
    sample: &'a Sample,
    /// What to make up for a type that parses text, and is not known.
    text: &'a str,
    level: u8,
}

impl<'a> Feed<'a> {
    pub fn new(sample: &'a Sample, text: &'a str) -> Self {
        Self { sample, text, level: 0 }
    }

    fn child(self, sample: &'a Sample) -> Self {
        Self { sample, level: self.level.saturating_add(1), ..self }
    }

    fn answer<'de, V: Visitor<'de>>(self, ask: Ask, visitor: V) -> Result<V::Value, Stop> {
        match (self.sample, ask) {
            (Sample::Probe, _) => Err(Stop::Asked(ask, type_name::<V>())),
            (Sample::Last(inner), _) => {
                self.child(inner).answer(ask, visitor).and(Err(Stop::Accepted))
            }
            // What a value that is made up lacks is not what the struct under study lacks.
            (Sample::MadeUp, _) => self.make_up(ask, visitor).map_err(|_| Stop::Other),
            (Sample::Null, Ask::Option) => visitor.visit_none(),
            (Sample::Some(inner), Ask::Option) => visitor.visit_some(self.child(inner)),
            (_, Ask::Option) => visitor.visit_some(self),
            (Sample::Text(name), Ask::Enum(_)) => visitor.visit_enum(StrDeserializer::new(name)),
            (Sample::Variant(name, it), Ask::Enum(_)) => {
                visitor.visit_enum(Chosen(name, self.child(it)))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn make_up<'de, V: Visitor<'de>>(self, ask: Ask, visitor: V) -> Result<V::Value, Stop> {
        let repeated = |count| SeqDeserializer::new(repeat_n(self.child(self.sample), count));
        match ask {
            _ if self.level > 3 * MOST_LEVELS => Err(Stop::Other),
            Ask::Scalar(Target::Bool) => visitor.visit_bool(false),
            Ask::Scalar(Target::Int { bits: 128, is_signed: true }) => visitor.visit_i128(1),
            Ask::Scalar(Target::Int { .. } | Target::Epoch { .. }) => visitor.visit_i64(1),
            Ask::Scalar(Target::F32 | Target::F64) => visitor.visit_f64(1.0),
            Ask::Scalar(_) | Ask::Identifier => match Target::of(&visitor) {
                Target::Timestamp => visitor.visit_str(INSTANT),
                target => visitor.visit_str(target.as_text().map_or(self.text, |it| it.1)),
            },
            Ask::Bytes => visitor.visit_bytes(&[0; 16]),
            Ask::Unit | Ask::UnitVariant => visitor.visit_unit(),
            Ask::Option => visitor.visit_none(),
            Ask::List => visitor.visit_seq(repeated(0)),
            Ask::Map => visitor.visit_map(MapDeserializer::new(empty::<(Self, Self)>())),
            Ask::Window => visitor.visit_seq(repeated(2)),
            Ask::Tuple(length) => visitor.visit_seq(repeated(length)),
            Ask::Struct(fields) => visitor.visit_seq(repeated(fields.len())),
            Ask::Enum(variants) => {
                // The first variant may contain the enum again, so deeper down the others take turns.
                let turn = usize::from(self.level.saturating_sub(8) / 2);
                let variant = variants.iter().cycle().nth(turn).ok_or(Stop::Other)?;
                visitor.visit_enum(Chosen(variant, self.child(self.sample)))
            }
        }
    }
}

fn integer(bits: u8, is_signed: bool, visitor: &dyn Expected) -> Ask {
    Ask::Scalar(match Target::of(visitor) {
        epoch @ Target::Epoch { .. } if bits == 64 => epoch,
        _ => Target::Int { bits, is_signed },
    })
}

macro_rules! asks {
    ($visitor:ident; $($method:ident($($argument:ident: $type:ty),*) => $ask:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* $visitor: V) -> Result<V::Value, Stop> {
            self.answer($ask, $visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Feed<'_> {
    type Error = Stop;

    asks! { visitor;
        deserialize_bool() => Ask::Scalar(Target::Bool);
        deserialize_i8() => integer(8, true, &visitor);
        deserialize_i16() => integer(16, true, &visitor);
        deserialize_i32() => integer(32, true, &visitor);
        deserialize_i64() => integer(64, true, &visitor);
        deserialize_i128() => integer(128, true, &visitor);
        deserialize_u8() => integer(8, false, &visitor);
        deserialize_u16() => integer(16, false, &visitor);
        deserialize_u32() => integer(32, false, &visitor);
        deserialize_u64() => integer(64, false, &visitor);
        deserialize_u128() => integer(128, false, &visitor);
        deserialize_f32() => Ask::Scalar(Target::F32);
        deserialize_f64() => Ask::Scalar(Target::F64);
        deserialize_char() => Ask::Scalar(Target::Text);
        deserialize_str() => Ask::Scalar(Target::Text);
        deserialize_string() => Ask::Scalar(Target::Text);
        deserialize_bytes() => Ask::Bytes;
        deserialize_byte_buf() => Ask::Bytes;
        deserialize_unit() => Ask::Unit;
        deserialize_unit_struct(_name: &'static str) => Ask::Unit;
        deserialize_identifier() => Ask::Identifier;
        deserialize_option() => Ask::Option;
        deserialize_seq() => Ask::List;
        deserialize_map() => Ask::Map;
        deserialize_tuple(length: usize) => Ask::Tuple(length);
        deserialize_tuple_struct(_name: &'static str, length: usize) => Ask::Tuple(length);
        deserialize_struct(_name: &'static str, fields: Names) => {
            if is_window::<V::Value>() { Ask::Window } else { Ask::Struct(fields) }
        };
        deserialize_enum(_name: &'static str, variants: Names) => Ask::Enum(variants);
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.sample {
            Sample::Probe => Opaque(MOST_LEVELS).deserialize_any(visitor),
            Sample::MadeUp | Sample::Last(_) => self.answer(Ask::Scalar(Target::Text), visitor),
            Sample::Null => visitor.visit_unit(),
            Sample::Some(inner) => visitor.visit_some(self.child(inner)),
            Sample::Bool(it) => visitor.visit_bool(*it),
            Sample::Int(it) => match (u64::try_from(*it), i64::try_from(*it)) {
                (Ok(it), _) => visitor.visit_u64(it),
                (_, Ok(it)) => visitor.visit_i64(it),
                _ => visitor.visit_i128(*it),
            },
            Sample::Float(it) => visitor.visit_f64(*it),
            Sample::Text(it) => visitor.visit_str(it),
            Sample::Bytes(it) => visitor.visit_bytes(it),
            Sample::List(all) => {
                visitor.visit_seq(SeqDeserializer::new(all.iter().map(|it| self.child(it))))
            }
            Sample::Map(all) => {
                let entries = all.iter().map(|(key, it)| (self.child(key), self.child(it)));
                visitor.visit_map(MapDeserializer::new(entries))
            }
            Sample::Variant(name, it) => {
                Feed { sample: &Sample::field(name, (**it).clone()), ..self }
                    .deserialize_any(visitor)
            }
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match name {
            Request::MARKER => self.answer(Ask::Scalar(Target::Timestamp), visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_unit()
    }
}

/// So many newtypes around `()`. A type that refuses it says what it expects instead.
struct Opaque(u8);

impl<'de> Deserializer<'de> for Opaque {
    type Error = Stop;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.0.checked_sub(1) {
            Some(rest) => visitor.visit_newtype_struct(Self(rest)),
            None => visitor.visit_unit(),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Stop> for Feed<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// A variant and its content.
struct Chosen<'a>(&'a str, Feed<'a>);

impl<'de, 'a> de::EnumAccess<'de> for Chosen<'a> {
    type Error = Stop;
    type Variant = Feed<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Feed<'a>), Stop> {
        Ok((seed.deserialize(StrDeserializer::<Stop>::new(self.0))?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Feed<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.answer(Ask::UnitVariant, de::IgnoredAny).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.answer(Ask::Tuple(length), visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Stop> {
        self.answer(Ask::Struct(fields), visitor)
    }
}

thread_local! {
    /// serde makes its errors without a deserializer at hand, so there is no other place to keep one.
    static RAISED: RefCell<Vec<Stop>> = const { RefCell::new(Vec::new()) };
}

impl Stop {
    /// The complaints about values since the previous call, even those that the type has swallowed.
    pub fn take_raised() -> Vec<Self> {
        RAISED.take()
    }

    fn raised(self) -> Self {
        RAISED.with_borrow_mut(|raised| raised.push(self));
        self
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this only traces a type")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other.raised()
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        match found {
            Unexpected::NewtypeStruct | Unexpected::Unit => {
                Self::Refused(Target::of(expected)).raised()
            }
            _ => Self::Mistyped.raised(),
        }
    }

    fn unknown_variant(_: &str, variants: Names) -> Self {
        Self::Variants(variants).raised()
    }

    fn unknown_field(_: &str, _: Names) -> Self {
        Self::UnknownField
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }

    fn duplicate_field(name: &'static str) -> Self {
        Self::Duplicate(name)
    }
}
