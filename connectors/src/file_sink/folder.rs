//! Finds what other runs have left in a sink's folder, in order to clean it up, replace it or
//! refuse to start.
//!
//! Subtasks start at different times, and on a cluster on different machines. They need no
//! coordination, since each judges a file by the [`Owner`] in its name.

use std::path::{Path, PathBuf};

use chainfuse_core::plan::Subtask;
use chainfuse_core::{BoxError, Result, Timestamp};
use chainfuse_objects::Object;
use walkdir::{DirEntry, WalkDir};

use super::lock::{Liveness, probe};
use super::part::{Part, cannot, remove};
use crate::part_file::{Owner, SinkFile};

/// The files of sinks in one folder and its subfolders, as one starting subtask finds them.
pub struct FolderListing<'a> {
    root: &'a Path,
    files: Vec<(PathBuf, SinkFile)>,
    own: Owner,
    subtask: Subtask,
}

/// No sink writes into a folder whose name starts with `.` or `_`, and no source reads one.
fn is_set_aside(folder: &[u8]) -> bool {
    matches!(folder, [b'.' | b'_', ..])
}

fn local_files(root: &Path) -> Vec<(PathBuf, SinkFile)> {
    let is_wanted = |entry: &DirEntry| {
        !(entry.file_type().is_dir() && is_set_aside(entry.file_name().as_encoded_bytes()))
    };
    // Other subtasks rename and remove files meanwhile, so an entry may fail.
    let entries = WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_wanted).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir()).filter_map(|entry| {
        let file = SinkFile::named(entry.file_name().to_str()?)?;
        Some((entry.into_path(), file))
    });
    files.collect()
}

/// What the object with this `key` is. A [segment](super::staging) counts as its hidden folder does.
fn object_named(key: &str) -> Option<SinkFile> {
    let hidden = key.split('/').find(|level| is_set_aside(level.as_bytes()));
    SinkFile::named(hidden.or(key.rsplit('/').next())?)
}

impl<'a> FolderListing<'a> {
    pub fn of(root: &'a Path, own: Owner, subtask: Subtask) -> Result<Self> {
        let unlisted = |error| cannot("list", root, &error);
        let files = match Object::at(root).map_err(unlisted)? {
            Some(folder) => {
                let keys = folder.list().map_err(unlisted)?.into_iter();
                keys.filter_map(|(key, _)| Some((root.join(&key), object_named(&key)?))).collect()
            }
            None => local_files(root),
        };
        Ok(Self { root, files, own, subtask })
    }

    /// Removes the unpublished files of this subtask's predecessors, and of writers that died
    /// before any checkpoint. The locks are probed after the folder was listed, so the files of a
    /// writer that has started since are never among them.
    pub fn remove_leftovers(&self) -> Result<()> {
        let (dead, locks): (Vec<_>, Vec<_>) = (self.locks())
            .filter(|&(owner, lock)| self.inherits(owner) || probe(lock) == Some(Liveness::Dead))
            .unzip();
        let parts = self.files.iter().filter_map(|(path, file)| match file {
            SinkFile::Unpublished(owner) if self.inherits(*owner) || dead.contains(owner) => {
                Some(path.as_path())
            }
            _ => None,
        });
        // The locks go last, so that the next run finishes this if it is interrupted.
        parts.chain(locks).try_for_each(remove)
    }

    /// Fails if another job is about to publish here.
    pub fn refuse_other_writers(&self) -> Result<()> {
        let is_writing = |(owner, lock): (Owner, &Path)| {
            !owner.shares_job_with(self.own) && probe(lock) == Some(Liveness::Alive)
        };
        if self.locks().any(is_writing) {
            return Err(format!(
                "another run is writing to {}\n\
                 help: wait for it or choose another folder, or give the sink `.append()`",
                self.root.display()
            )
            .into());
        }
        Ok(())
    }

    /// Fails if another run has published here.
    pub fn refuse_earlier_output(&self) -> Result<()> {
        self.earlier_output().next().map_or(Ok(()), |part| {
            let help =
                "empty it or choose another folder, or give the sink `.append()` or `.overwrite()`";
            Err(self.refusal(&part, help))
        })
    }

    /// Fails if a third run has published here since the restored savepoint was taken, by the sink
    /// `author` at `time`. That run may have started from the same savepoint, and this one would
    /// then duplicate its output.
    pub fn refuse_other_successors(&self, author: u64, time: Timestamp) -> Result<()> {
        let author = Owner { sink: author, ..self.own };
        let is_third =
            |owner: Owner| !owner.shares_job_with(self.own) && !owner.shares_job_with(author);
        let later = self.files.iter().find_map(|(path, file)| match *file {
            SinkFile::Published(Some(owner), begun) if is_third(owner) && begun >= time => {
                Part::replaced(self.root, path)
            }
            _ => None,
        });
        let help = "it is newer than what the job restores, so go on from where that run stopped, \
                    remove its files, or give the sink `.append()`";
        later.map_or(Ok(()), |part| Err(self.refusal(&part, help)))
    }

    /// The files that this run's output replaces. Files in subfolders may be another sink's output
    /// or an archive, so a sink without `partition_by` fails rather than remove them.
    pub fn to_overwrite(&self, is_partitioned: bool) -> Result<Vec<Part>> {
        let help = "without `partition_by`, `.overwrite()` removes nothing from subfolders, \
                    so move or remove that one";
        let check = |part: Part| {
            let is_in_reach = is_partitioned || part.subfolder.as_os_str().is_empty();
            if is_in_reach { Ok(part) } else { Err(self.refusal(&part, help)) }
        };
        self.earlier_output().map(check).collect()
    }

    /// The files that were published before this run, which starts afresh. A file of this same job
    /// may just have been published by another subtask. So it counts only for the subtask that
    /// succeeds its owner, which knows that it has published nothing yet.
    fn earlier_output(&self) -> impl Iterator<Item = Part> {
        let is_earlier = |owner: Owner| !owner.shares_job_with(self.own) || self.inherits(owner);
        self.files.iter().filter_map(move |(path, file)| match file {
            SinkFile::Published(owner, _) if owner.is_none_or(is_earlier) => {
                Part::replaced(self.root, path)
            }
            _ => None,
        })
    }

    fn locks(&self) -> impl Iterator<Item = (Owner, &Path)> {
        self.files.iter().filter_map(|(path, file)| match file {
            SinkFile::Lock(owner) => Some((*owner, path.as_path())),
            _ => None,
        })
    }

    fn inherits(&self, owner: Owner) -> bool {
        owner.is_succeeded_by(self.own.sink, self.subtask)
    }

    fn refusal(&self, part: &Part, help: &str) -> BoxError {
        let example = part.subfolder.join(&part.name);
        let (root, example) = (self.root.display(), example.display());
        format!("{root} holds the output of another run, such as {example}\nhelp: {help}").into()
    }
}
