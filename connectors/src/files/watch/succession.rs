//! Finds the content of a file again in another inode: in the copy that was made before it was
//! truncated, in its compressed form, or in the file that has replaced it.
//!
//! Equal content alone proves nothing, since two files may be equal. It takes a file that is gone, and
//! another that has not been read and whose name or history ties it to the first.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::Result;

use super::followed::{Backlog, Followed, FollowedFiles, Key, Presence, QUIET, Steadiness};
use super::look::Look;
use super::names::{copied_from, is_counted_or_dated, rotated_from};
use crate::files::compression::Compression;
use crate::files::fingerprint::{EDGE_BYTES, Fingerprint, Likeness, Overlap, first, head, overlap};
use crate::files::tracking::Role;

/// How long a successor has to turn up, and how long one that is being written may pause.
const GRACE: Duration = Duration::from_millis(100);

/// How long a file that is being written may stay too short to be compared.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a candidate is to a lost file.
enum Verdict {
    Successor(Fingerprint),
    /// A copy that lacks the last lines, since those were written between the copy and the truncation.
    /// It is the successor unless there is a whole one.
    ShortCopy(Fingerprint),
    /// It may yet become the successor, if it does so within this time after the loss.
    Undecided(Duration),
    Unrelated,
}

/// What all its candidates are to a lost file.
enum Search {
    Found(Key, Fingerprint),
    WaitFor(Duration),
}

/// Hands the position of each lost file to its successor, and returns the files that are done with.
pub fn settle(
    files: &mut FollowedFiles,
    now: Instant,
    being_read: Option<Key>,
) -> Result<Vec<(Key, Followed)>> {
    let lost = files.iter().filter_map(|(key, file)| match file.presence {
        Presence::Lost(since) => Some((*key, now.saturating_duration_since(since))),
        _ => None,
    });
    let (lost, mut gone): (Vec<_>, _) = (lost.collect(), Vec::new());
    if lost.is_empty() {
        return Ok(gone);
    }
    let candidates = Candidates::new(files);
    let mut unsettled = Vec::new();
    // Files that have kept their paths go first, so that none is taken for the copy of another.
    for (key, waited) in lost {
        let file = &files[&key];
        // A log that was truncated for a generation has begun anew, even if it begins as before.
        let named = candidates.named_after.get(&file.path).filter(|_| file.was_truncated());
        let is_generation =
            |key: &&Key| files.get(key).is_some_and(|it| is_counted_or_dated(&it.path));
        let generations = named.into_iter().flatten().filter(is_generation);
        match search(
            files,
            key,
            generations.chain(candidates.at_path.get(&file.path)).copied(),
            now,
        )? {
            Search::Found(heir, fingerprint) => {
                gone.extend(hand_over(files, key, heir, fingerprint, now));
            }
            Search::WaitFor(patience) => unsettled.push((key, waited, patience)),
        }
    }
    for (key, waited, patience) in unsettled {
        match search(files, key, candidates.elsewhere(key, &files[&key]), now)? {
            Search::Found(heir, fingerprint) => {
                gone.extend(hand_over(files, key, heir, fingerprint, now));
            }
            Search::WaitFor(more) if waited < patience.max(more) || being_read == Some(key) => {}
            Search::WaitFor(_) => gone.extend(give_up(files, key, now)),
        }
    }
    Ok(gone)
}

/// Hands the position of the file `key` to `copy`, if that holds all that was read. It then returns
/// the file that is done with.
pub fn move_to_copy(
    files: &mut FollowedFiles,
    key: Key,
    copy: Key,
    now: Instant,
) -> Result<Option<(Key, Followed)>> {
    Ok(match judge(files, key, copy, now)? {
        Verdict::Successor(fingerprint) => hand_over(files, key, copy, fingerprint, now),
        _ => None,
    })
}

/// The files of which nothing has been read.
#[derive(Default)]
struct Candidates {
    at_path: HashMap<PathBuf, Key>,
    named_after: HashMap<PathBuf, Vec<Key>>,
    copies_of: HashMap<Key, Vec<Key>>,
    compressed: Vec<Key>,
    all: Vec<Key>,
}

impl Candidates {
    fn new(files: &FollowedFiles) -> Self {
        let mut this = Self::default();
        let lost = files.values().filter(|file| file.is_lost());
        let vacated: HashSet<_> = lost.map(|file| &file.path).collect();
        for (&key, file) in files.iter().filter(|(_, file)| is_candidate(file)) {
            this.at_path.insert(file.path.clone(), key);
            let names = if file.compression.is_some() { copied_from } else { rotated_from };
            for log in names(&file.path) {
                this.named_after.entry(log).or_default().push(key);
            }
            if let Some(original) = file.original {
                this.copies_of.entry(original).or_default().push(key);
            }
            if !vacated.contains(&file.path) {
                this.compressed.extend(file.compression.map(|_| key));
                this.all.push(key);
            }
        }
        this
    }

    /// The candidates at other paths that can be the successor of `lost`, the likeliest first.
    fn elsewhere(&self, key: Key, lost: &Followed) -> impl Iterator<Item = Key> + use<'_> {
        let tied = [self.named_after.get(&lost.path), self.copies_of.get(&key)];
        let others = match lost.compression {
            _ if !lost.is_started() => None,
            // A truncation, unlike a deletion, is a sign that a copy has been made.
            _ if lost.was_truncated() => Some(&self.all),
            None => Some(&self.compressed),
            Some(_) => None,
        };
        tied.into_iter().chain([others]).flatten().flatten().copied()
    }
}

/// Whether `file` may turn out to continue another. A bystander without a backlog is the archive of
/// one, and is left unread for good.
pub fn is_candidate(file: &Followed) -> bool {
    let is_dismissed = file.role == Role::Bystander && file.backlog == Backlog::Nothing;
    file.presence == Presence::Listed && !file.is_started() && !is_dismissed
}

fn search(
    files: &FollowedFiles,
    lost: Key,
    candidates: impl IntoIterator<Item = Key>,
    now: Instant,
) -> Result<Search> {
    let (mut patience, mut short_copy) = (GRACE, None);
    for key in candidates {
        match judge(files, lost, key, now)? {
            Verdict::Successor(fingerprint) => return Ok(Search::Found(key, fingerprint)),
            Verdict::ShortCopy(fingerprint) => short_copy = Some(Search::Found(key, fingerprint)),
            Verdict::Undecided(time) => patience = patience.max(time),
            Verdict::Unrelated => {}
        }
    }
    Ok(short_copy.unwrap_or(Search::WaitFor(patience)))
}

fn judge(files: &FollowedFiles, lost: Key, candidate: Key, now: Instant) -> Result<Verdict> {
    let file = &files[&candidate];
    let was_copy = file.original == Some(lost);
    let lost = &files[&lost];
    let is_old = file.role == Role::Bystander && file.changed_at != now;
    let is_earlier = is_old && !was_copy && file.modified < lost.modified;
    if !is_candidate(file) || lost.role == Role::Bystander || is_earlier {
        return Ok(Verdict::Unrelated);
    }
    Ok(match compare(lost, file, was_copy, is_old, now)? {
        Verdict::Successor(_) | Verdict::ShortCopy(_) if has_source(files, file)? => {
            Verdict::Unrelated
        }
        verdict => verdict,
    })
}

/// `was_copy` says whether `file` was seen to begin like `lost` while that was still there.
fn compare(
    lost: &Followed,
    file: &Followed,
    was_copy: bool,
    is_old: bool,
    now: Instant,
) -> Result<Verdict> {
    let is_replacement = file.path == lost.path;
    let decompression = file.compression.filter(|_| lost.compression.is_none());
    if !lost.is_started() {
        // There is no position to hand over, so this decides only whether records count as lost.
        let length = lost.stat_by_handle().map_or(lost.length, |stat| stat.length);
        let is_alike = file.length == length || decompression.is_some();
        let is_same = was_copy || !is_old && (is_alike || continues(file, lost)?);
        return Ok(if is_same {
            Verdict::Successor(Fingerprint::empty())
        } else {
            Verdict::Unrelated
        });
    }
    let Some(handle) = open(file)? else { return Ok(Verdict::Undecided(PATIENCE)) };
    let is_named = copied_from(&file.path).contains(&lost.path);
    let likeness = content(&handle, decompression).and_then(|it| lost.fingerprint.compare(it));
    if likeness.is_err() && decompression.is_some() {
        let is_being_written = (was_copy || is_named) && !file.is_quiet();
        return Ok(if is_being_written { Verdict::Undecided(QUIET) } else { Verdict::Unrelated });
    }
    let is_being_rewritten =
        is_replacement && now.saturating_duration_since(file.changed_at) < GRACE;
    let whole = || file.attempt(Fingerprint::of_all(&handle));
    Ok(match file.attempt(likeness)? {
        Likeness::Whole if decompression.is_some() => Verdict::Successor(whole()?),
        Likeness::Whole => {
            Verdict::Successor(file.attempt(Fingerprint::of(&handle, lost.fingerprint.seen))?)
        }
        Likeness::Beginning if is_being_rewritten => Verdict::Undecided(QUIET),
        Likeness::TooShort if is_being_rewritten => Verdict::Undecided(PATIENCE),
        _ if !lost.was_truncated() => Verdict::Unrelated,
        Likeness::Beginning if was_copy || is_named => Verdict::ShortCopy(whole()?),
        Likeness::TooShort if was_copy => Verdict::ShortCopy(whole()?),
        _ => Verdict::Unrelated,
    })
}

/// Whether `archive` is being made of a generation that is still there, and so continues no other.
fn has_source(files: &FollowedFiles, archive: &Followed) -> Result<bool> {
    let plain = archive.path.with_extension("");
    if archive.compression.is_none() || rotated_from(&plain).is_empty() {
        return Ok(false);
    }
    match files.values().find(|file| file.path == plain && file.presence == Presence::Listed) {
        Some(source) => Ok(is_copy(archive, source)? != Some(false)),
        None => Ok(false),
    }
}

/// Whether `file` begins with all that the handle of `lost` still gives access to.
fn continues(file: &Followed, lost: &Followed) -> Result<bool> {
    let Some(old) = &lost.handle else { return Ok(false) };
    let Some(new) = open(file)? else { return Ok(false) };
    let compare = || overlap(content(old, None)?, content(&new, None)?);
    Ok(matches!(file.attempt(compare())?, Overlap::Within(_)))
}

/// Opens `file`. One outside the watch that cannot be opened counts as absent, and is no error.
pub fn open(file: &Followed) -> Result<Option<Arc<File>>> {
    file.open().or_else(|error| if file.is_watched { Err(error) } else { Ok(None) })
}

pub fn content(file: &Arc<File>, compression: Option<Compression>) -> io::Result<Box<dyn Read>> {
    let file = first(file, u64::MAX)?;
    Ok(match compression {
        Some(compression) => compression.decoder(BufReader::new(file)),
        None => Box::new(file),
    })
}

fn hand_over(
    files: &mut FollowedFiles,
    key: Key,
    heir: Key,
    fingerprint: Fingerprint,
    now: Instant,
) -> Option<(Key, Followed)> {
    let (mut lost, heir) = (files.remove(&key)?, files.get_mut(&heir)?);
    (heir.start, heir.line, heir.fingerprint) = (lost.start, lost.line, fingerprint);
    heir.compression = heir.compression.or(lost.compression);
    heir.original = None;
    let is_same = (heir.length, heir.compression) == (lost.length, lost.compression);
    let is_read = is_same && lost.backlog == Backlog::Nothing;
    heir.backlog = if is_read { Backlog::Nothing } else { Backlog::Unread };
    if heir.path == lost.path {
        heir.role = if is_same { lost.role } else { lost.role.after_growth() };
    } else {
        (heir.role, heir.changed_at) = (Role::Rotated, now);
        heir.former_path = Some(lost.path.clone());
    }
    if heir.split.is_none() {
        heir.split = lost.split.take();
    }
    (lost.backlog, lost.may_have_grown) = (Backlog::Nothing, false);
    Some((key, lost))
}

/// A deleted file stays until it has been read to its end, if its handle allows that.
fn give_up(files: &mut FollowedFiles, key: Key, now: Instant) -> Option<(Key, Followed)> {
    let file = files.get_mut(&key)?;
    match file.stat_by_handle() {
        Some(stat) if file.backlog != Backlog::Nothing || stat.length > file.length => {
            file.mark_rotated(now);
            (file.presence, file.backlog) = (Presence::Deleted, Backlog::Unread);
            // The next look takes its length.
            file.verified_at = None;
            None
        }
        stat => {
            file.may_have_grown &= stat.is_none();
            files.remove_entry(&key)
        }
    }
}

/// Notes which unread files seem to be copies of a followed one that is about to be truncated or
/// deleted. Such a copy waits for that, or until it has been quiet.
pub fn find_originals(files: &mut FollowedFiles, look: &Look) -> Result<()> {
    let unread = files.iter().filter(|(_, file)| is_candidate(file) && file.length > 0);
    let named: Vec<_> = unread.map(|(key, file)| (*key, copied_from(&file.path))).collect();
    if named.iter().all(|(_, originals)| originals.is_empty()) {
        return Ok(());
    }
    let present = files.iter().filter(|(_, file)| file.presence == Presence::Listed);
    let keys: HashMap<&Path, _> = present.map(|(key, file)| (&*file.path, *key)).collect();
    let mut findings = Vec::new();
    for (key, paths) in named {
        let copy = &files[&key];
        let is_settling =
            copy.original.and_then(|it| files.get(&it)).is_some_and(Followed::is_lost);
        if is_settling || copy.role == Role::Bystander && copy.steadiness >= Steadiness::Still {
            continue;
        }
        let is_its_own = copy.is_watched && copy.is_quiet();
        let (mut original, mut is_sure) = (None, true);
        for &other in paths.iter().filter(|_| !is_its_own).filter_map(|path| keys.get(&**path)) {
            let log = &files[&other];
            let answer = is_copy(copy, log)?;
            // Beside a log that has begun anew, it is an earlier generation with the same beginning.
            let is_new_pair = answer == Some(true) && copy.original.is_none() && !log.is_started();
            if is_new_pair && look.has_outgrown(log, copy, copy.length) {
                continue;
            }
            original = original.or((answer == Some(true)).then_some(other));
            is_sure &= answer.is_some();
            if answer.is_none() && open(copy)?.is_some() && open(log)?.is_some() {
                look.is_premature.set(true);
            }
        }
        findings.push((key, original, is_sure));
    }
    for (key, original, is_sure) in findings {
        let is_covered = |file: &Followed| file.is_started() || file.role == Role::Bystander;
        let is_redundant = original.is_some_and(|original| is_covered(&files[&original]));
        let Some(copy) = files.get_mut(&key) else { continue };
        if is_redundant && !copy.is_watched {
            copy.role = Role::Bystander;
        }
        if is_sure || original.is_some() {
            copy.original = original;
        } else {
            copy.verified_at = None;
        }
    }
    Ok(())
}

/// Whether `copy` begins as `original` does. There is no answer if either has changed since the look.
fn is_copy(copy: &Followed, original: &Followed) -> Result<Option<bool>> {
    let (Some(new), Some(old)) = (open(copy)?, open(original)?) else { return Ok(None) };
    let decompression = copy.compression.filter(|_| original.compression.is_none());
    let mut beginning = Vec::new();
    let read =
        content(&new, decompression).and_then(|it| it.take(EDGE_BYTES).read_to_end(&mut beginning));
    if decompression.is_none() {
        copy.attempt(read)?;
    } else if matches!(read, Ok(0)) {
        // The archive of an empty generation would pass for the beginning of any log.
        return Ok(Some(false));
    }
    let (expected, length) =
        original.attempt(head(&old, EDGE_BYTES).and_then(|it| Ok((it, old.metadata()?.len()))))?;
    let is_intact = original.attempt(original.fingerprint.verified_tail(&old))?.is_some();
    let fits = decompression.is_some() || copy.length <= length;
    Ok(is_intact.then(|| fits && expected.starts_with(&beginning)))
}
