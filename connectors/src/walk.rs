//! Walks over the scalars of any `Serialize` record, each with the path of its field. The writers of
//! CSV, JSON and SQL rows inspect records with it.

use std::any::type_name;
use std::fmt::{Display, Write};

use serde::ser::{self, Serialize};

/// Joins the names of nested fields in a path, as in `window.start`.
pub const NESTING: char = '.';

/// A scalar of a record.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    None,
    Unit,
    /// A field that `skip_serializing_if` leaves out.
    Skipped,
    Bool(bool),
    Unsigned(u128),
    Signed(i128),
    F32(f32),
    F64(f64),
    Text(&'a str),
    Displayed(&'a dyn Display),
    Bytes(&'a [u8]),
}

/// A kind of container, which the walk enters and leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Some,
    Variant,
    Tuple,
    List,
    Struct,
    /// A struct with `flatten`, which looks like a map of unknown length.
    Flattened,
    Map,
}

/// Where in the record a value or a group is.
#[derive(Default)]
pub struct FieldPath {
    /// The names from the record down, joined by [`NESTING`], such as `window.start` or `pair.0`.
    pub dotted: String,
    /// How many names and numbers the path has.
    pub depth: usize,
    /// The Rust type that is being serialized there.
    pub type_name: &'static str,
}

/// Is shown each scalar and each group of a record. An error ends the walk.
pub trait Visitor {
    fn value(&mut self, path: &FieldPath, value: Value<'_>) -> Result<(), String>;

    /// Is offered each field and element whole. The walk goes into it unless this returns true.
    #[inline]
    fn take<T: ?Sized + Serialize>(&mut self, _: &FieldPath, _part: &T) -> Result<bool, String> {
        Ok(false)
    }

    fn enter(&mut self, _: &FieldPath, _: Group) -> Result<(), String> {
        Ok(())
    }

    fn leave(&mut self, _: &FieldPath, _: Group) -> Result<(), String> {
        Ok(())
    }
}

/// Shows `visitor` all of `record`. An error names the field. `path` is scratch space, passed in
/// so that its allocation is reused.
pub fn walk<T: ?Sized + Serialize>(
    record: &T,
    path: &mut FieldPath,
    visitor: &mut impl Visitor,
) -> Result<(), String> {
    path.dotted.clear();
    path.depth = 0;
    Walker { path, visitor }.visit(record).map_err(|WalkError(problem)| match &*path.dotted {
        "" => problem,
        path => format!("the field `{path}`: {problem}"),
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WalkError(String);

impl ser::Error for WalkError {
    fn custom<T: Display>(problem: T) -> Self {
        Self(problem.to_string())
    }
}

struct Walker<'a, V> {
    path: &'a mut FieldPath,
    visitor: &'a mut V,
}

impl<'a, V: Visitor> Walker<'a, V> {
    #[inline]
    fn reborrow(&mut self) -> Walker<'_, V> {
        Walker { path: self.path, visitor: self.visitor }
    }

    #[inline]
    fn visit<T: ?Sized + Serialize>(self, value: &T) -> Result<(), WalkError> {
        self.path.type_name = type_name::<T>();
        value.serialize(self)
    }

    #[inline]
    fn value(self, value: Value<'_>) -> Result<(), WalkError> {
        self.visitor.value(self.path, value).map_err(WalkError)
    }

    /// Adds `name` to the path, and returns what [`ascend`](Self::ascend) takes to remove it.
    #[inline]
    fn descend(&mut self, name: &str) -> usize {
        let length = self.path.dotted.len();
        if self.path.depth > 0 {
            self.path.dotted.push(NESTING);
        }
        self.path.dotted.push_str(name);
        self.path.depth += 1;
        length
    }

    #[inline]
    fn ascend(&mut self, length: usize) {
        self.path.dotted.truncate(length);
        self.path.depth -= 1;
    }

    #[inline]
    fn open(mut self, variant: Option<&str>, group: Group) -> Result<Parts<'a, V>, WalkError> {
        let mut outside = None;
        if let Some(variant) = variant {
            self.visitor.enter(self.path, Group::Variant).map_err(WalkError)?;
            outside = Some(self.descend(variant));
        }
        self.visitor.enter(self.path, group).map_err(WalkError)?;
        Ok(Parts { walker: self, group, outside, count: 0, key: String::new() })
    }

    /// Walks the one value inside a `Some` or a newtype variant.
    #[inline]
    fn wrapped<T: ?Sized + Serialize>(
        mut self,
        group: Group,
        name: Option<&str>,
        value: &T,
    ) -> Result<(), WalkError> {
        self.visitor.enter(self.path, group).map_err(WalkError)?;
        let outside = name.map(|name| self.descend(name));
        self.reborrow().visit(value)?;
        if let Some(outside) = outside {
            self.ascend(outside);
        }
        self.visitor.leave(self.path, group).map_err(WalkError)
    }
}

macro_rules! values {
    ($($method:ident($($name:pat_param => $type:ty),*) => $value:expr;)*) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Result<(), WalkError> {
            self.value($value)
        }
    )*};
}

macro_rules! groups {
    ($($method:ident($($name:pat_param => $type:ty),*) => $variant:expr, $group:expr;)*) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Parts<'a, V>, WalkError> {
            self.open($variant, $group)
        }
    )*};
}

type Name = &'static str;

impl<'a, V: Visitor> ser::Serializer for Walker<'a, V> {
    type Ok = ();
    type Error = WalkError;
    type SerializeSeq = Parts<'a, V>;
    type SerializeTuple = Parts<'a, V>;
    type SerializeTupleStruct = Parts<'a, V>;
    type SerializeTupleVariant = Parts<'a, V>;
    type SerializeMap = Parts<'a, V>;
    type SerializeStruct = Parts<'a, V>;
    type SerializeStructVariant = Parts<'a, V>;

    values! {
        serialize_bool(it => bool) => Value::Bool(it);
        serialize_u8(it => u8) => Value::Unsigned(it.into());
        serialize_u16(it => u16) => Value::Unsigned(it.into());
        serialize_u32(it => u32) => Value::Unsigned(it.into());
        serialize_u64(it => u64) => Value::Unsigned(it.into());
        serialize_u128(it => u128) => Value::Unsigned(it);
        serialize_i8(it => i8) => Value::Signed(it.into());
        serialize_i16(it => i16) => Value::Signed(it.into());
        serialize_i32(it => i32) => Value::Signed(it.into());
        serialize_i64(it => i64) => Value::Signed(it.into());
        serialize_i128(it => i128) => Value::Signed(it);
        serialize_f32(it => f32) => Value::F32(it);
        serialize_f64(it => f64) => Value::F64(it);
        serialize_char(it => char) => Value::Text(it.encode_utf8(&mut [0; 4]));
        serialize_str(it => &str) => Value::Text(it);
        serialize_bytes(it => &[u8]) => Value::Bytes(it);
        serialize_none() => Value::None;
        serialize_unit() => Value::Unit;
        serialize_unit_struct(_ => Name) => Value::Unit;
        serialize_unit_variant(_ => Name, _ => u32, variant => Name) => Value::Text(variant);
    }

    groups! {
        serialize_seq(_ => Option<usize>) => None, Group::List;
        serialize_tuple(_ => usize) => None, Group::Tuple;
        serialize_tuple_struct(_ => Name, _ => usize) => None, Group::Tuple;
        serialize_tuple_variant(_ => Name, _ => u32, it => Name, _ => usize) => Some(it), Group::Tuple;
        serialize_map(length => Option<usize>) => None, length.map_or(Group::Flattened, |_| Group::Map);
        serialize_struct(_ => Name, _ => usize) => None, Group::Struct;
        serialize_struct_variant(_ => Name, _ => u32, it => Name, _ => usize) => Some(it), Group::Struct;
    }

    #[inline]
    fn collect_str<T: ?Sized + Display>(self, value: &T) -> Result<(), WalkError> {
        self.value(Value::Displayed(&value))
    }

    #[inline]
    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<(), WalkError> {
        self.wrapped(Group::Some, None, value)
    }

    #[inline]
    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), WalkError> {
        self.visit(value)
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<(), WalkError> {
        self.wrapped(Group::Variant, Some(variant), value)
    }
}

/// Walks the fields or the elements of a group.
struct Parts<'a, V> {
    walker: Walker<'a, V>,
    group: Group,
    /// If the group is the content of a variant: the length of the path without that variant's
    /// name.
    outside: Option<usize>,
    count: usize,
    /// The key of the map entry whose value comes next.
    key: String,
}

impl<V: Visitor> Parts<'_, V> {
    #[inline]
    fn named<T: ?Sized + Serialize>(&mut self, name: &str, value: &T) -> Result<(), WalkError> {
        let outside = self.walker.descend(name);
        if !self.walker.visitor.take(self.walker.path, value).map_err(WalkError)? {
            self.walker.reborrow().visit(value)?;
        }
        self.walker.ascend(outside);
        Ok(())
    }

    #[inline]
    fn numbered<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), WalkError> {
        self.count += 1;
        self.named(itoa::Buffer::new().format(self.count - 1), value)
    }

    #[inline]
    fn close(self) -> Result<(), WalkError> {
        let Self { mut walker, group, outside, .. } = self;
        walker.visitor.leave(walker.path, group).map_err(WalkError)?;
        let Some(outside) = outside else { return Ok(()) };
        walker.ascend(outside);
        walker.visitor.leave(walker.path, Group::Variant).map_err(WalkError)
    }
}

macro_rules! parts {
    ($($($trait:ident)* => $methods:tt)*) => {$($(parts!(@one $trait $methods);)*)*};
    (@one $trait:ident { $($method:item)* }) => {
        impl<V: Visitor> ser::$trait for Parts<'_, V> {
            type Ok = ();
            type Error = WalkError;

            $(#[inline] $method)*

            #[inline]
            fn end(self) -> Result<(), WalkError> {
                self.close()
            }
        }
    };
}

parts! {
    SerializeSeq SerializeTuple => {
        fn serialize_element<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), WalkError> {
            self.numbered(value)
        }
    }
    SerializeTupleStruct SerializeTupleVariant => {
        fn serialize_field<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), WalkError> {
            self.numbered(value)
        }
    }
    SerializeStruct SerializeStructVariant => {
        fn serialize_field<T: ?Sized + Serialize>(&mut self, name: Name, value: &T) -> Result<(), WalkError> {
            self.named(name, value)
        }

        fn skip_field(&mut self, name: Name) -> Result<(), WalkError> {
            let outside = self.walker.descend(name);
            self.walker.reborrow().value(Value::Skipped)?;
            self.walker.ascend(outside);
            Ok(())
        }
    }
    SerializeMap => {
        fn serialize_key<T: ?Sized + Serialize>(&mut self, key: &T) -> Result<(), WalkError> {
            self.key.clear();
            Walker { path: &mut FieldPath::default(), visitor: &mut KeyWriter(&mut self.key) }.visit(key)
        }

        fn serialize_value<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), WalkError> {
            let key = std::mem::take(&mut self.key);
            self.named(&key, value)?;
            self.key = key;
            Ok(())
        }
    }
}

/// Writes the key of a map as a name in the path.
struct KeyWriter<'a>(&'a mut String);

impl Visitor for KeyWriter<'_> {
    fn value(&mut self, path: &FieldPath, value: Value<'_>) -> Result<(), String> {
        let name: Option<&dyn Display> = match &value {
            Value::Bool(it) => Some(it),
            Value::Unsigned(it) => Some(it),
            Value::Signed(it) => Some(it),
            Value::F32(it) => Some(it),
            Value::F64(it) => Some(it),
            Value::Text(it) => Some(it),
            Value::Displayed(it) => Some(it),
            Value::None | Value::Unit | Value::Skipped | Value::Bytes(_) => None,
        };
        let name =
            name.filter(|_| path.depth == 0).ok_or("a key of this map is no text and no number")?;
        write!(self.0, "{name}").map_err(|error| error.to_string())
    }
}
