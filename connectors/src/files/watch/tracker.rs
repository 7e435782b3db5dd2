//! Matches each listing with the files that are followed, and says which have something to read.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chainfuse_core::{Result, Timestamp};

use super::followed::{Backlog, Followed, FollowedFiles, Key, Presence, Steadiness};
use super::listing::{Listing, Sighting};
use super::look::Look;
use super::names::{generation_number, may_have_been_log, rotated_from};
use super::{archives, generations, losses, repetition, succession, validation};
use crate::files::stat::FileId;
use crate::files::tracking::Role;

/// Constant renaming must not stop all reading. After this many rollbacks in a row, over at least
/// this long, listings are accepted even if they fail validation, until one passes again.
const MOST_ROLLBACKS: (usize, Duration) = (8, Duration::from_secs(5));

/// What a listing has led to, beyond the state of the followed files.
pub struct Update {
    /// The files that are no longer followed, with all the backlog that is lost with them.
    pub gone: Vec<(Key, Followed)>,
    pub warnings: Vec<String>,
    /// See [`Look::is_premature`].
    is_premature: bool,
}

#[derive(Clone, Default)]
pub struct Tracker {
    pub files: FollowedFiles,
    /// The last write that was known before the last look, or else the time of the first look, in
    /// nanoseconds since 1970. It outlasts the files.
    pub horizon: Option<u64>,
    /// The source's own path or pattern.
    source: PathBuf,
    /// See [`Look::earlier_start`].
    earlier_start: Option<Timestamp>,
    next_key: Key,
    /// The restored copies with the ids of their originals, until all files are restored.
    unlinked: Vec<(Key, FileId)>,
    /// How many listings in a row have been rolled back, and since when.
    outdated: Option<(usize, Instant)>,
}

impl Tracker {
    pub fn new(source: PathBuf, earlier_start: Option<Timestamp>) -> Self {
        Self { source, earlier_start, ..Self::default() }
    }

    pub fn restore(&mut self, file: Followed, original: Option<FileId>) {
        self.unlinked.extend(original.map(|id| (self.next_key, id)));
        self.insert(file);
    }

    pub fn link_copies(&mut self) {
        let keys: HashMap<_, _> = self.files.iter().map(|(key, file)| (file.id, *key)).collect();
        for (copy, original) in self.unlinked.drain(..) {
            self.files
                .entry(copy)
                .and_modify(|copy| copy.original = keys.get(&Some(original)).copied());
        }
    }

    fn insert(&mut self, file: Followed) -> Key {
        let key = self.next_key;
        self.files.insert(key, file);
        self.next_key = key.next();
        key
    }

    /// Applies `listing` to the followed files. If a rotation has outdated it, or may be under way,
    /// the files stay as they were and the result is `None`. The file that is `being_read` is never
    /// given up as lost.
    pub fn update(
        &mut self,
        listing: &Listing,
        now: Instant,
        being_read: Option<Key>,
    ) -> Result<Option<Update>> {
        let mut next = self.clone();
        let update = next.apply(&self.files, listing, now, being_read)?;
        if !update.is_premature && validation::still_holds(listing, &self.files, &next.files) {
            next.outdated = None;
        } else {
            let (count, since) = self.outdated.get_or_insert((0, now));
            *count += 1;
            if *count <= MOST_ROLLBACKS.0 || now - *since < MOST_ROLLBACKS.1 {
                return Ok(None);
            }
        }
        *self = next;
        Ok(Some(update))
    }

    fn apply(
        &mut self,
        before: &FollowedFiles,
        listing: &Listing,
        now: Instant,
        being_read: Option<Key>,
    ) -> Result<Update> {
        let Listing { began, clock, .. } = *listing;
        let mut unclaimed: HashMap<_, _> = listing.files.iter().map(|(id, it)| (*id, it)).collect();
        let times = self.files.values().map(|file| file.modified);
        let last_write = times.filter(|time| (1..=clock).contains(time)).max().or(self.horizon);
        let is_first = self.horizon.replace(last_write.unwrap_or(clock)).is_none();
        let (mut new, mut former_logs) = (Vec::new(), Vec::new());
        for (key, file) in &mut self.files {
            let was_bystander = file.role == Role::Bystander;
            if !locate(file, &mut unclaimed, began, clock)? && !file.is_lost() {
                file.presence = Presence::Lost(now);
            }
            // The archive of a generation is read in its place, if none of it has been read.
            let is_unread = !file.is_started() && file.role == Role::Rotated && file.is_lost();
            file.handle.take_if(|_| is_unread && !rotated_from(&file.path).is_empty());
            if before[key].length == 0 && file.length > 0 && !rotated_from(&file.path).is_empty() {
                new.push(*key);
            }
            if was_bystander && may_have_been_log(&before[key].path, &file.path) {
                former_logs.push(*key);
            }
        }
        new.extend(self.add_new(unclaimed.into_values().cloned().collect(), began));
        let earlier_start = self.earlier_start;
        let look = Look {
            began,
            clock,
            is_first,
            last_write,
            earlier_start,
            new,
            former_logs,
            is_premature: Cell::new(false),
        };
        losses::note_unseen_growth(&mut self.files, &look, &self.source);
        let mut gone = archives::follow(&mut self.files, began)?;
        let mut warnings = Vec::new();
        for (key, log) in repetition::uncover_rotations(&mut self.files, &look, &mut warnings)? {
            if !log.is_lost() {
                self.insert(log.begun_anew());
            }
            gone.push((key, log));
        }
        gone.extend(succession::settle(&mut self.files, began, being_read)?);
        generations::admit_missed(&mut self.files, &look);
        succession::find_originals(&mut self.files, &look)?;
        warnings.extend(losses::of_gaps(before, &self.files, &look));
        archives::note_heads(&mut self.files, began);
        self.recognize_logs();
        self.files.values_mut().for_each(|file| file.may_be_truncated = false);

        let is_over = |file: &Followed| match file.presence {
            Presence::Away => file.is_quiet(),
            Presence::Deleted => true,
            Presence::Listed | Presence::Lost(_) => false,
        };
        let over =
            self.files.iter().filter(|(_, file)| file.backlog == Backlog::Nothing && is_over(file));
        let over: Vec<_> = over.map(|(key, _)| *key).collect();
        gone.extend(over.iter().filter_map(|key| self.files.remove_entry(key)));
        Ok(Update { gone, warnings, is_premature: look.is_premature.get() })
    }

    /// Returns the keys of the `new` files. Those outside the watch begin as bystanders.
    fn add_new(&mut self, new: Vec<Sighting>, now: Instant) -> Vec<Key> {
        if new.is_empty() {
            return Vec::new();
        }
        let known = self.files.values().map(|file| &file.path);
        let paths: HashSet<_> = known.chain(new.iter().map(|file| &file.path)).collect();
        let log_of = |path| rotated_from(path).into_iter().find(|log| paths.contains(log));
        let logs: Vec<_> = new.iter().map(|file| log_of(&file.path)).collect();
        let follow = |(sighting, log): (Sighting, Option<PathBuf>)| {
            let mut file = Followed::new(sighting, now);
            file.role = match log {
                _ if !file.is_watched => Role::Bystander,
                Some(_) => Role::Rotated,
                None => Role::Plain,
            };
            file.former_path = log;
            file
        };
        let mut new: Vec<_> = new.into_iter().zip(logs).map(follow).collect();
        new.sort_by(|a, b| place_in_order(a).cmp(&place_in_order(b)));
        new.into_iter().map(|file| self.insert(file)).collect()
    }

    /// A new file in the place of one that was rotated is a log, even before it is seen to grow.
    fn recognize_logs(&mut self) {
        let rotated = self.files.values().filter(|file| file.role == Role::Rotated);
        let logs: HashSet<_> = rotated.filter_map(|file| file.former_path.clone()).collect();
        for file in self.files.values_mut() {
            if file.role == Role::Plain && !file.is_started() && logs.contains(&file.path) {
                file.role = Role::Log;
            }
        }
    }

    /// The files that can be read on now, in the order in which they should be.
    pub fn due(&self, is_binary: bool) -> Vec<Key> {
        let occupied: HashSet<_> = self.files.values().filter_map(occupied_path).collect();
        let is_due = |file: &Followed| {
            let is_ripe = match file.backlog {
                Backlog::Nothing => return false,
                Backlog::Unfinished => file.is_complete(is_binary),
                Backlog::Unread if file.length == 0 => true,
                Backlog::Unread if file.is_indivisible(is_binary) => {
                    file.steadiness >= Steadiness::Still
                }
                // A second look shows whether a new file is the copy of a log that was truncated.
                Backlog::Unread => file.is_started() || file.steadiness > Steadiness::New,
            };
            // A deleted file occupies its own path.
            let has_turn = || file.presence == Presence::Deleted || !occupied.contains(&*file.path);
            let may_start = || file.original.is_none() && has_turn();
            let is_readable = file.verified_at.is_some() && !file.is_lost();
            is_ripe
                && is_readable
                && file.role != Role::Bystander
                && (file.is_started() || may_start())
        };
        let due = self.files.iter().filter(|(_, file)| is_due(file));
        let mut due: Vec<_> = due.map(|(key, _)| *key).collect();
        due.sort_by_key(|key| !self.files[key].is_started());
        due
    }
}

/// Finds `file` among the `unclaimed` ones or by its handle, and returns whether it has.
fn locate(
    file: &mut Followed,
    unclaimed: &mut HashMap<FileId, &Sighting>,
    now: Instant,
    clock: u64,
) -> Result<bool> {
    let listed = file.id.and_then(|id| unclaimed.remove(&id));
    let presence = match file.presence {
        _ if listed.is_some() => Presence::Listed,
        Presence::Deleted => Presence::Deleted,
        _ => Presence::Away,
    };
    let by_handle = || {
        let stat = file.stat_by_handle()?;
        let sighting = Sighting { path: file.path.clone(), stat, is_watched: false };
        (!stat.is_deleted || presence == Presence::Deleted).then_some(sighting)
    };
    let unlisted = listed.is_none().then(by_handle).flatten();
    let Some(sighting) = listed.or(unlisted.as_ref()) else { return Ok(false) };
    let has_content = file.observe(sighting, now, clock)?;
    if has_content {
        if presence == Presence::Away && file.presence != Presence::Away {
            file.mark_rotated(now);
        }
        if sighting.is_watched && file.role == Role::Bystander {
            (file.role, file.backlog) = (Role::Plain, Backlog::Unread);
        }
        (file.presence, file.is_watched) = (presence, sighting.is_watched);
    } else {
        (file.id, file.handle) = (None, None);
        unclaimed.extend(listed.map(|sighting| (sighting.stat.id, sighting)));
    }
    Ok(has_content)
}

/// The path at which no new file is read yet, because it may turn out to continue `file`, or would
/// overtake its last lines.
fn occupied_path(file: &Followed) -> Option<&Path> {
    match file.role {
        Role::Bystander => None,
        _ if file.is_lost() || file.presence == Presence::Deleted => Some(&file.path),
        Role::Rotated if file.is_started() && file.backlog != Backlog::Nothing => {
            file.former_path.as_deref()
        }
        _ => None,
    }
}

/// New files are read by name, but the generations of one log from the oldest on.
fn place_in_order(file: &Followed) -> impl Ord {
    let log = file.former_path.as_ref();
    let number = Reverse(generation_number(&file.path));
    (log.unwrap_or(&file.path), log.is_none(), file.modified, number, &file.path)
}
