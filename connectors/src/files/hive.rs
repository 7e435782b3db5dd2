//! Hive-style partitioning: a folder named `column=value` supplies that field to the records of all
//! the files below it.
//!
//! Spark, pandas and `DuckDB` write this layout. Any format gets these fields by wrapping its
//! deserializer with [`Partitions::after`].

use std::cell;
use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::cells::{Cell, CellKind, Context, Hint, Notation, Reading};
use super::columns::Layout;

/// The value that stands for null.
pub const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The most combinations of readings that are tried for one record.
const MOST_ATTEMPTS: usize = 256;

/// The columns that the folders above one file give a record.
#[derive(Default)]
pub struct Partitions {
    columns: Vec<Column>,
    context: Context,
}

struct Column {
    /// The name of the record's field.
    name: String,
    folder: String,
    text: String,
    kind: CellKind,
    hint: Hint,
    /// Whether the current record has this field in the file itself, which then wins.
    is_in_file: cell::Cell<bool>,
}

impl Partitions {
    /// The partition columns of the file at `path` that a record of this `layout` has a use for.
    pub fn of(path: &Path, layout: Layout) -> Result<Self, String> {
        let folders = path.parent().into_iter().flatten().filter_map(|folder| folder.to_str());
        let mut columns = Vec::<Column>::new();
        for folder in folders.filter(|_| layout != Layout::Positions) {
            let Some((title, value)) = folder.split_once('=').filter(|it| !it.0.is_empty()) else {
                continue;
            };
            let title = percent_decode_str(title).decode_utf8_lossy();
            let name = layout.names([&*title].into_iter())?.remove(0);
            if !layout.takes(&name) {
                continue;
            }
            let text = percent_decode_str(value).decode_utf8().map_err(|_| {
                format!("the escapes in the name of the folder {folder:?} are not valid UTF-8")
            })?;
            let (text, kind) = match value {
                NULL => (String::new(), CellKind::Null),
                "" => (String::new(), CellKind::Text),
                _ => (text.into_owned(), CellKind::Field),
            };
            // The folder that is nearest to the file wins.
            columns.retain(|column| column.name != name);
            let (hint, is_in_file) = Default::default();
            columns.push(Column { name, folder: folder.to_owned(), text, kind, hint, is_in_file });
        }
        Ok(Self { columns, context: Context::new(Notation::POINT, Vec::new()) })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Leaves the field with this name to the file, even in records that do not have it.
    #[cfg(feature = "parquet")]
    pub fn remove(&mut self, name: &str) {
        self.columns.retain(|column| column.name != name);
    }

    /// Whether a folder fills the field with this name.
    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }

    /// Wraps `record` so that it yields its own fields, and then the partition columns that it
    /// lacks.
    pub fn after<D>(&self, record: D) -> WithPartitions<'_, D> {
        WithPartitions { inner: record, partitions: self }
    }

    /// Deserializes a record with `attempt`, which wraps its input with [`after`](Self::after).
    ///
    /// Inside a `flatten` nothing says whether `year=2024` is a number or text. So each combination
    /// of readings is tried, and the one that fits is tried first for the next record.
    pub fn read<T, E>(&mut self, mut attempt: impl FnMut(&Self) -> Result<T, E>) -> Result<T, E> {
        let error = match attempt(self) {
            Err(error) if !self.is_empty() => error,
            outcome => return outcome,
        };
        let before: Vec<_> = self.columns.iter().map(|column| column.hint.reading).collect();
        let choices: Vec<_> = self.columns.iter().map(|column| self.choices(column)).collect();
        let count = choices.iter().fold(1, |count, it| it.len().saturating_mul(count));
        for mut number in 0..if count > 1 { count.min(MOST_ATTEMPTS) } else { 0 } {
            for (column, choices) in self.columns.iter_mut().zip(&choices) {
                column.hint.reading = choices[number % choices.len()];
                number /= choices.len();
            }
            if let Ok(record) = attempt(self) {
                return Ok(record);
            }
        }
        self.columns.iter_mut().zip(before).for_each(|(column, it)| column.hint.reading = it);
        Err(error)
    }

    fn choices(&self, column: &Column) -> Vec<Option<Reading>> {
        if !column.hint.is_untyped.get() {
            return vec![None];
        }
        self.context.cell(&column.text, column.kind).readings().into_iter().map(Some).collect()
    }
}

/// Wraps a deserializer or a visitor, to append the partition columns to the entries of a record.
pub struct WithPartitions<'a, T> {
    inner: T,
    partitions: &'a Partitions,
}

/// Forwards `Deserializer` methods. With `filled` the visitor is wrapped too, since it may be given
/// named fields.
macro_rules! requests {
    ($wrap:ident: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method($($name,)* requests!(@$wrap self.partitions, visitor))
        }
    )*};
    (@filled $partitions:expr, $visitor:ident) => { $partitions.after($visitor) };
    (@plain $partitions:expr, $visitor:ident) => { $visitor };
}

/// Forwards the `Visitor` methods for a record that has no named fields.
macro_rules! visits {
    ($($method:ident($($name:ident: $type:ty)?))*) => {$(
        fn $method<E: de::Error>(self $(, $name: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($name)?)
        }
    )*};
}

impl<'de, 'a: 'de, D: Deserializer<'de>> Deserializer<'de> for WithPartitions<'a, D> {
    type Error = D::Error;

    requests! { filled:
        deserialize_any() deserialize_map() deserialize_option()
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }

    requests! { plain:
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_i128() deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_u128() deserialize_f32() deserialize_f64() deserialize_char() deserialize_str()
        deserialize_string() deserialize_bytes() deserialize_byte_buf() deserialize_unit()
        deserialize_unit_struct(name: &'static str) deserialize_seq() deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize) deserialize_identifier()
        deserialize_enum(name: &'static str, variants: &'static [&'static str]) deserialize_ignored_any()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        visitor.visit_newtype_struct(self)
    }
}

impl<'de, 'a: 'de, V: Visitor<'de>> Visitor<'de> for WithPartitions<'a, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    visits! {
        visit_bool(value: bool) visit_i64(value: i64) visit_u64(value: u64) visit_f64(value: f64)
        visit_str(value: &str) visit_unit() visit_none()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<V::Value, A::Error> {
        self.inner.visit_seq(elements)
    }

    fn visit_some<D: Deserializer<'de>>(self, record: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.partitions.after(record))
    }

    fn visit_map<A: MapAccess<'de>>(self, own: A) -> Result<V::Value, A::Error> {
        let Partitions { columns, context } = self.partitions;
        for column in columns {
            column.is_in_file.set(false);
        }
        self.inner.visit_map(Entries { own: Some(own), columns, context })
    }
}

struct Entries<'a, A> {
    /// The record's own entries. `None` once they have ended.
    own: Option<A>,
    columns: &'a [Column],
    context: &'a Context,
}

impl<'de, 'a: 'de, A: MapAccess<'de>> MapAccess<'de> for Entries<'a, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let mut seed = Some(seed);
        if let Some(own) = &mut self.own {
            if let Some(key) = own.next_key_seed(Key { seed: &mut seed, columns: self.columns })? {
                return Ok(Some(key));
            }
            self.own = None;
        }
        while self.columns.first().is_some_and(|column| column.is_in_file.get()) {
            self.columns = &self.columns[1..];
        }
        let key = seed.zip(self.columns.first());
        key.map(|(seed, column)| seed.deserialize(StrDeserializer::new(&column.name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        if let Some(own) = &mut self.own {
            return own.next_value_seed(seed);
        }
        let column = self.columns.split_off_first();
        let Column { folder, text, kind, hint, .. } =
            column.ok_or_else(|| de::Error::custom("a value has no name"))?;
        seed.deserialize(Cell { text, kind: *kind, hint, context: self.context }).map_err(
            |problem| {
                de::Error::custom(format_args!(
                    "the folder {folder:?} does not fit its field: {problem}"
                ))
            },
        )
    }
}

/// Passes one of the record's own field names on to `seed`, and notes that no folder is to fill
/// that field.
struct Key<'a, S> {
    seed: &'a mut Option<S>,
    columns: &'a [Column],
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Key<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<S::Value, D::Error> {
        key.deserialize_identifier(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for Key<'_, S> {
    type Value = S::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a field")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<S::Value, E> {
        self.columns.iter().filter(|it| it.name == name).for_each(|it| it.is_in_file.set(true));
        let seed = self.seed.take().ok_or_else(|| E::custom("a field has two names"))?;
        seed.deserialize(StrDeserializer::new(name))
    }
}
