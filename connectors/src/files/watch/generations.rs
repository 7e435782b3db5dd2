//! Tells the generations of a log from the other files that are named after it.
//!
//! A name proves little: `node-2` is no generation of `node`, and `a.csv.4711` is a writer's temporary
//! file. A generation also appears in the same look in which its log is found to have begun anew.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use chainfuse_core::{Result, Timestamp};

use super::fingerprint::{EDGE_BYTES, Likeness, Overlap, head, overlap};
use super::followed::{Followed, Presence, SETTLING, SMALL_BYTES};
use super::names::{generation_number, may_have_been_log, rotated_from};
use super::stored::Role;
use super::succession::{Files, content, is_candidate, move_to_copy, open};
use super::tracker::Key;

/// Allows for coarse modification times, and for writes to other files while a look is made.
const LOOK_NANOS: u64 = 1_000_000_000;

/// What one look has found, beyond the state of each file.
pub struct Look {
    pub began: Instant,
    /// The same in nanoseconds since 1970.
    pub clock: u64,
    /// Whether it is the first of this run, before which the job may have been down.
    pub is_first: bool,
    /// The last write that was known before it. Nothing at the job's first start.
    pub last_write: Option<u64>,
    /// Without a `last_write`: when a run began that ended before its first checkpoint.
    pub earlier_start: Option<Timestamp>,
    /// The files that no earlier look has found, with the generations of a log from the oldest on.
    pub new: Vec<Key>,
    /// The bystanders whose new names suggest that they have replaced a log, and been rotated since.
    pub former_logs: Vec<Key>,
}

/// Finds the logs that were rotated although they still begin with all that was read, as one does
/// that starts with a banner or holds only heartbeats. Their positions move to their new
/// generations, and the entries that had those positions are returned.
pub fn uncover_rotations(files: &mut Files, look: &Look) -> Result<Vec<(Key, Followed)>> {
    let mut rotated = Vec::new();
    if look.new.is_empty() {
        return Ok(rotated);
    }
    let by_path = |is_wanted: &dyn Fn(&Followed) -> bool| -> HashMap<PathBuf, Key> {
        let wanted = files.iter().filter(|(_, file)| is_wanted(file));
        wanted.map(|(key, file)| (file.path.clone(), *key)).collect()
    };
    let has_changed =
        |file: &Followed| file.presence == Presence::Listed && file.changed_at == look.began;
    // The two are the same entry if the log was truncated, and differ if it was replaced.
    let present = by_path(&|file| has_changed(file) && file.compression.is_none());
    let mut read = by_path(&|file| file.is_started() && (has_changed(file) || file.is_lost()));
    for &copy in &look.new {
        for path in rotated_from(&files[&copy].path) {
            let (Some(&old), Some(log)) = (read.get(&path), present.get(&path)) else { continue };
            if shows_rotation(&files[&copy], &files[&old], &files[log], look)?
                && let Some(entry) = move_to_copy(files, old, copy, look.began)?
            {
                read.remove(&path);
                rotated.push(entry);
            }
        }
    }
    Ok(rotated)
}

/// Whether `copy` holds what was `read`, and is neither a backup of `log` nor its next version.
fn shows_rotation(copy: &Followed, read: &Followed, log: &Followed, look: &Look) -> Result<bool> {
    let (Some(copied), Some(current)) = (open(copy)?, open(log)?) else { return Ok(false) };
    let compare = || -> io::Result<Option<Overlap>> {
        if read.fingerprint.compare(content(&copied, copy.compression)?)? != Likeness::Whole {
            return Ok(None);
        }
        overlap(content(&copied, copy.compression)?, content(&current, None)?).map(Some)
    };
    // An archive may be incomplete. A watched file that cannot be read fails in its own pass.
    let Ok(Some(overlap)) = compare() else { return Ok(false) };
    let is_archive = copy.compression.is_some();
    Ok(match overlap {
        Overlap::Diverging => is_archive || log.modified >= copy.modified,
        Overlap::Beyond if log.modified == copy.modified => generation_number(&copy.path).is_some(),
        Overlap::Beyond => is_archive || log.modified > copy.modified,
        Overlap::Within(length) => {
            // The truncation that belongs to a copy which was just made may be still to come.
            let age = Duration::from_nanos(look.clock.saturating_sub(copy.modified));
            let was_listed_whole = is_archive || copy.length == length;
            (look.is_first || age >= SETTLING)
                && was_listed_whole
                && has_outgrown(log, copy, length)
        }
    })
}

/// Whether `log`, if it begins with all the `length` bytes of `copy`, is taken to have had them
/// written again. Nothing in the files tells that from a backup followed by an append, so it takes the
/// name of a counted generation, and so little content that it may well repeat.
pub fn has_outgrown(log: &Followed, copy: &Followed, length: u64) -> bool {
    let is_later = (log.modified, log.length) > (copy.modified, length);
    is_later && length <= SMALL_BYTES && generation_number(&copy.path).is_some()
}

/// Promotes the bystanders that are generations which came and went between two looks. Such a one
/// is younger than the last write that was known, and its log has begun anew.
pub fn admit_missed(files: &mut Files, look: &Look) {
    let since = look.last_write.map(|time| time.saturating_sub(LOOK_NANOS));
    // A rename keeps the time of the last write, which may lie before that run.
    let was_touched = |file: &Followed| {
        let touched = file.verified_at.map(|(seconds, nanos)| 1000 * seconds + nanos / 1_000_000);
        look.earlier_start.is_some_and(|start| touched >= Some(start.as_millis()))
    };
    let is_young =
        |file: &Followed| since.map_or_else(|| was_touched(file), |since| file.modified >= since);
    let young = look.new.iter().filter(|key| files.get(key).is_some_and(is_young));
    let mut missed: Vec<_> = young.chain(&look.former_logs).copied().collect();
    missed.retain(|key| files.get(key).is_some_and(|file| file.role == Role::Bystander));
    if missed.is_empty() {
        return;
    }
    let followed = || files.values().filter(|file| file.role != Role::Bystander);
    let steady: HashSet<_> =
        followed().filter(|file| is_steady(file, look)).map(|file| &file.path).collect();
    let logs: HashSet<_> =
        followed().flat_map(|file| file.former_path.iter().chain([&file.path])).collect();
    missed.retain(|key| {
        let names = rotated_from(&files[key].path);
        let log = names.iter().rfind(|name| logs.contains(name));
        log.map_or(!names.is_empty(), |log| !steady.contains(log))
    });
    for key in missed {
        files.entry(key).and_modify(|file| file.role = Role::Rotated);
    }
}

/// Whether `log` is known not to have been rotated since the look before.
fn is_steady(log: &Followed, look: &Look) -> bool {
    let is_unchanged = log.changed_at != look.began;
    let has_kept_content = if log.is_started() {
        is_unchanged || log.unverified_until.is_none()
    } else {
        // Without a fingerprint, the truncation that may follow a copy would go unnoticed.
        is_unchanged && log.length == 0
    };
    log.presence == Presence::Listed && log.verified_at.is_some() && has_kept_content
}

/// A bystander that is compressed stays a bystander. So each one that is gone accounts for one
/// archive with its content, and is returned if there is such an archive.
pub fn dismiss_old_archives(files: &mut Files) -> Vec<(Key, Followed)> {
    let lost = files.iter().filter(|(_, file)| is_plain_bystander(file) && file.is_lost());
    let (lost, mut gone): (Vec<_>, _) = (lost.map(|(key, _)| *key).collect(), Vec::new());
    for key in lost {
        let is_admitted = |file: &Followed| {
            !file.is_watched && file.role != Role::Bystander && is_candidate(file)
        };
        let mut admitted = files.iter().filter(|(_, file)| is_admitted(file));
        if let Some((&archive, _)) = admitted.find(|(_, file)| is_archive_of(file, &files[&key])) {
            files.entry(archive).and_modify(|file| file.role = Role::Bystander);
            gone.extend(files.remove_entry(&key));
        }
    }
    gone
}

fn is_archive_of(archive: &Followed, bystander: &Followed) -> bool {
    if may_have_been_log(&bystander.path, &archive.path) {
        return false;
    }
    let (Some(compression), Ok(Some(handle))) = (archive.compression, archive.open()) else {
        return false;
    };
    let compare = || -> io::Result<bool> {
        let (mut text, mut head) = (content(&handle, Some(compression))?, Vec::new());
        let first = text.by_ref().take(EDGE_BYTES).read_to_end(&mut head)? as u64;
        Ok(bystander.head.is_none_or(|known| known == crc32fast::hash(&head))
            && first + io::copy(&mut text, &mut io::sink())? == bystander.length)
    };
    compare().unwrap_or(false)
}

/// Notes how each bystander begins that is new or has changed, if it can be read.
pub fn note_heads(files: &mut Files, now: Instant) {
    for file in files.values_mut().filter(|file| is_plain_bystander(file)) {
        if (file.head.is_none() || file.changed_at == now)
            && let Ok(Some(handle)) = file.open()
        {
            file.head = head(&handle, file.length).ok().map(|bytes| crc32fast::hash(&bytes));
        }
    }
}

fn is_plain_bystander(file: &Followed) -> bool {
    file.role == Role::Bystander && file.compression.is_none()
}
