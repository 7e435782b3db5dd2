//! From a partition value, which may be anything, to a subfolder.

use std::fmt::Write;
use std::path::PathBuf;

/// A relative path whose every level is a plain name that readers do not skip.
pub fn subfolder(value: &str) -> PathBuf {
    value.split('/').filter(|level| !level.is_empty()).map(escaped).collect()
}

fn escaped(level: &str) -> String {
    let mut name = String::with_capacity(level.len());
    for (place, character) in level.char_indices() {
        let hides = place == 0 && matches!(character, '.' | '_');
        if hides || character.is_ascii_control() || r#"%\:*?"<>|"#.contains(character) {
            _ = write!(name, "%{:02X}", u32::from(character));
        } else {
            name.push(character);
        }
    }
    name
}
