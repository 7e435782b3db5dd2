//! Turns the result of `partition_by`, which may be any text, into a safe subfolder.

use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;

/// The partition that all the records of one file belong to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Partition {
    /// The text that `partition_by` returned.
    pub name: String,
    /// The `column=value` levels of the name, for a format that treats partition columns specially.
    pub keys: Vec<Key>,
}

/// One `column=value` level of a partition's name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Where the column and the value lie in the partition's name.
    pub column: Range<usize>,
    pub value: Range<usize>,
    pub field: KeyField,
}

/// How the record's field of that column name relates to the folder's value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub enum KeyField {
    /// The record has no such field.
    Absent,
    /// The field holds exactly the value that the folder spells, or null.
    Constant(Value),
    /// The folder's value does not determine the field, as a day does not determine a time.
    Varying,
}

impl Partition {
    /// A relative path whose every level is a plain name that readers do not skip.
    pub fn subfolder(&self) -> PathBuf {
        let mut path = String::with_capacity(self.name.len());
        for (place, character) in self.name.char_indices() {
            let starts_level = path.is_empty() || path.ends_with('/');
            let is_escaped = match character {
                '.' | '_' => starts_level,
                '/' | '=' => self.keys.iter().any(|key| key.value.contains(&place)),
                _ => character.is_ascii_control() || r#"%\:*?"<>|"#.contains(character),
            };
            if is_escaped {
                _ = write!(path, "%{:02X}", u32::from(character));
            } else {
                path.push(character);
            }
        }
        path.split('/').filter(|level| !level.is_empty()).collect()
    }
}
