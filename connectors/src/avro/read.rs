//! An Avro value as a serde `Deserializer`.
//!
//! The record's type takes the place of Avro's reader schema. The deserializer of `apache-avro` would not do: it
//! neither resolves a schema against a type nor knows logical types.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;

use apache_avro::Schema;
use apache_avro::schema::RecordField;
use apache_avro::types::Value;
use chainfuse_core::Record;
use chainfuse_core::time::Request;
use serde::de::value::{BorrowedStrDeserializer, CowStrDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Expected, Visitor};

use super::schema::Node;
use crate::files::is_alike;
use crate::logical::calendar::{Date, DateTime, Interval, MICROSECOND, MILLISECOND, Time};
use crate::logical::digits::{DECIMAL_BYTES, long_decimal};
use crate::logical::misfit::{Misfit, Result};
use crate::logical::scalar::Scalar;
use crate::logical::target::Target;

/// The field of a record that stands for the content of a variant, or the first element of a tuple.
pub const FIRST_ELEMENT: &str = "_0";

type Names = &'static [&'static str];

/// A value that is no union, with its type.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    value: &'a Value,
    node: Node<'a>,
    /// Whether it comes from a union that has other branches than its own and null.
    is_choice: bool,
}

impl<'a> Datum<'a> {
    pub fn new(value: &'a Value, node: Node<'a>) -> Self {
        match (value, node.schema) {
            (Value::Union(branch, value), Schema::Union(union)) => {
                let is_choice = union.variants().len() > 1 + usize::from(union.is_nullable());
                Self { value, node: node.at(&union.variants()[*branch as usize]), is_choice }
            }
            _ => Self { value, node, is_choice: false },
        }
    }

    pub fn record<T: Record>(self) -> Result<T> {
        self.give(PhantomData)
    }

    fn give<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self).map_err(|misfit| misfit.of(self))
    }

    fn part(self, value: &'a Value, schema: &'a Schema) -> Self {
        Self::new(value, self.node.at(schema))
    }

    fn scalar(self, wanted: &dyn Expected) -> Result<Scalar<'a>> {
        let time = |count: i64, unit: i64, is_utc| {
            Scalar::DateTime(DateTime { nanos: i128::from(count) * i128::from(unit), is_utc })
        };
        Ok(match self.value {
            Value::Boolean(it) => Scalar::Bool(*it),
            Value::Int(it) => Scalar::Int((*it).into()),
            Value::Long(it) => Scalar::Int((*it).into()),
            Value::Float(it) => Scalar::F32(*it),
            Value::Double(it) => Scalar::F64(*it),
            Value::Bytes(it) | Value::Fixed(_, it) => Scalar::Bytes(it),
            Value::String(it) | Value::Enum(_, it) => Scalar::Text(it),
            Value::Uuid(it) => Scalar::Uuid(it.as_u128()),
            Value::Decimal(it) => self.decimal(it).ok_or_else(too_long)?,
            Value::BigDecimal(it) => Scalar::Decimal(it.to_string()),
            Value::Date(days) => Scalar::Date(Date((*days).into())),
            Value::TimeMillis(it) => Scalar::Time(Time(i64::from(*it) * MILLISECOND)),
            Value::TimeMicros(it) => Scalar::Time(Time(it.saturating_mul(MICROSECOND))),
            Value::TimestampMillis(it) => time(*it, MILLISECOND, true),
            Value::TimestampMicros(it) => time(*it, MICROSECOND, true),
            Value::TimestampNanos(it) => time(*it, 1, true),
            Value::LocalTimestampMillis(it) => time(*it, MILLISECOND, false),
            Value::LocalTimestampMicros(it) => time(*it, MICROSECOND, false),
            Value::LocalTimestampNanos(it) => time(*it, 1, false),
            Value::Duration(it) => Scalar::Interval(Interval {
                months: it.months().into(),
                days: it.days().into(),
                millis: it.millis().into(),
            }),
            Value::Null => return Err(Misfit::new("and the field is no `Option`")),
            Value::Array(_) | Value::Map(_) | Value::Record(_) | Value::Union(..) => {
                return Err(Misfit::needs(wanted));
            }
        })
    }

    fn decimal(self, decimal: &apache_avro::Decimal) -> Option<Scalar<'a>> {
        let Schema::Decimal(schema) = self.node.schema else { return None };
        let bytes = Vec::try_from(decimal).ok().filter(|it| it.len() <= DECIMAL_BYTES)?;
        Some(Scalar::Decimal(long_decimal(&bytes, schema.scale.try_into().ok()?)))
    }

    /// Like [`scalar`](Self::scalar), with a date or a time as a count: of the field's unit if it has one, and else
    /// of the schema's.
    fn number(self, wanted: &dyn Expected) -> Result<Scalar<'a>> {
        let count = match *self.value {
            Value::Date(count) | Value::TimeMillis(count) => count.into(),
            Value::TimeMicros(count)
            | Value::TimestampMillis(count)
            | Value::TimestampMicros(count)
            | Value::TimestampNanos(count)
            | Value::LocalTimestampMillis(count)
            | Value::LocalTimestampMicros(count)
            | Value::LocalTimestampNanos(count) => count.into(),
            _ => return self.scalar(wanted),
        };
        match Target::of(wanted) {
            Target::Epoch { unit } => {
                self.scalar(wanted)?.to_count(unit).unwrap_or_else(|| Err(Misfit::needs(wanted)))
            }
            _ => Ok(Scalar::Int(count)),
        }
    }

    fn text<V: Visitor<'a>>(self, target: Target, visitor: V) -> Result<V::Value> {
        match self.scalar(&visitor)?.to_text(target)? {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_string(text),
        }
    }

    /// The fields of a record.
    fn fields(self) -> impl ExactSizeIterator<Item = (&'a RecordField, Self)> {
        let (fields, values) = match (self.node.schema, self.value) {
            (Schema::Record(record), Value::Record(values)) => (&*record.fields, &**values),
            _ => (&[][..], &[][..]),
        };
        fields.iter().zip(values).map(move |(field, it)| (field, self.part(&it.1, &field.schema)))
    }

    /// Gives `visitor` the fields of a record or the entries of a map. `wanted` are the names that it knows.
    fn entries<V: Visitor<'a>>(self, wanted: Names, visitor: V) -> Result<V::Value> {
        match (self.node.schema, self.value) {
            (Schema::Record(_), _) => {
                let named = self.fields().map(|(field, it)| (self.name_for(field, wanted), it));
                visitor.visit_map(Entries { entries: named, value: None })
            }
            (Schema::Map(map), Value::Map(entries)) => {
                let entries = entries.iter().map(|(key, it)| (&**key, self.part(it, &map.types)));
                visitor.visit_map(Entries { entries, value: None })
            }
            _ => self.scalar(&visitor).and(Err(Misfit::needs(&visitor as &dyn Expected))),
        }
    }

    /// The one of the `wanted` names that `field` of this record fills, or else its own. A name that the record
    /// lacks is filled by the field that once had it, or that spells it in another case.
    fn name_for(self, field: &'a RecordField, wanted: Names) -> &'a str {
        if wanted.contains(&&*field.name) {
            return &field.name;
        }
        let fits = |name: &&str| {
            std::iter::once(&field.name).chain(&field.aliases).any(|own| is_alike(own, name))
                && self.fields().all(|(other, _)| other.name != *name)
        };
        wanted.iter().copied().find(fits).unwrap_or(&field.name)
    }
}

fn too_long() -> Misfit {
    Misfit::new(format_args!("which is a decimal of more than {DECIMAL_BYTES} bytes"))
}

/// For messages.
impl Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.value, self.scalar(&"")) {
            (_, Ok(Scalar::Text(text))) => write!(f, "{text:?}"),
            (_, Ok(scalar)) => scalar.fmt(f),
            (Value::Null, _) => f.write_str("null"),
            _ => write!(f, "a value of the type {}", self.node.name()),
        }
    }
}

macro_rules! numbers {
    ($($method:ident: $convert:ident, $visit:ident;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let number = self.number(&visitor)?.$convert()?;
            visitor.$visit(number)
        }
    )*};
}

impl<'de> Deserializer<'de> for Datum<'de> {
    type Error = Misfit;

    numbers! {
        deserialize_bool: to_bool, visit_bool;
        deserialize_i8: to_integer, visit_i8;
        deserialize_i16: to_integer, visit_i16;
        deserialize_i32: to_integer, visit_i32;
        deserialize_i64: to_integer, visit_i64;
        deserialize_i128: to_integer, visit_i128;
        deserialize_u8: to_integer, visit_u8;
        deserialize_u16: to_integer, visit_u16;
        deserialize_u32: to_integer, visit_u32;
        deserialize_u64: to_integer, visit_u64;
        deserialize_u128: to_integer, visit_u128;
        deserialize_f32: to_f32, visit_f32;
        deserialize_f64: to_f64, visit_f64;
    }

    serde::forward_to_deserialize_any! { unit unit_struct }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Null => return visitor.visit_unit(),
            Value::Array(_) => return self.deserialize_seq(visitor),
            Value::Map(_) | Value::Record(_) => return self.entries(&[], visitor),
            _ => {}
        }
        let target = Target::of(&visitor);
        match (self.scalar(&visitor)?, target) {
            (Scalar::Bool(it), _) => visitor.visit_bool(it),
            (it @ Scalar::Int(_), _) => visitor.visit_i64(it.to_integer()?),
            (it @ (Scalar::F32(_) | Scalar::F64(_)), Target::Json) if !it.to_f64()?.is_finite() => {
                Err(Misfit::new("which JSON has no number for"))
            }
            (Scalar::F32(it), _) => visitor.visit_f32(it),
            (Scalar::F64(it), _) => visitor.visit_f64(it),
            (Scalar::Bytes(_), Target::Json) => self.deserialize_seq(visitor),
            (Scalar::Bytes(it), _) => visitor.visit_borrowed_bytes(it),
            _ => self.text(if target.as_text().is_some() { target } else { Target::Text }, visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.text(Target::of(&visitor), visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.text(Target::Text, visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.text(Target::Text, visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.text(Target::Text, visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.scalar(&visitor)? {
            Scalar::Bytes(it) => visitor.visit_borrowed_bytes(it),
            Scalar::Text(it) => visitor.visit_borrowed_bytes(it.as_bytes()),
            Scalar::Uuid(it) => visitor.visit_bytes(&it.to_be_bytes()),
            _ => Err(Misfit::needs("bytes")),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if matches!(self.value, Value::Null) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value> {
        if name == Request::MARKER
            && let Scalar::DateTime(DateTime { nanos, is_utc: true }) = self.scalar(&visitor)?
        {
            // Rounded down, as a time in text is.
            return visitor.visit_i128(nanos.div_euclid(MILLISECOND.into()));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.node.schema, self.value) {
            (Schema::Array(array), Value::Array(items)) => {
                Items::visit(items.iter().map(|it| self.part(it, &array.items)), visitor)
            }
            (_, Value::Bytes(bytes) | Value::Fixed(_, bytes)) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.scalar(&visitor).and(Err(Misfit::needs(&visitor as &dyn Expected))),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        match self.value {
            Value::Record(_) => Items::visit(self.fields().map(|(_, it)| it), visitor),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.entries(&[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value> {
        self.entries(fields, visitor)
    }

    /// A variant is named by a symbol or a text, or else by the type of a union's branch.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value> {
        let known = |name: &str| {
            let exact = variants.iter().find(|it| **it == name);
            exact.or_else(|| variants.iter().find(|it| is_alike(it, name))).copied()
        };
        if let Value::Enum(_, symbol) | Value::String(symbol) = self.value
            && !(self.is_choice && known(&self.node.name()).is_some())
        {
            return visitor
                .visit_enum(BorrowedStrDeserializer::new(known(symbol).unwrap_or(symbol)));
        }
        let branch = self.node.name();
        visitor.visit_enum(Variant(known(&branch).map_or(Cow::Owned(branch), Cow::Borrowed), self))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}

struct Items<I> {
    items: I,
    taken: usize,
}

impl<'de, I: ExactSizeIterator<Item = Datum<'de>>> Items<I> {
    fn visit<V: Visitor<'de>>(items: I, visitor: V) -> Result<V::Value> {
        let mut items = Self { items, taken: 0 };
        let value = visitor.visit_seq(&mut items)?;
        match items.items.len() {
            0 => Ok(value),
            _ => Err(Misfit::needs(format_args!("only {} elements", items.taken))),
        }
    }
}

impl<'de, I: ExactSizeIterator<Item = Datum<'de>>> de::SeqAccess<'de> for Items<I> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(item) = self.items.next() else { return Ok(None) };
        self.taken += 1;
        item.give(seed).map(Some).map_err(|it| it.within(format_args!("[{}]", self.taken - 1)))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.items.len())
    }
}

struct Entries<'de, I> {
    entries: I,
    value: Option<(&'de str, Datum<'de>)>,
}

impl<'de, I: Iterator<Item = (&'de str, Datum<'de>)>> de::MapAccess<'de> for Entries<'de, I> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.value = self.entries.next();
        self.value.map(|(key, _)| seed.deserialize(Key(key))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (key, value) =
            self.value.take().ok_or_else(|| Misfit::new("whose entries are over"))?;
        value.give(seed).map_err(|misfit| misfit.within(key))
    }
}

/// The name of a field or the key of a map, which in Avro is always text.
struct Key<'de>(&'de str);

macro_rules! parsed_keys {
    ($($method:ident: $visit:ident;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(self.0.parse().map_err(|_| Misfit::new(format_args!("whose key {:?} is of another type", self.0)))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Key<'de> {
    type Error = Misfit;

    parsed_keys! {
        deserialize_bool: visit_bool;
        deserialize_i8: visit_i8;
        deserialize_i16: visit_i16;
        deserialize_i32: visit_i32;
        deserialize_i64: visit_i64;
        deserialize_u8: visit_u8;
        deserialize_u16: visit_u16;
        deserialize_u32: visit_u32;
        deserialize_u64: visit_u64;
    }

    serde::forward_to_deserialize_any! {
        i128 u128 f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct map
        struct identifier ignored_any
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, visitor: V) -> Result<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }
}

/// The name of a variant, and its content.
struct Variant<'de>(Cow<'de, str>, Datum<'de>);

impl<'de> de::EnumAccess<'de> for Variant<'de> {
    type Error = Misfit;
    type Variant = Datum<'de>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Datum<'de>)> {
        Ok((seed.deserialize(CowStrDeserializer::<Misfit>::new(self.0))?, self.1))
    }
}

impl<'de> de::VariantAccess<'de> for Datum<'de> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        let mut fields = self.fields();
        match fields.next() {
            Some((field, content)) if field.name == FIRST_ELEMENT && fields.len() == 0 => {
                content.give(seed)
            }
            _ => self.give(seed),
        }
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.entries(fields, visitor)
    }
}
