//! Records out of [`Column`]s.

use std::fmt::{self, Display};
use std::ops::Range;

use chainfuse_core::time::Request;
use serde::de::value::{SeqDeserializer, StrDeserializer, UnitDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde::{Serialize, Serializer};

use super::calendar::{Interval, MILLISECOND};
use super::column::{Column, Data, Logical, Null, span};
use super::misfit::Misfit;
use super::scalar::{Scalar, unfit};
use super::target::{Target, is_window};

type Result<T, E = Misfit> = std::result::Result<T, E>;

/// One slot of a column, as a deserializer. It serializes and displays as JSON.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    column: &'a Column,
    slot: usize,
    /// A field of the struct that is left out, to see whether it is what the record refuses.
    hidden: Option<&'a Column>,
}

impl<'a> Cell<'a> {
    pub fn new(column: &'a Column, slot: usize) -> Self {
        Self { column, slot, hidden: None }
    }

    /// Calls `deserialize` with this row, and sees to it that a misfit names its column.
    #[inline]
    pub fn record<T>(self, deserialize: impl Fn(Self) -> Result<T>) -> Result<T> {
        deserialize(self).map_err(|misfit| self.locate(misfit, &|row| deserialize(row).err()))
    }

    /// A misfit in serde's buffer comes with no column. It is in one without which the outcome differs.
    #[cold]
    fn locate(self, misfit: Misfit, attempt: &dyn Fn(Self) -> Option<Misfit>) -> Misfit {
        if misfit.has_path() {
            return misfit;
        }
        if let Some(field) = misfit.missing() {
            return match self.column.child(field) {
                Some(_) => Misfit::needs("a value").of("null").within(field),
                None => misfit,
            };
        }
        let matters = |field: &&'a Column| {
            attempt(Self { hidden: Some(field), ..self }).as_ref() != Some(&misfit)
        };
        let mut suspects: Vec<_> = self.column.children().iter().filter(matters).collect();
        if suspects.iter().any(|field| field.target.is_some()) {
            suspects.retain(|field| field.target.is_some());
        }
        match suspects[..] {
            [] => misfit.of(self),
            [only] => misfit.of(Self::new(only, self.slot)).within(&only.name),
            _ => {
                let names: Vec<_> = suspects.iter().map(|field| &*field.name).collect();
                misfit.of("a value").within(names.join("` or `"))
            }
        }
    }

    #[inline]
    fn is_null(self) -> bool {
        !self.column.present[self.slot] || matches!(self.column.data, Data::Leaf(Logical::Null, _))
    }

    #[inline]
    fn scalar(self, visitor: &dyn de::Expected) -> Result<Scalar<'a>> {
        match &self.column.data {
            _ if self.is_null() => Err(Misfit::new("and the field is no `Option`")),
            Data::Leaf(logical, values) => Ok(Scalar::at(*logical, values, self.slot)),
            _ => Err(Misfit::needs(visitor)),
        }
    }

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

    /// The JSON in this slot, unless it is a document that the field `takes_text` of.
    #[inline]
    fn json(self, takes_text: bool) -> Option<&'a str> {
        let Data::Leaf(logical @ (Logical::Json | Logical::Serialized), values) = &self.column.data
        else {
            return None;
        };
        match Scalar::at(*logical, values, self.slot) {
            _ if self.is_null() || takes_text && *logical == Logical::Json => None,
            Scalar::Text(text) => Some(text),
            _ => None,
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

    fn fields(self) -> impl Iterator<Item = Self> {
        let is_shown = move |field: &&Column| {
            (field.null != Null::Absent || field.present[self.slot])
                && !self.hidden.is_some_and(|hidden| std::ptr::eq(hidden, *field))
        };
        self.column.children().iter().filter(is_shown).map(move |it| Self::new(it, self.slot))
    }

    /// Gives `visitor` the items of a list, the fields of a struct in their order, or bytes.
    fn sequence<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match &self.column.data {
            Data::List { ends, item, .. } if !self.is_null() => {
                Items::visit(span(ends, self.slot).map(|slot| Self::new(item, slot)), None, visitor)
            }
            Data::Struct(fields) if !self.is_null() => {
                let cells = fields.iter().map(|field| Self::new(field, self.slot));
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
            Data::Struct(_) if !self.is_null() => {
                visitor.visit_map(Fields { rest: self.fields(), value: None })
            }
            Data::List { ends, item, .. } if !self.is_null() => match &item.data {
                Data::Struct(pair) if pair.len() == 2 => {
                    visitor.visit_map(Entries { pair, slots: span(ends, self.slot), slot: 0 })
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
            Scalar::Int(it) => match u64::try_from(it) {
                Ok(it) => visitor.visit_u64(it),
                Err(_) => visitor.visit_i64(Scalar::Int(it).to_integer()?),
            },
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

    #[inline]
    fn give<S: DeserializeSeed<'a>>(self, seed: S, name: impl Display) -> Result<S::Value> {
        seed.deserialize(self).map_err(|misfit| misfit.of(self).within(name))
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
        match target {
            Target::Bool => self.deserialize_bool(visitor),
            Target::Int { is_signed: false, .. } => self.deserialize_u64(visitor),
            Target::Int { .. } | Target::Epoch { .. } => self.deserialize_i64(visitor),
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
        let bound = Cell::new(cell.column.child(name).filter(|_| !cell.is_null())?, cell.slot);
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

/// A variant is its name, or the one field of a struct that is not null.
fn variant<'de, V: Visitor<'de>>(cell: Cell<'de>, visitor: V) -> Result<V::Value> {
    if !matches!(cell.column.data, Data::Struct(_)) || cell.is_null() {
        let name = cell.scalar(&visitor)?.to_text(Target::Text)?;
        return visitor.visit_enum(StrDeserializer::new(&name));
    }
    let mut filled = cell.fields().filter(|field| !field.is_null());
    match (filled.next(), filled.next()) {
        (Some(only), None) => {
            visitor.visit_enum(only).map_err(|it| it.of(only).within(&only.column.name))
        }
        _ => Err(Misfit::needs("exactly one variant")),
    }
}

impl<'de> de::EnumAccess<'de> for Cell<'de> {
    type Error = Misfit;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<Misfit>::new(&self.column.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Cell<'de> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<()> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        // A null would mean another variant, so a `None` within this one is JSON's.
        match self.json(true) {
            Some("null") => seed.deserialize(UnitDeserializer::new()),
            _ => seed.deserialize(self),
        }
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}

struct Items<'a, I> {
    rest: std::iter::Enumerate<I>,
    /// The fields that the items are, if they are not those of a list.
    fields: Option<&'a [Column]>,
}

impl<'de, I: ExactSizeIterator<Item = Cell<'de>>> Items<'de, I> {
    fn visit<V: Visitor<'de>>(
        cells: I,
        fields: Option<&'de [Column]>,
        visitor: V,
    ) -> Result<V::Value> {
        let (count, mut items) = (cells.len(), Self { rest: cells.enumerate(), fields });
        let value = visitor.visit_seq(&mut items)?;
        match items.rest.len() {
            0 => Ok(value),
            left => Err(Misfit::needs(format_args!("a length of {}, not {count}", count - left))),
        }
    }
}

impl<'de, I: ExactSizeIterator<Item = Cell<'de>>> de::SeqAccess<'de> for Items<'de, I> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((place, cell)) = self.rest.next() else { return Ok(None) };
        match self.fields {
            Some(fields) => cell.give(seed, &fields[place].name).map(Some),
            None => cell.give(seed, format_args!("[{place}]")).map(Some),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

struct Fields<'a, I> {
    rest: I,
    value: Option<Cell<'a>>,
}

impl<'de, I: Iterator<Item = Cell<'de>>> de::MapAccess<'de> for Fields<'de, I> {
    type Error = Misfit;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.value = self.rest.next();
        let name = |cell: Cell<'de>| {
            seed.deserialize(Name(&cell.column.name))
                .map_err(|it| it.of(cell).within(&cell.column.name))
        };
        self.value.map(name).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let cell = self.value.take().ok_or_else(|| Misfit::needs("its key first"))?;
        cell.give(seed, &cell.column.name)
    }
}

/// The name of a column as a key, which may be a newtype or an enum.
struct Name<'a>(&'a str);

impl<'de> Deserializer<'de> for Name<'de> {
    type Error = Misfit;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

struct Entries<'a> {
    /// The columns of the keys and of the values.
    pair: &'a [Column],
    slots: Range<usize>,
    slot: usize,
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(slot) = self.slots.next() else { return Ok(None) };
        self.slot = slot;
        Cell::new(&self.pair[0], slot).give(seed, "key").map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let [key, value] = [0, 1].map(|side| Cell::new(&self.pair[side], self.slot));
        value.give(seed, format_args!("[{key}]"))
    }
}

/// For messages and dead letters. What JSON has no type for is text, and a map is a list of its entries.
impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.column.data {
            _ if self.is_null() => serializer.serialize_none(),
            Data::Struct(_) => {
                serializer.collect_map(self.fields().map(|it| (&*it.column.name, it)))
            }
            Data::List { ends, item, .. } => {
                serializer.collect_seq(span(ends, self.slot).map(|slot| Cell::new(item, slot)))
            }
            Data::Leaf(logical, values) => match Scalar::at(*logical, values, self.slot) {
                Scalar::Bool(it) => serializer.serialize_bool(it),
                Scalar::Int(it) => serializer.serialize_i128(it),
                Scalar::F32(it) if it.is_finite() => serializer.serialize_f32(it),
                Scalar::F64(it) if it.is_finite() => serializer.serialize_f64(it),
                other => serializer.collect_str(&other),
            },
        }
    }
}

impl Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
