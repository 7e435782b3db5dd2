//! Follows the files of a watched path as they appear, grow and are rotated.
//!
//! A *log* is a file that grows, and its *generations* are the files that rotation makes of it,
//! such as `app.log.1`. An *archive* is a compressed file. A *bystander* is a file beside the
//! watched ones that is tracked but not read. A *look* is one listing of the files.
//!
//! A thread makes a [`listing`] at each interval. The [`tracker`] matches it with the [`followed`]
//! files by inode, and confirms each match by a fingerprint of the bytes that were read. Its
//! further steps share a [`look`]: [`archives`], [`repetition`] and [`succession`] find content
//! that has moved to another inode, [`generations`] adds rotated files that no look saw as a log,
//! and [`losses`] warns of files that went unread. If the result passes [`validation`], each file
//! with new bytes is read in a [`pass`].

mod archives;
mod followed;
mod generations;
mod listing;
mod look;
mod losses;
mod names;
mod pass;
mod repetition;
#[cfg(test)]
mod simulation;
mod succession;
mod tracker;
mod validation;

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Progress, SourceOutput};

use super::Files;
use super::cursor::{Format, read_file};
use super::options::Options;
use super::split::{FileSplit, Kind};
use super::tracking::{Role, Tracking};
use crate::discovery::SplitDiscovery;
use crate::storage::nanoseconds;
use followed::{Backlog, Followed, Key, Presence, Steadiness};
use listing::{Lister, Listing};
use pass::{Outcome, Pass};
use tracker::{Tracker, Update};

/// The most files that stay open after they have been read.
const MOST_HANDLES: usize = 16;

pub struct Watch<T, F: Format<T>> {
    files: Files,
    /// What the paths in a checkpoint start from.
    base: PathBuf,
    options: Options,
    interval: Duration,
    share: Share,
    waker: Waker,
    /// Whether the source's path has been that of a file, which may then be missing.
    is_one_log: bool,
    /// Started by the first poll, when the restored files are known.
    listings: Option<SplitDiscovery<Listing>>,
    /// The split that stands for the files that are there at the start, until they are listed.
    unlisted: Option<usize>,
    /// Reading gets as much time as the last listing took, so that large ones cannot starve it.
    reads_until: Instant,
    tracker: Tracker,
    queue: VecDeque<Key>,
    pass: Option<(Key, Pass<T, F>)>,
    /// The records of last lines without an ending, in case a truncation takes them away.
    last_records: HashMap<Key, Vec<T>>,
    /// The files that have a handle, from the one that was read the longest ago.
    held: Vec<Key>,
}

/// Decides which files belong to this subtask.
#[derive(Clone, Copy)]
struct Share {
    subtask: usize,
    readers: usize,
}

/// The subtask that follows a file of this `length`, modulo the number of readers.
///
/// It has to be the same for a file under every name and for every copy of it. A binary file is read
/// only when it is whole, so its length will do. A log has nothing that never changes.
pub fn owner<T, F: Format<T>>(length: u64) -> usize {
    F::TRAILER.map_or(0, |_| crc32fast::hash(&length.to_le_bytes()) as usize)
}

impl Share {
    fn has<T, F: Format<T>>(self, file: &Followed) -> bool {
        file.is_started() || owner::<T, F>(file.length) % self.readers == self.subtask
    }
}

impl<T, F: Format<T>> Watch<T, F> {
    pub fn new(files: Files, options: Options, interval: Duration, setup: &Setup) -> Self {
        Self {
            base: files.base(),
            tracker: Tracker::new(files.path.clone(), setup.earlier_start()),
            files,
            options,
            interval,
            share: Share { subtask: setup.subtask().index(), readers: setup.readers() },
            waker: setup.waker(),
            is_one_log: false,
            listings: None,
            unlisted: None,
            reads_until: Instant::now(),
            queue: VecDeque::new(),
            pass: None,
            last_records: HashMap::new(),
            held: Vec::new(),
        }
    }

    /// Returns whether the watch takes `split` over. It takes all but pipes, and the leading parts
    /// of a file that was cut into splits before it was watched.
    pub fn restore(&mut self, split: &mut FileSplit) -> Result<bool> {
        let (path, was_listed) = (self.files.resolve(&split.path), split.kind == Kind::Listed);
        split.follow(&path);
        let Share { subtask, readers } = self.share;
        let is_misplaced = |it: Tracking| owner::<T, F>(it.length) % readers != subtask;
        if was_listed || split.tracking.is_some_and(is_misplaced) {
            return Err("the checkpoint is not of a source that followed its files, so they could be read twice\n\
                        help: let the source that wraps `files` forward `owner`, `settings` and `resume`"
                .into());
        }
        let Some(tracking) = split.tracking else { return Ok(false) };
        self.tracker.restore(Followed::restore(path, split, tracking), tracking.original);
        Ok(true)
    }

    /// Starts to look for files, if this subtask can have any. Time waits for the first listing.
    pub fn start(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let readers = F::TRAILER.map_or(1, |_| self.share.readers);
        if self.share.subtask >= readers {
            return Ok(());
        }
        self.tracker.link_copies();
        self.is_one_log = self.follows_one_log();
        let files = self.tracker.files.values();
        let restored = files.filter_map(|file| Some((file.id?, file.path.clone()))).collect();
        let mut lister = Lister::new(self.files.clone(), self.interval, restored, self.is_one_log);
        self.listings = Some(SplitDiscovery::start(self.waker.clone(), move || lister.look())?);
        let unlisted = *self.unlisted.insert(out.start_split());
        out.report_backlog(unlisted, true);
        Ok(())
    }

    pub fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        let has_work = self.pass.is_some() || !self.queue.is_empty();
        if (!has_work || Instant::now() >= self.reads_until)
            && let Some(listing) =
                self.listings.as_mut().map(SplitDiscovery::take).transpose()?.flatten()
        {
            let began = Instant::now();
            self.take_listing(&listing, out)?;
            self.reads_until = Instant::now() + began.elapsed();
        } else if !has_work {
            return Ok(Progress::Pending);
        }
        if self.pass.is_none() {
            self.begin_pass()?;
        }
        self.continue_pass(out)?;
        Ok(Progress::More)
    }

    pub fn path_of_split(&self, split: usize) -> Option<&Path> {
        let mut files = self.tracker.files.values();
        files.find(|file| file.split == Some(split)).map(|file| &*file.path)
    }

    pub fn splits(&mut self) -> impl Iterator<Item = FileSplit> {
        self.note_position();
        let files = &self.tracker.files;
        let own = files.values().filter(|file| self.share.has::<T, F>(file));
        let splits = own
            .map(|file| file.to_split(&self.base, file.original.and_then(|key| files.get(&key))));
        // With no file to go by, the next run needs to be told which generations are new, and that
        // the path of a missing log is no mistake.
        let is_glob = self.listings.is_some() && self.base != self.files.path;
        let is_vacant = files.is_empty() && (self.is_one_log || is_glob);
        let horizon = self.tracker.horizon.unwrap_or_else(|| nanoseconds(SystemTime::now()));
        splits.chain(is_vacant.then(|| FileSplit::of_missing_log(horizon)))
    }

    fn follows_one_log(&self) -> bool {
        let is_inside = |path: &Path| path != self.base && path.starts_with(&self.base);
        self.tracker.files.values().next().is_some_and(|file| !is_inside(&file.path))
    }

    fn note_position(&mut self) {
        if let Some((key, pass)) = &mut self.pass
            && let Some(file) = self.tracker.files.get_mut(key)
        {
            pass.advance(file);
        }
    }

    fn take_listing(&mut self, listing: &Listing, out: &mut SourceOutput<T>) -> Result<()> {
        self.note_position();
        let being_read = self.pass.as_ref().map(|(key, _)| *key);
        let Some(Update { gone, warnings, .. }) =
            self.tracker.update(listing, Instant::now(), being_read)?
        else {
            return Ok(());
        };
        // The warnings are about logs, which a binary format has none of.
        warnings.iter().filter(|_| F::TRAILER.is_none()).for_each(|text| tracing::warn!("{text}"));
        self.is_one_log |= self.follows_one_log();
        let (files, share) = (&mut self.tracker.files, self.share);
        self.pass.take_if(|(key, _)| !files.contains_key(key));

        // Splits are started before any is finished, so that time cannot slip through between them.
        let own = files.values_mut().filter(|file| file.split.is_none() && share.has::<T, F>(file));
        own.filter(|file| holds_time(file)).for_each(|file| file.split = Some(out.start_split()));
        for file in files.values_mut() {
            report(file, share.has::<T, F>(file), out);
            let is_spent = file.is_quiet() && file.role == Role::Rotated;
            file.handle.take_if(|_| is_spent && file.backlog == Backlog::Nothing);
        }
        for (key, file) in gone {
            self.retire(key, &file, out);
        }
        if let Some(unlisted) = self.unlisted.take() {
            out.finish_split(unlisted);
        }

        // Files that are waiting keep their places, so that a busy log starves no other.
        let mut due = self.tracker.due(F::TRAILER.is_some());
        due.retain(|key| Some(*key) != being_read && share.has::<T, F>(&self.tracker.files[key]));
        let mut unqueued: HashSet<_> = due.iter().copied().collect();
        self.queue.retain(|key| unqueued.remove(key));
        self.queue.extend(due.into_iter().filter(|key| unqueued.contains(key)));
        Ok(())
    }

    /// Finishes the split of a file that is gone. Lost records cause a warning and no error, since
    /// every restore would fail on the same file.
    fn retire(&mut self, key: Key, file: &Followed, out: &mut SourceOutput<T>) {
        // If the file was still growing, its last line has most likely been cut in the middle.
        let is_last = file.backlog == Backlog::Unfinished && file.steadiness >= Steadiness::Still;
        match (file.split, self.last_records.remove(&key)) {
            (Some(split), Some(records)) if is_last && !records.is_empty() => {
                out.select_split(split);
                out.extend(records);
            }
            _ => {
                let loss = losses::of_file(file, F::TRAILER.is_some());
                if let Some(loss) = loss.filter(|_| self.share.has::<T, F>(file)) {
                    tracing::warn!("{loss}");
                }
            }
        }
        if let Some(split) = file.split {
            out.finish_split(split);
        }
    }

    fn begin_pass(&mut self) -> Result<()> {
        let Some(key) = self.queue.pop_front() else { return Ok(()) };
        let Some(file) = self.tracker.files.get_mut(&key) else { return Ok(()) };
        let Some(pass) = Pass::new(file, file.to_split(&self.base, None), &self.options)? else {
            return Ok(());
        };
        // The cursor of a binary format cannot read from a handle.
        if F::TRAILER.is_none() {
            file.handle = Some(Arc::clone(&pass.view().file));
            self.hold(key);
        }
        self.pass = Some((key, pass));
        Ok(())
    }

    /// Keeps the handle of the file `key`, at the cost of the one that is least likely to be needed.
    fn hold(&mut self, key: Key) {
        let files = &mut self.tracker.files;
        self.held
            .retain(|held| *held != key && files.get(held).is_some_and(|it| it.handle.is_some()));
        let need = |held: &&Key| {
            let file = &files[*held];
            (file.presence != Presence::Listed, file.role == Role::Log)
        };
        let spare = self.held.iter().min_by_key(need).filter(|_| self.held.len() >= MOST_HANDLES);
        if let Some(file) = spare.copied().and_then(|spare| files.get_mut(&spare)) {
            file.handle = None;
        }
        self.held.push(key);
    }

    fn continue_pass(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let Some((key, pass)) = &mut self.pass else { return Ok(()) };
        let Some(file) = self.tracker.files.get_mut(key) else { return Ok(()) };
        if let Some(split) = file.split {
            out.select_split(split);
            out.report_backlog(split, true);
        }
        let outcome = pass.poll(|cursor| read_file(cursor, out))?;
        if outcome.is_some() || !file.is_started() {
            pass.advance(file);
        }
        let Some(outcome) = outcome else { return Ok(()) };
        file.backlog = pass.backlog(&outcome, file);
        match outcome {
            Outcome::Finished => _ = self.last_records.remove(key),
            Outcome::Unfinished(records) => _ = self.last_records.insert(*key, records),
            Outcome::Outdated => file.verified_at = None,
        }
        report(file, true, out);
        self.pass = None;
        Ok(())
    }
}

/// Whether records of `file` are still to come, as far as that can be known.
fn holds_time(file: &Followed) -> bool {
    match file.role {
        Role::Bystander => false,
        Role::Log if !file.is_quiet() => true,
        _ => file.backlog != Backlog::Nothing && file.length > 0,
    }
}

/// Finishes the split of `file`, or says whether it has a backlog.
fn report<T>(file: &mut Followed, is_own: bool, out: &mut SourceOutput<T>) {
    let Some(split) = file.split else { return };
    if is_own && holds_time(file) {
        out.report_backlog(split, file.backlog == Backlog::Unread);
    } else {
        out.finish_split(split);
        file.split = None;
    }
}
