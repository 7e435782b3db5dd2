//! Fields that a `column=value` folder has the name of.
//!
//! Readers take such a column from the folder, and pandas refuses a file that has it too. So the
//! file leaves it out, or has it under another name if the folder does not tell its values.
//! Our own source learns either from the [`Note`], wherever the file has been moved.

use std::borrow::Cow;

use serde_json::Value;

use crate::file_sink::partition::{Key, KeyField, Partition};
use crate::logical::tree::Tree;
use crate::parquet::column::Column;
use crate::parquet::note::Note;

/// The `column=value` levels of the partition `name`, which was given for `record`.
pub fn find(name: &str, record: &Tree) -> Vec<Key> {
    let (mut keys, mut start) = (Vec::new(), 0);
    while start < name.len() && matches!(record, Tree::Struct(_)) {
        let mut end = name[start..].find('/').map_or(name.len(), |slash| start + slash);
        if let Some((column, spelled)) = name[start..end].split_once('=') {
            let value = end - spelled.len();
            let mut field = record.field(column);
            if let Some(Tree::Some(inner)) = field {
                field = Some(inner);
            }
            // Text may have slashes of its own, which do not end the level.
            if let Some(Tree::Text(text)) = field
                && let Some(rest) = name[value..].strip_prefix(text.as_str())
                && (rest.is_empty() || rest.starts_with('/'))
            {
                end = value + text.len();
            }
            let field = field.map_or(KeyField::Absent, |it| told(it, &name[value..end]));
            // What follows the name of no field is the user's own text, and stays as it is.
            let value = if field == KeyField::Absent { end..end } else { value..end };
            keys.push(Key { column: start..start + column.len(), value, field });
        }
        start = end + 1;
    }
    keys
}

fn told(value: &Tree, spelled: &str) -> KeyField {
    let constant: Option<Value> = match *value {
        Tree::None => Some(Value::Null),
        Tree::Text(ref text) if text == spelled => Some(spelled.into()),
        Tree::UnitVariant(name) if name == spelled => Some(spelled.into()),
        Tree::Bool(it) if spelled.parse() == Ok(it) => Some(it.into()),
        Tree::Signed(it, _) if spelled.parse() == Ok(it) => i64::try_from(it).ok().map(Into::into),
        Tree::Unsigned(it, _) if spelled.parse() == Ok(it) => {
            u64::try_from(it).ok().map(Into::into)
        }
        _ => None,
    };
    constant.map_or(KeyField::Varying, KeyField::Constant)
}

/// The columns of `rows` that a file of `partition` has, under their names there, and its note.
pub fn stored<'a>(
    partition: &Partition,
    rows: &'a Column,
) -> (Vec<(Cow<'a, str>, &'a Column)>, Note) {
    let field = |name: &str| {
        let key = partition.keys.iter().find(|key| partition.name[key.column.clone()] == *name);
        key.map(|key| &key.field)
    };
    let is_told =
        |it: &Column| matches!(field(&it.name), Some(KeyField::Absent | KeyField::Constant(_)));
    // A file needs a column to count its rows in.
    let keeps_all = rows.children().iter().all(is_told);
    let (mut columns, mut note) = (Vec::new(), Note::default());
    for column in rows.children() {
        let mut name = Cow::Borrowed(&*column.name);
        match field(&name) {
            Some(KeyField::Absent) if !keeps_all => note.leave_out(&name, None),
            Some(KeyField::Constant(value)) if !keeps_all => note.leave_out(&name, Some(value)),
            _ => {
                while field(&name).is_some() || name != *column.name && rows.child(&name).is_some()
                {
                    name += "_value";
                }
                note.describe(&name, column);
                columns.push((name, column));
            }
        }
    }
    (columns, note)
}
