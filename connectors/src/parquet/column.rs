//! Rows in memory, a column at a time.
//!
//! As in Arrow, a null takes up a slot, so any row can be reached by its index.

use std::ops::Range;
use std::sync::Arc;

use parquet::data_type::Int96;

use crate::logical::target::Target;

/// A column's type and its slots. A row is a slot of a struct column.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: Arc<str>,
    pub null: Null,
    /// The type of its field, where serde's buffer for `flatten` and tags hides that from a deserializer.
    pub target: Option<Target>,
    /// Whether a float may read it without that being its target, so that records are checked for rounding.
    pub is_watched: bool,
    /// Whether a record may be made even if the field refuses its value, as within a flattened `Option`.
    pub may_be_dropped: bool,
    /// For each slot, whether it is not null.
    pub present: Vec<bool>,
    pub data: Data,
}

/// What a null in a column stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Null {
    /// The column is required.
    Never,
    None,
    /// The record has no such field, as after `skip_serializing_if`.
    Absent,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Data {
    Leaf(Logical, Values),
    Struct(Vec<Column>),
    /// The items of a map are structs of a key and a value.
    List {
        ends: Vec<usize>,
        item: Box<Column>,
        is_map: bool,
    },
}

/// What the values of a leaf mean. A `unit` is a number of nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    /// No more than their physical type says.
    Plain,
    Null,
    Int {
        bits: u8,
        is_signed: bool,
    },
    Float16,
    Decimal {
        precision: i32,
        scale: i32,
    },
    Text,
    /// Documents, which a `String` takes as they are.
    Json,
    /// The field's own value as JSON, since no other column can hold its type.
    Serialized,
    Uuid,
    Date,
    Time {
        unit: i64,
    },
    Timestamp {
        unit: i64,
        is_utc: bool,
    },
    Interval,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Values {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(ByteStrings),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ByteStrings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl ByteStrings {
    pub fn of<'a>(strings: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> Self {
        let bytes = Vec::with_capacity(strings.clone().map(<[u8]>::len).sum());
        let mut all = Self { bytes, ends: Vec::with_capacity(strings.len()) };
        strings.for_each(|string| all.push(string));
        all
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[span(&self.ends, index)]
    }
}

/// The items of slot `index`.
pub fn span(ends: &[usize], index: usize) -> Range<usize> {
    index.checked_sub(1).map_or(0, |previous| ends[previous])..ends[index]
}

/// Evaluates `$body` with the vector of any fixed-width `Values`, and `$bytes` for the others.
macro_rules! with_vector {
    ($values:expr, $vector:ident => $body:expr, $strings:ident => $bytes:expr) => {
        match $values {
            Values::Bool($vector) => $body,
            Values::Int32($vector) => $body,
            Values::Int64($vector) => $body,
            Values::Int96($vector) => $body,
            Values::Float($vector) => $body,
            Values::Double($vector) => $body,
            Values::Bytes($strings) => $bytes,
        }
    };
}

impl Values {
    /// Makes slots for the nulls among them. There is nothing unless `present` counts as many values.
    pub fn spread(mut self, present: &[bool]) -> Option<Self> {
        /// A null repeats the element before it, which among the ends of strings makes an empty one.
        fn spread<T: Copy + Default>(dense: &mut Vec<T>, present: &[bool]) -> Option<()> {
            if dense.len() != present.iter().filter(|&&it| it).count() {
                return None;
            }
            if dense.len() < present.len() {
                let (mut values, mut last) = (dense.iter(), T::default());
                let slot = |&is_present: &bool| {
                    if is_present && let Some(value) = values.next() {
                        last = *value;
                    }
                    last
                };
                *dense = present.iter().map(slot).collect();
            }
            Some(())
        }
        with_vector!(&mut self, it => spread(it, present), it => spread(&mut it.ends, present))?;
        Some(self)
    }
}

impl Column {
    /// A required column without a name or slots.
    pub fn new(data: Data) -> Self {
        Self {
            name: Arc::default(),
            null: Null::Never,
            target: None,
            is_watched: false,
            may_be_dropped: false,
            present: Vec::new(),
            data,
        }
    }

    /// A leaf of the physical type that Parquet prescribes for `logical`.
    pub fn leaf(logical: Logical) -> Self {
        let values = match logical {
            Logical::Null
            | Logical::Date
            | Logical::Int { bits: ..=32, .. }
            | Logical::Decimal { precision: ..=9, .. } => Values::Int32(Vec::new()),
            Logical::Int { .. }
            | Logical::Timestamp { .. }
            | Logical::Decimal { precision: ..=18, .. } => Values::Int64(Vec::new()),
            _ => Values::Bytes(ByteStrings::default()),
        };
        Self::new(Data::Leaf(logical, values))
    }

    pub fn plain(values: Values) -> Self {
        Self::new(Data::Leaf(Logical::Plain, values))
    }

    pub fn list(item: Self, is_map: bool) -> Self {
        Self::new(Data::List { ends: Vec::new(), item: Box::new(item), is_map })
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    pub fn with_null(self, null: Null) -> Self {
        Self { null, ..self }
    }

    pub fn len(&self) -> usize {
        self.present.len()
    }

    pub fn is_serialized(&self) -> bool {
        matches!(self.data, Data::Leaf(Logical::Serialized, _))
    }

    /// The fields of a struct, or the item of a list.
    pub fn children(&self) -> &[Self] {
        match &self.data {
            Data::Leaf(..) => &[],
            Data::Struct(fields) => fields,
            Data::List { item, .. } => std::slice::from_ref(item),
        }
    }

    pub fn children_mut(&mut self) -> &mut [Self] {
        match &mut self.data {
            Data::Leaf(..) => &mut [],
            Data::Struct(fields) => fields,
            Data::List { item, .. } => std::slice::from_mut(item),
        }
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children().iter().find(|child| *child.name == *name)
    }

    pub fn leaf_count(&self) -> usize {
        match self.data {
            Data::Leaf(..) => 1,
            _ => self.children().iter().map(Self::leaf_count).sum(),
        }
    }

    /// Gives a struct one more field, which is null in the slots that it has so far.
    pub fn add_field(&mut self, mut field: Self) {
        if let Data::Struct(fields) = &mut self.data {
            self.present.iter().for_each(|_| field.push_null());
            fields.push(field);
        }
    }

    pub fn push_null(&mut self) {
        self.present.push(false);
        match &mut self.data {
            Data::Leaf(_, values) => {
                with_vector!(values, it => it.resize_with(it.len() + 1, Default::default), it => it.push(&[]));
            }
            Data::Struct(fields) => fields.iter_mut().for_each(Self::push_null),
            Data::List { ends, item, .. } => ends.push(item.len()),
        }
    }

    /// Drops all slots, and gives their memory back.
    pub fn clear(&mut self) {
        self.present = Vec::new();
        match &mut self.data {
            Data::Leaf(_, values) => {
                with_vector!(values, it => *it = Vec::new(), it => *it = ByteStrings::default());
            }
            Data::List { ends, .. } => *ends = Vec::new(),
            Data::Struct(_) => {}
        }
        self.children_mut().iter_mut().for_each(Self::clear);
    }

    /// The bytes that are allocated for its slots.
    pub fn memory(&self) -> usize {
        fn allocated<T>(vector: &Vec<T>) -> usize {
            vector.capacity() * size_of::<T>()
        }
        let own = match &self.data {
            Data::Leaf(_, values) => {
                with_vector!(values, it => allocated(it), it => allocated(&it.bytes) + allocated(&it.ends))
            }
            Data::List { ends, .. } => allocated(ends),
            Data::Struct(_) => 0,
        };
        own + allocated(&self.present) + self.children().iter().map(Self::memory).sum::<usize>()
    }
}
