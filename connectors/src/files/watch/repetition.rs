//! Finds the logs that were rotated although they still begin with all that was read, as one does
//! that starts with a banner or holds only heartbeats.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use chainfuse_core::Result;

use super::followed::{Followed, FollowedFiles, Key, Presence, SMALL_BYTES};
use super::look::Look;
use super::names::{copied_from, is_counted_or_dated, is_dated, rotated_from};
use super::succession::{content, move_to_copy, open};
use crate::files::fingerprint::{Likeness, Overlap, first, overlap};
use crate::files::stat::Stat;
use crate::files::tracking::Role;

/// A copy that may be a new generation of a log.
struct Suspect {
    copy: Key,
    /// The entry with the position in the log. It is `log` too, unless that has been replaced.
    read: Key,
    log: Key,
}

/// Moves the position of each such log to its new generation, and returns the entry that had it.
pub fn uncover_rotations(
    files: &mut FollowedFiles,
    look: &Look,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Key, Followed)>> {
    let mut rotated = Vec::new();
    for suspect in waiting_copies(files, look).chain(new_copies(files, look)).collect::<Vec<_>>() {
        let entries = [suspect.copy, suspect.read, suspect.log].map(|key| files.get(&key));
        let [Some(copy), Some(read), Some(log)] = entries else { continue };
        let warning = match weigh(copy, read, log, look)? {
            Evidence::None if has_parted(copy, suspect.log, log)? => {
                files
                    .entry(suspect.copy)
                    .and_modify(|it| (it.role, it.original) = (Role::Rotated, None));
                continue;
            }
            Evidence::None => continue,
            Evidence::Ambiguous => Some(format!(
                "{} begins with all of {}, and is read from its start as after a truncation; \
                 if that copy is a backup, its records come twice",
                log.path.display(),
                copy.path.display()
            )),
            Evidence::Clear => None,
        };
        if let Some(entry) = move_to_copy(files, suspect.read, suspect.copy, look.began)? {
            rotated.push(entry);
            warnings.extend(warning);
        }
    }
    Ok(rotated)
}

/// Whether the reader has gone on in the next generation of `log`, whose entry is `key`, although
/// `copy` was waiting for the truncation. That copy is then a file to be read in its own right.
fn has_parted(copy: &Followed, key: Key, log: &Followed) -> Result<bool> {
    if !log.may_be_truncated || copy.original != Some(key) {
        return Ok(false);
    }
    let (Some(copied), Some(current)) = (open(copy)?, open(log)?) else { return Ok(false) };
    let compare = || -> io::Result<bool> {
        let read = first(&current, log.fingerprint.end())?;
        let is_other = matches!(overlap(content(&copied, None)?, read)?, Overlap::Diverging);
        Ok(is_other && log.fingerprint.verified_tail(&current)?.is_some())
    };
    log.attempt(compare())
}

fn has_changed(log: &Followed, look: &Look) -> bool {
    log.presence == Presence::Listed && log.changed_at == look.began && log.compression.is_none()
}

/// A look may fall between a copy and its truncation. Such a copy is compared again if the log has
/// not grown past it, or if so little was read that the next generation may well begin alike.
fn waiting_copies(files: &FollowedFiles, look: &Look) -> impl Iterator<Item = Suspect> {
    files.iter().filter_map(|(&key, copy)| {
        let original = copy.original.filter(|_| copy.compression.is_none())?;
        let log = files.get(&original).filter(|log| log.is_started() && !log.is_lost())?;
        let is_little_read = log.fingerprint.end() <= copy.length.min(SMALL_BYTES);
        let suspect = Suspect { copy: key, read: original, log: original };
        let is_in_doubt = has_changed(log, look) && (log.length <= copy.length || is_little_read);
        (is_in_doubt || log.may_be_truncated).then_some(suspect)
    })
}

fn new_copies(files: &FollowedFiles, look: &Look) -> Vec<Suspect> {
    if look.new.is_empty() {
        return Vec::new();
    }
    let by_path = |is_wanted: &dyn Fn(&Followed) -> bool| -> HashMap<&Path, Key> {
        let wanted = files.iter().filter(|(_, file)| is_wanted(file));
        wanted.map(|(key, file)| (&*file.path, *key)).collect()
    };
    let logs = by_path(&|file| has_changed(file, look));
    let read = by_path(&|file| file.is_started() && (has_changed(file, look) || file.is_lost()));
    let mut suspects = Vec::new();
    for (&copy, Followed { path, .. }) in look.new.iter().filter_map(|key| files.get_key_value(key))
    {
        let names = if is_dated(path) { copied_from(path) } else { rotated_from(path) };
        suspects.extend(names.iter().filter_map(|name| {
            Some(Suspect { copy, read: *read.get(&**name)?, log: *logs.get(&**name)? })
        }));
    }
    suspects
}

/// What a copy tells of a rotation of its log.
#[derive(PartialEq, Eq)]
enum Evidence {
    None,
    /// A backup and an append leave the same files. To repeat lines is better than to lose them.
    Ambiguous,
    Clear,
}

/// Weighs whether `copy` shows that `log` was rotated. For that, it has to hold what was `read`,
/// and be neither a backup of `log` nor its next version.
fn weigh(copy: &Followed, read: &Followed, log: &Followed, look: &Look) -> Result<Evidence> {
    let (Some(copied), Some(current)) = (open(copy)?, open(log)?) else {
        return Ok(Evidence::None);
    };
    let compare = || -> io::Result<Option<Overlap>> {
        if read.fingerprint.compare(content(&copied, copy.compression)?)? != Likeness::Whole {
            return Ok(None);
        }
        overlap(content(&copied, copy.compression)?, content(&current, None)?).map(Some)
    };
    // An archive may be incomplete. A watched file that cannot be read fails in its own pass.
    let Ok(Some(overlap)) = compare() else { return Ok(Evidence::None) };
    let is_archive = copy.compression.is_some();
    // The log may have been truncated and written again since it was listed.
    let Stat { length: log_length, modified, .. } =
        Stat::new(&log.path, &log.attempt(current.metadata())?);
    let is_clear = match overlap {
        Overlap::Diverging => is_archive || modified >= copy.modified,
        Overlap::Beyond if modified == copy.modified => is_counted_or_dated(&copy.path),
        Overlap::Beyond => is_archive || modified > copy.modified,
        Overlap::Within(length) if !is_archive && copy.length != length => false,
        // It was written to after the copy was made, and is no longer for it.
        Overlap::Within(length) if log_length == length => {
            modified > copy.modified && is_counted_or_dated(&copy.path)
        }
        Overlap::Within(length) => {
            // A look right after the copy was made would find a truncated log shorter.
            let is_append =
                copy.original.is_some() || !look.is_first && look.may_truncate_yet(copy);
            let is_likely = !is_append && look.has_outgrown(log, copy, length);
            return Ok(if is_likely { Evidence::Ambiguous } else { Evidence::None });
        }
    };
    Ok(if is_clear { Evidence::Clear } else { Evidence::None })
}
