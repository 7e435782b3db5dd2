//! The columns of a sink's files.

use std::sync::OnceLock;

use chainfuse_core::{Record, Result};
use parking_lot::Mutex;

use crate::logical::tree::Tree;
use crate::parquet::column::{Column, Data};
use crate::parquet::column_type::ColumnType;
use crate::parquet::trace::Tracer;

/// The most columns that records may add. A map with ever new keys would make ever wider files.
const MOST_DISCOVERED: usize = 1000;

/// The subtasks of one process share it, so that all their files have the same columns.
#[derive(Debug, Default)]
pub struct Columns {
    declared: Vec<(String, ColumnType)>,
    /// From the type alone, which finds mistakes as the job starts.
    checked: OnceLock<Result<Traced, String>>,
    /// With the first record as an example.
    traced: OnceLock<Result<Traced, String>>,
}

#[derive(Debug)]
struct Traced {
    tracer: Mutex<Tracer>,
    /// The columns that the type has shown, and below those that records have added.
    fixed: Vec<Column>,
    discovered: Mutex<Vec<Column>>,
}

impl Columns {
    pub fn and(&self, path: &str, column_type: ColumnType) -> Self {
        let declared = self.declared.iter().cloned().chain([(path.to_owned(), column_type)]);
        Self { declared: declared.collect(), ..Self::default() }
    }

    /// The empty columns of a new file, before it has a record or for its `first`.
    pub fn known<T: Record>(&self, first: Option<&Tree>) -> Result<Vec<Column>> {
        let traced = if first.is_some() { &self.traced } else { &self.checked };
        let traced =
            traced.get_or_init(|| self.trace::<T>(first)).as_ref().map_err(String::clone)?;
        Ok([&traced.fixed[..], &traced.discovered.lock()].concat())
    }

    /// The empty column for a field of `record` that its type did not show.
    pub fn discover(&self, name: &str, record: &Tree) -> Result<Column> {
        let Some(Ok(traced)) = self.traced.get() else {
            return Err("no file has been started".into());
        };
        let mut discovered = traced.discovered.lock();
        if let Some(column) = discovered.iter().find(|column| *column.name == *name) {
            return Ok(column.clone());
        }
        if discovered.len() == MOST_DISCOVERED {
            return Err(format!(
                "the field `{name}` is new, and records have added {MOST_DISCOVERED} columns already\n\
                 help: keep a map with many keys in a field of its own, without `flatten`"
            )
            .into());
        }
        let column = traced.tracer.lock().field_of(name, record);
        discovered.push(column.clone());
        Ok(column)
    }

    fn trace<T: Record>(&self, example: Option<&Tree>) -> Result<Traced, String> {
        let (name, mut tracer) = (std::any::type_name::<T>(), Tracer::new::<T>(example));
        let columns = tracer.columns().ok_or_else(|| {
            format!(
                "`{name}` has no fields to be the columns of a Parquet file, so put it in a struct"
            )
        })?;
        let mut row = Column::new(Data::Struct(columns));
        for (path, column_type) in &self.declared {
            let mistake = |cause| format!("`column({path:?}, ..)` {cause}");
            let logical = column_type.logical().ok_or_else(|| {
                mistake("needs a precision from 1 to 38, and a scale no greater than that".into())
            })?;
            if row.child(path).is_none()
                && let Some(skipped) = tracer.field(path)
            {
                row.add_field(skipped);
            }
            let mut leaves = leaves(&mut row, "");
            let Some((_, leaf)) = leaves.iter_mut().find(|(it, _)| it == path) else {
                let paths: Vec<_> = leaves.iter().map(|(path, _)| path).collect();
                return Err(mistake(format!(
                    "names no field of `{name}` that holds one value; those are {paths:?}"
                )));
            };
            leaf.data = Column::leaf(logical).data;
        }
        let fixed = row.children().to_vec();
        Ok(Traced { tracer: Mutex::new(tracer), fixed, discovered: Mutex::default() })
    }
}

/// The leaves of the `column` at `path`, each with the path by which it is declared.
fn leaves<'a>(column: &'a mut Column, path: &str) -> Vec<(String, &'a mut Column)> {
    match column.data {
        Data::Leaf(..) => vec![(path.to_owned(), column)],
        Data::List { is_map, .. } => {
            let item = column.children_mut().first_mut();
            let value =
                if is_map { item.and_then(|it| it.children_mut().last_mut()) } else { item };
            value.map_or_else(Vec::new, |value| leaves(value, path))
        }
        Data::Struct(_) => {
            let dot = if path.is_empty() { "" } else { "." };
            let below = |field: &'a mut Column| {
                let path = format!("{path}{dot}{}", field.name);
                leaves(field, &path)
            };
            column.children_mut().iter_mut().flat_map(below).collect()
        }
    }
}
