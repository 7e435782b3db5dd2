//! A [`Cell`] as JSON, for messages and dead letters.

use std::fmt::{self, Display};

use serde::{Serialize, Serializer};

use super::cell::Cell;
use crate::logical::scalar::Scalar;
use crate::parquet::column::{Data, span};

/// What JSON has no type for is text, and a map is a list of its entries.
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
