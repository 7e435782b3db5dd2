//! The versions of Flink that the bridge runs on.

/// Each is a minor version, since the bridge uses classes that change between those.
pub const SUPPORTED: [&str; 5] = ["1.20", "2.0", "2.1", "2.2", "2.3"];

/// Whether `version`, such as `2.0.2` or a vendor's `1.20-ac1`, is one of them. `FlinkVersion.java` asks the same.
pub fn is_supported(version: &str) -> bool {
    let mut rests = SUPPORTED.iter().filter_map(|minor| version.strip_prefix(minor));
    rests.any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
}
