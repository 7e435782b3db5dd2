//! What the name of a file says of the log that it was rotated from.

use std::path::{Path, PathBuf};

use crate::files::compression::Compression;

const SEPARATORS: [char; 3] = ['.', '-', '_'];

/// As a glob, what rotation adds to the name of a log.
pub const TAG_PATTERN: &str = "[._-][0-9]*";

/// Dates and process ids, which backups and temporary files are named with, are longer.
const COUNTER_DIGITS: usize = 3;
const DATE_DIGITS: usize = 8;

/// The logs that `path` may be an earlier generation of: `app.log` for `app.log.1` and for
/// `app.log-20240131.gz`.
pub fn rotated_from(path: &Path) -> Vec<PathBuf> {
    let path = uncompressed(path);
    without_tag(name(&path)).map(|log| path.with_file_name(log)).collect()
}

/// The files that `path` may be a copy of, the likeliest first. Beyond [`rotated_from`], these are `app.log` for
/// `app.log.gz`, `app.log.bak` and `app-1.log`, which are too often files in their own right.
pub fn copied_from(path: &Path) -> Vec<PathBuf> {
    let plain = uncompressed(path);
    let mut originals = rotated_from(path);
    if let Some((stem, extension)) = name(&plain).rsplit_once('.') {
        let logs = without_tag(stem).map(|log| format!("{log}.{extension}"));
        let backup = matches!(extension, "bak" | "old").then(|| stem.to_owned());
        originals.extend(logs.chain(backup).map(|log| plain.with_file_name(log)));
    }
    (plain != path).then_some(plain).into_iter().chain(originals).collect()
}

/// The number of a generation that is counted, as `app.log.2` and `app.log.2.gz` are.
pub fn generation_number(path: &Path) -> Option<u16> {
    uncompressed(path).extension()?.to_str().filter(|tag| tag.len() <= COUNTER_DIGITS)?.parse().ok()
}

/// Whether `path` is named with a date, as `app.log-20240131` and `app-2024-01-31.log` are. Process
/// ids have fewer digits.
pub fn is_dated(path: &Path) -> bool {
    let digits = |path: &Path| name(path).bytes().filter(u8::is_ascii_digit).count();
    let plain = uncompressed(path);
    copied_from(path).iter().any(|log| digits(&plain) >= digits(log) + DATE_DIGITS)
}

/// Whether `path` is named as rotators name a generation, with a counter or a date.
pub fn is_counted_or_dated(path: &Path) -> bool {
    generation_number(path).is_some() || is_dated(path)
}

/// Whether a file at `from` may have replaced its log, and have been rotated to `to` from there, as a
/// writer's temporary `app.log.4711` may. Rotators only count a name up, or add to it.
pub fn may_have_been_log(from: &Path, to: &Path) -> bool {
    let digits = name(&uncompressed(from)).bytes().rev().take_while(u8::is_ascii_digit).count();
    digits > COUNTER_DIGITS && !name(to).starts_with(name(from))
}

fn uncompressed(path: &Path) -> PathBuf {
    if Compression::of(path).is_some() { path.with_extension("") } else { path.to_owned() }
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Each beginning of `name` that only a separator and a number or a time follow.
fn without_tag(name: &str) -> impl Iterator<Item = &str> {
    let is_tag = |tag: &str| {
        tag.starts_with(|first: char| first.is_ascii_digit())
            && tag.chars().all(|it| it.is_ascii_digit() || "-._:TZ".contains(it))
    };
    let cuts = name.match_indices(SEPARATORS).map(|(at, _)| at);
    cuts.filter(move |&at| at > 0 && is_tag(&name[at + 1..])).map(|at| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lead_back_to_their_log() {
        for (name, is_rotated, is_copied) in [
            ("app.log.1", true, true),
            ("app.log.12.GZ", true, true),
            ("app.log-2024-01-31T10:00.zst", true, true),
            ("app.log.gz", false, true),
            ("app.log.bak", false, true),
            ("app.1.log", false, true),
            ("app-2024-01-31.log.gz", false, true),
            ("app.log", false, false),
            ("app.log.lock", false, false),
            ("app.log1", false, false),
            ("app-errors.log", false, false),
        ] {
            let (path, log) = (Path::new("in").join(name), PathBuf::from("in/app.log"));
            assert_eq!(rotated_from(&path).contains(&log), is_rotated, "{name}");
            assert_eq!(copied_from(&path).contains(&log), is_copied, "{name}");
        }
    }
}
