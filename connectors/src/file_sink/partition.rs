//! From a partition value, which may be anything, to a subfolder.

use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;

use serde_json::Value;

/// What the records of one file have in common.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Partition {
    /// What `partition_by` gave.
    pub name: String,
    /// Its `column=value` levels, for a format that treats such columns apart.
    pub keys: Vec<Key>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Key {
    /// Where the column and the value lie in the partition's name.
    pub column: Range<usize>,
    pub value: Range<usize>,
    pub field: KeyField,
}

/// What records have in the field that a key names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(not(feature = "parquet"), allow(dead_code))]
pub enum KeyField {
    Absent,
    /// The value that the folder spells, or null.
    Constant(Value),
    /// Values that the folder does not tell, as it does not tell a time by its day.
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
