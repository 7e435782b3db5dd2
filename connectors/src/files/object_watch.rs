//! Finds the objects that appear under a watched path.
//!
//! An object appears whole and is never renamed, so its key and its tag are all there is to follow.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chainfuse_core::connector::SourceOutput;
use chainfuse_core::{Result, Setup};

use super::Files;
use super::discover::cannot_read;
use super::objects::Listed;
use super::resume::Resumption;
use super::split::{FileSplit, Kind, Stamp, owner_of_path};
use crate::discovery::SplitDiscovery;
use crate::storage::exists;

pub struct ObjectWatch {
    listings: SplitDiscovery<Vec<Listed>>,
    /// The split that stands for the objects that are there at the start, until they are listed.
    unlisted: Option<usize>,
    subtask: usize,
    readers: usize,
}

impl ObjectWatch {
    /// Starts to look for objects, if this subtask is a reader.
    pub fn start(files: Files, interval: Duration, setup: &Setup) -> Result<Option<Self>> {
        let (subtask, readers) = (setup.subtask().index(), setup.readers());
        if subtask >= readers {
            return Ok(None);
        }
        let listings = SplitDiscovery::start(setup.waker(), move || {
            Ok((files.list_objects(true)?, interval))
        })?;
        Ok(Some(Self { listings, unlisted: None, subtask, readers }))
    }

    /// Has time wait for the first listing.
    pub fn hold_time<T>(&mut self, out: &mut SourceOutput<T>) {
        let unlisted = *self.unlisted.insert(out.start_split());
        out.report_backlog(unlisted, true);
    }

    /// The numbered splits for what the next listing shows to be new, if there is a listing. All earlier splits have to
    /// be `done`, from which it takes those of objects that have changed or gone.
    pub fn poll<T>(
        &mut self,
        source: &Resumption<'_>,
        done: &mut Vec<FileSplit>,
        out: &mut SourceOutput<T>,
    ) -> Result<Option<Vec<(usize, FileSplit)>>> {
        let Some(listing) = self.listings.take()? else { return Ok(None) };
        let mut known = HashMap::<PathBuf, Vec<_>>::new();
        done.drain(..).for_each(|split| known.entry(split.path.clone()).or_default().push(split));
        let mut new = Vec::new();
        for (path, object) in listing
            .into_iter()
            .filter(|(path, _)| owner_of_path(path) % self.readers == self.subtask)
        {
            let (mut splits, whole) =
                (known.remove(&path).unwrap_or_default(), source.files.resolve(&path));
            let unread = if splits.is_empty() {
                Some(anew(path))
            } else if splits.iter().all(|split| split.was_read_at(Stamp::of(&object))) {
                None
            } else {
                unread_of_replaced(source, &mut splits, &whole)
                    .map_err(|error| cannot_read(&whole, error))?
            };
            done.append(&mut splits);
            new.extend(unread.map(|split| (out.start_split(), split)));
        }
        // An object that is forgotten would be read again, so a listing alone is not trusted with that.
        for (path, mut splits) in known {
            let whole = source.files.resolve(&path);
            if exists(&whole).map_err(|error| cannot_read(&whole, error))? {
                done.append(&mut splits);
            }
        }
        for (number, _) in &new {
            out.report_backlog(*number, true);
        }
        self.unlisted.take().into_iter().for_each(|unlisted| out.finish_split(unlisted));
        Ok(Some(new))
    }
}

/// All of the object at `path`.
fn anew(path: PathBuf) -> FileSplit {
    FileSplit { kind: Kind::Watched, ..FileSplit::whole(path, true) }
}

/// What is to be read of an object that has been written again since its `splits` were done: the rest if it starts
/// as it did, and otherwise all. It takes away the splits that this replaces.
fn unread_of_replaced(
    source: &Resumption<'_>,
    splits: &mut Vec<FileSplit>,
    path: &Path,
) -> Result<Option<FileSplit>> {
    let mut grown = None;
    for (index, split) in splits.iter_mut().enumerate() {
        match source.appended_from(split, path) {
            Ok(start) => grown = grown.or(start.map(|start| (index, start))),
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|it| it.kind() == io::ErrorKind::InvalidData) =>
            {
                return Ok(std::mem::take(splits).pop().map(|split| anew(split.path)));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(grown.map(|(index, start)| FileSplit {
        start,
        line: 1,
        kind: Kind::Watched,
        ..splits.swap_remove(index)
    }))
}
