//! What the sink adds to a footer, so that the source reads back exactly what Parquet has no word for.
//!
//! It is JSON under the key `chainfuse`, and left out if it has nothing to say. Other readers ignore it.

use std::collections::BTreeMap;

use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::column::{Column, Data, Logical, Null, Values};
use crate::logical::tree::Tree;

const KEY: &str = "chainfuse";
const VERSION: u32 = 1;

/// The name of a column of the file, and then the place of a child at each level below it.
type Path = (String, Vec<usize>);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// The columns in which a null stands for a field that the record left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    absent: Vec<Path>,
    /// The columns of JSON that hold a field's own value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    serialized: Vec<Path>,
    /// The fields that have no column since a folder names them: the value of all rows, or none if they left it out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    constant: BTreeMap<String, Vec<Value>>,
    /// The field of each column that has another name, since a folder has taken its own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    renamed: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<N> {
    version: u32,
    #[serde(flatten)]
    note: N,
}

impl Note {
    pub fn read(footer: &[KeyValue]) -> Result<Self, String> {
        let entry = footer.iter().find(|entry| entry.key == KEY);
        let Some(json) = entry.and_then(|entry| entry.value.as_deref()) else {
            return Ok(Self::default());
        };
        let damaged =
            |_| format!("it is damaged: the entry `{KEY}` of its footer cannot be decoded");
        let Versioned { version, note } = serde_json::from_str(json).map_err(damaged)?;
        if version != VERSION {
            return Err(format!(
                "a later release wrote it, in version {version}, and this one reads version {VERSION}"
            ));
        }
        serde_json::from_value(note).map_err(damaged)
    }

    pub fn to_entry(&self) -> serde_json::Result<Option<KeyValue>> {
        let json = serde_json::to_string(&Versioned { version: VERSION, note: self })?;
        Ok((*self != Self::default()).then(|| KeyValue::new(KEY.to_owned(), json)))
    }

    /// Notes that the field `name` has no column, and what all rows have in it if they have it.
    pub fn leave_out(&mut self, name: &str, value: Option<&Value>) {
        self.constant.insert(name.to_owned(), value.into_iter().cloned().collect());
    }

    /// For each field that has no column, an empty one and the value to fill it with.
    pub fn constants(&self) -> impl Iterator<Item = (Column, Tree)> {
        let integer = |is_signed| Column::leaf(Logical::Int { bits: 64, is_signed });
        self.constant.iter().map(move |(name, values)| {
            let (column, value) = match values.first() {
                Some(Value::String(text)) => {
                    (Column::leaf(Logical::Text), Tree::Text(text.clone()))
                }
                Some(Value::Bool(it)) => (Column::plain(Values::Bool(Vec::new())), Tree::Bool(*it)),
                Some(Value::Number(it)) => (
                    integer(it.is_i64()),
                    it.as_i128().map_or(Tree::None, |it| Tree::Signed(it, 64)),
                ),
                _ => (Column::leaf(Logical::Null), Tree::None),
            };
            let null = if values.is_empty() { Null::Absent } else { Null::None };
            (column.named(name).with_null(null), value)
        })
    }

    /// Notes what the schema does not say of `column`, which the file has under `name`.
    pub fn describe(&mut self, name: &str, column: &Column) {
        if *column.name != *name {
            self.renamed.insert(name.to_owned(), column.name.to_string());
        }
        self.describe_below(&mut (name.to_owned(), Vec::new()), column);
    }

    fn describe_below(&mut self, path: &mut Path, column: &Column) {
        self.absent.extend((column.null == Null::Absent).then(|| path.clone()));
        self.serialized.extend(column.is_serialized().then(|| path.clone()));
        for (place, child) in column.children().iter().enumerate() {
            path.1.push(place);
            self.describe_below(path, child);
            path.1.pop();
        }
    }

    /// Gives a column of the file what was noted of it. A tool that rewrites a file may keep the
    /// note and change the columns, so what no longer fits is passed over.
    pub fn apply(&self, column: &mut Column) {
        for path in &self.absent {
            if let Some(found) = find(column, path).filter(|it| it.null == Null::None) {
                found.null = Null::Absent;
            }
        }
        for path in &self.serialized {
            if let Some(Data::Leaf(logical @ (Logical::Json | Logical::Text), _)) =
                find(column, path).map(|it| &mut it.data)
            {
                *logical = Logical::Serialized;
            }
        }
        if let Some(field) = self.renamed.get(&*column.name) {
            column.name = field.as_str().into();
        }
    }
}

fn find<'a>(column: &'a mut Column, (name, places): &Path) -> Option<&'a mut Column> {
    let top = (*column.name == **name).then_some(column)?;
    places.iter().try_fold(top, |column, &place| column.children_mut().get_mut(place))
}
