//! Which files of a watched folder are new to one subtask.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use chainfuse_core::Result;
use chainfuse_core::fusion::Setup;

use super::Files;
use super::discover::Found;
use super::split::{FileSplit, Kind};
use crate::lookout::Lookout;

/// How soon it looks again at a file that is new or has changed, unless the interval is shorter.
const SETTLING: Duration = Duration::from_secs(1);

pub struct Watch {
    /// This subtask's files, each with whether it was the same at the look before.
    listings: Lookout<Vec<(Found, bool)>>,
    /// Those that have been read and are still there.
    done: BTreeMap<PathBuf, FileSplit>,
    has_looked: bool,
    /// Whether it has found the files that were complete when it started, which takes two looks.
    pub has_caught_up: bool,
}

pub fn owner(path: &Path) -> usize {
    crc32fast::hash(path.as_os_str().as_encoded_bytes()) as usize
}

impl Watch {
    pub fn start(files: Files, interval: Duration, setup: &Setup) -> Result<Self> {
        let (subtask, readers, mut previous) =
            (setup.subtask().index(), setup.readers(), Vec::new());
        let look = move || {
            let mut found = if subtask < readers { files.discover(true)? } else { Vec::new() };
            found.retain(|file| file.length.is_some() && owner(&file.path) % readers == subtask);
            let compared = |file: &Found| (file.clone(), previous.binary_search(file).is_ok());
            let listing: Vec<_> = found.iter().map(compared).collect();
            let is_calm = listing.iter().all(|&(_, is_settled)| is_settled);
            previous = found;
            Ok((listing, if is_calm { interval } else { interval.min(SETTLING) }))
        };
        Ok(Self {
            listings: Lookout::start(setup.waker(), look)?,
            done: BTreeMap::new(),
            has_looked: false,
            has_caught_up: false,
        })
    }

    /// The files that have turned up besides those that are `waiting` to be read.
    pub fn news<'a>(
        &mut self,
        files: &Files,
        waiting: impl Iterator<Item = &'a FileSplit>,
    ) -> Result<Vec<FileSplit>> {
        let Some(listing) = self.listings.take()? else { return Ok(Vec::new()) };
        let is_calm = listing.iter().all(|&(_, is_settled)| is_settled);
        self.has_caught_up |= is_calm || std::mem::replace(&mut self.has_looked, true);
        let waiting: HashSet<_> = waiting.map(|split| &split.path).collect();
        let (mut known, mut new) = (std::mem::take(&mut self.done), Vec::new());
        for (Found { path, length, .. }, is_settled) in listing {
            if let Some(mut split) = known.remove(&path) {
                if split.seen.take_if(|seen| is_settled && Some(seen.end()) != length).is_some() {
                    tracing::warn!(
                        "{} has changed since it was read, and is not read again; \
                         write a file under a name that starts with a dot, and then rename it",
                        files.resolve(&path).display()
                    );
                }
                self.done.insert(path, split);
            } else if is_settled && !waiting.contains(&path) {
                new.push(FileSplit { kind: Kind::Watched, ..FileSplit::whole(path, true) });
            }
        }
        Ok(new)
    }

    pub fn remember(&mut self, split: FileSplit) {
        // A file that was cut before it was watched is known by its last part.
        if split.is_tail() {
            self.done.insert(split.path.clone(), split);
        }
    }

    pub fn done(&self) -> impl Iterator<Item = &FileSplit> {
        self.done.values()
    }
}
