//! [`Cell`] as a serde `Deserializer`: what a field gets for each type that it can ask for.

use chainfuse_core::time::Request;
use serde::de::value::SeqDeserializer;
use serde::de::{self, Deserializer, Visitor};

use super::access::{Entries, Fields, Items, variant};
use super::cell::Cell;
use super::rounding::Number;
use crate::logical::calendar::{Interval, MILLISECOND};
use crate::logical::misfit::{Misfit, Result};
use crate::logical::scalar::{Scalar, unfit};
use crate::logical::target::{Target, is_window};
use crate::parquet::column::{Data, Logical, span};

impl<'a> Cell<'a> {
    /// Like [`scalar`](Self::scalar), with a time as a count if the field has a unit for it.
    #[inline]
    fn number(self, visitor: &dyn de::Expected) -> Result<Scalar<'a>> {
        let scalar = self.scalar(visitor)?;
        if let Scalar::Date(_) | Scalar::DateTime(_) = scalar
            && let Target::Epoch { unit } = self.target(visitor)
        {
            return scalar.to_count(unit).unwrap_or(Ok(scalar));
        }
        Ok(scalar)
    }

    fn target(self, visitor: &dyn de::Expected) -> Target {
        match Target::of(visitor) {
            Target::Buffer => self.column.target.unwrap_or(Target::Buffer),
            target => target,
        }
    }

    #[inline]
    fn text<V: Visitor<'a>>(self, target: Target, visitor: V) -> Result<V::Value> {
        let text = self.scalar(&visitor)?.to_text(target)?;
        let outcome = match text {
            std::borrow::Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            std::borrow::Cow::Owned(text) => visitor.visit_string(text),
        };
        outcome.map_err(|misfit| if target.as_text().is_some() { unfit(target) } else { misfit })
    }

    /// Gives `visitor` the items of a list, the fields of a struct in their order, or bytes.
    fn sequence<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match &self.column.data {
            Data::List { ends, item, .. } if !self.is_null() => {
                Items::visit(span(ends, self.slot).map(|slot| self.at(item, slot)), None, visitor)
            }
            Data::Struct(fields) if !self.is_null() => {
                let cells = fields.iter().map(|field| self.at(field, self.slot));
                Items::visit(cells, Some(fields), visitor)
            }
            _ => match self.scalar(&visitor)? {
                Scalar::Bytes(bytes) => {
                    SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
                }
                Scalar::Uuid(it) => {
                    SeqDeserializer::new(it.to_be_bytes().into_iter()).deserialize_any(visitor)
                }
                _ => Err(Misfit::needs(&visitor as &dyn de::Expected)),
            },
        }
    }

    /// Gives `visitor` the fields of a struct, or the entries of a map or of a list of pairs.
    #[inline]
    fn entries<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match &self.column.data {
            Data::Struct(_) if !self.is_null() => visitor.visit_map(Fields::new(self.fields())),
            Data::List { ends, item, .. } if !self.is_null() => match &item.data {
                Data::Struct(pair) if pair.len() == 2 => {
                    visitor.visit_map(Entries::new(self, pair, span(ends, self.slot)))
                }
                _ => Err(Misfit::needs(&visitor as &dyn de::Expected)),
            },
            _ => self.scalar(&visitor).and(Err(Misfit::needs(&visitor as &dyn de::Expected))),
        }
    }

    /// Gives `visitor` the value in its own type, or as text if serde has none for it.
    fn natural<V: Visitor<'a>>(self, target: Target, visitor: V) -> Result<V::Value> {
        let is_json = target == Target::Json;
        match self.scalar(&visitor)? {
            Scalar::Bool(it) => visitor.visit_bool(it),
            Scalar::Int(it) => visit_integer(it, visitor),
            Scalar::F32(it) if it.is_finite() || !is_json => visitor.visit_f32(it),
            Scalar::F64(it) if it.is_finite() || !is_json => visitor.visit_f64(it),
            Scalar::F32(_) | Scalar::F64(_) => Err(Misfit::new("which JSON has no number for")),
            Scalar::Bytes(it) if !is_json => visitor.visit_borrowed_bytes(it),
            Scalar::Bytes(it) if str::from_utf8(it).is_err() => self.sequence(visitor),
            // The ends of time, which a window can have, have no year.
            Scalar::DateTime(it) if matches!(target, Target::Timestamp | Target::Buffer) => {
                match it.count(MILLISECOND) {
                    Some(end) if end == i64::MIN.into() => visitor.visit_i64(i64::MIN),
                    Some(end) if end == i64::MAX.into() => visitor.visit_i64(i64::MAX),
                    _ => self.text(Target::Text, visitor),
                }
            }
            _ => self.text(Target::Text, visitor),
        }
    }
}

/// serde's buffer has no integers of 128 bits.
fn visit_integer<'a, V: Visitor<'a>>(integer: i128, visitor: V) -> Result<V::Value> {
    match u64::try_from(integer) {
        Ok(it) => visitor.visit_u64(it),
        Err(_) => visitor.visit_i64(Scalar::Int(integer).to_integer()?),
    }
}

fn parse<'a, T>(
    json: &'a str,
    read: impl FnOnce(
        &mut serde_json::Deserializer<serde_json::de::StrRead<'a>>,
    ) -> serde_json::Result<T>,
) -> Result<T> {
    let mut parser = serde_json::Deserializer::from_str(json);
    read(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        if error.is_data() {
            de::Error::custom(error)
        } else {
            Misfit::new("which is not valid JSON, or is nested too deeply")
        }
    })
}

/// Defines methods that leave a column of JSON to `serde_json`, and evaluate their body for any other.
macro_rules! unless_json {
    ($cell:ident, $visitor:ident, takes_text: $takes_text:literal;
        $($method:ident($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* $visitor: V) -> Result<V::Value> {
            let $cell = self;
            match $cell.json($takes_text) {
                Some(json) => parse(json, |parser| parser.$method($($argument,)* $visitor)),
                None => $body,
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Misfit;

    unless_json! { cell, visitor, takes_text: true;
        deserialize_bool() => { let it = cell.scalar(&visitor)?.to_bool()?; visitor.visit_bool(it) };
        deserialize_i8() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_i8(it) };
        deserialize_i16() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_i16(it) };
        deserialize_i32() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_i32(it) };
        deserialize_i64() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_i64(it) };
        deserialize_i128() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_i128(it) };
        deserialize_u8() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_u8(it) };
        deserialize_u16() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_u16(it) };
        deserialize_u32() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_u32(it) };
        deserialize_u64() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_u64(it) };
        deserialize_u128() => { let it = cell.number(&visitor)?.to_integer()?; visitor.visit_u128(it) };
        deserialize_f32() => { let it = cell.scalar(&visitor)?.to_f32()?; visitor.visit_f32(it) };
        deserialize_f64() => { let it = cell.scalar(&visitor)?.to_f64()?; visitor.visit_f64(it) };
        deserialize_char() => match cell.column.data {
            // Earlier releases wrote a `char` as its code point.
            Data::Leaf(Logical::Int { bits: 32, is_signed: false }, _) => {
                let letter = char::from_u32(cell.scalar(&visitor)?.to_integer()?);
                visitor.visit_char(letter.ok_or_else(|| Misfit::needs("a character"))?)
            }
            _ => cell.text(Target::Text, visitor),
        };
        deserialize_string() => cell.text(Target::Text, visitor);
        deserialize_identifier() => cell.text(Target::Text, visitor);
        deserialize_str() => cell.text(cell.target(&visitor), visitor);
        deserialize_byte_buf() => cell.deserialize_bytes(visitor);
        deserialize_bytes() => match cell.column.data {
            Data::List { .. } => cell.sequence(visitor),
            _ => match cell.scalar(&visitor)? {
                Scalar::Bytes(it) => visitor.visit_borrowed_bytes(it),
                Scalar::Text(it) => visitor.visit_borrowed_bytes(it.as_bytes()),
                Scalar::Uuid(it) => visitor.visit_bytes(&it.to_be_bytes()),
                _ => Err(Misfit::needs("bytes")),
            },
        };
    }

    unless_json! { cell, visitor, takes_text: false;
        deserialize_unit_struct(_name: &'static str) => cell.deserialize_unit(visitor);
        // Where a null stands for something else, the sink stores `()` as true.
        deserialize_unit() => match cell.scalar(&visitor) {
            Ok(Scalar::Bool(true)) => visitor.visit_unit(),
            _ if cell.is_null() => visitor.visit_unit(),
            _ => Err(Misfit::needs("null")),
        };
        deserialize_seq() => cell.sequence(visitor);
        deserialize_tuple(_length: usize) => cell.sequence(visitor);
        deserialize_tuple_struct(_name: &'static str, _length: usize) => cell.sequence(visitor);
        deserialize_map() => cell.entries(visitor);
        deserialize_struct(name: &'static str, _fields: &'static [&'static str]) => {
            match cell.column.data {
                Data::Leaf(Logical::Interval, _) if name == "Duration" => duration(cell, visitor),
                _ if is_window::<V::Value>() => window(cell, visitor),
                _ => cell.entries(visitor),
            }
        };
        deserialize_enum(_name: &'static str, _variants: &'static [&'static str]) => {
            variant(cell, visitor)
        };
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_null() {
            return visitor.visit_unit();
        }
        match self.column.data {
            Data::Struct(_) | Data::List { is_map: true, .. } => return self.entries(visitor),
            Data::List { .. } => return self.sequence(visitor),
            Data::Leaf(..) => {}
        }
        let target = self.target(&visitor);
        if let Some(json) = self.json(matches!(target, Target::Text | Target::Decimal)) {
            return parse(json, |parser| parser.deserialize_any(visitor));
        }
        if self.column.is_watched
            && let Some(attempt) = self.attempt
            && Target::of(&visitor) == Target::Buffer
        {
            match attempt.numbers.pass(&self.scalar(&visitor)?)? {
                Some(Number::Int(it)) => return visit_integer(it, visitor),
                Some(Number::Float(it)) => return visitor.visit_f64(it),
                None => {}
            }
        }
        match target {
            Target::Bool => self.deserialize_bool(visitor),
            Target::Int { bits, is_signed } => match (bits, is_signed) {
                (8, true) => self.deserialize_i8(visitor),
                (16, true) => self.deserialize_i16(visitor),
                (32, true) => self.deserialize_i32(visitor),
                (_, true) => self.deserialize_i64(visitor),
                (8, false) => self.deserialize_u8(visitor),
                (16, false) => self.deserialize_u16(visitor),
                (32, false) => self.deserialize_u32(visitor),
                (_, false) => self.deserialize_u64(visitor),
            },
            Target::Epoch { .. } => self.deserialize_i64(visitor),
            Target::F32 => self.deserialize_f32(visitor),
            Target::F64 => self.deserialize_f64(visitor),
            Target::List => self.sequence(visitor),
            Target::Text | Target::Enum => self.text(Target::Text, visitor),
            _ if target.as_text().is_some() => self.text(target, visitor),
            _ => self.natural(target, visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name == Request::MARKER
            && let Scalar::DateTime(time) = self.scalar(&visitor)?
            && time.is_utc
        {
            // Rounded down, as a time in text is. A division of 128 bits is many times slower.
            let millis = i64::try_from(time.nanos).map_or_else(
                |_| time.nanos.div_euclid(MILLISECOND.into()),
                |nanos| nanos.div_euclid(MILLISECOND).into(),
            );
            return visitor.visit_i128(millis);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }
}

/// An interval as the seconds and nanoseconds of a `std::time::Duration`.
fn duration<'de, V: Visitor<'de>>(cell: Cell<'de>, visitor: V) -> Result<V::Value> {
    let Scalar::Interval(Interval { months: 0, days, millis }) = cell.scalar(&visitor)? else {
        return Err(Misfit::new("whose months have no fixed length"));
    };
    let (days, millis) = (u64::from(days), u64::from(millis));
    let parts = [days * 86_400 + millis / 1000, millis % 1000 * 1_000_000];
    SeqDeserializer::new(parts.into_iter()).deserialize_any(visitor)
}

/// A window, of which a bound that is null is that end of time.
fn window<'de, V: Visitor<'de>>(cell: Cell<'de>, visitor: V) -> Result<V::Value> {
    let millis = |name, end: i64| {
        let bound = cell.at(cell.column.child(name).filter(|_| !cell.is_null())?, cell.slot);
        match bound.scalar(&visitor) {
            Ok(Scalar::DateTime(time)) if time.is_utc => time.count(MILLISECOND),
            _ => bound.is_null().then_some(end.into()),
        }
    };
    match (millis("start", i64::MIN), millis("end", i64::MAX)) {
        (Some(start), Some(end)) => {
            SeqDeserializer::new([start, end].into_iter()).deserialize_any(visitor)
        }
        _ => cell.entries(visitor),
    }
}
