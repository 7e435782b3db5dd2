//! What other runs have left in a sink's folder.
//!
//! Subtasks start at different times, and on a cluster on different machines. They need not agree
//! on anything, since each judges a file by the owner in its name.

use std::path::{Path, PathBuf};

use chainfuse_core::plan::Subtask;
use chainfuse_core::{BoxError, Result, Timestamp};
use walkdir::{DirEntry, WalkDir};

use super::lock::{Liveness, probe};
use super::name::{Owner, SinkFile};
use super::part::{Part, remove};

/// The files of sinks in one folder and its subfolders, as one starting subtask finds them.
pub struct Listing<'a> {
    root: &'a Path,
    files: Vec<(PathBuf, SinkFile)>,
    own: Owner,
    subtask: Subtask,
}

impl<'a> Listing<'a> {
    pub fn of(root: &'a Path, own: Owner, subtask: Subtask) -> Self {
        // No sink writes into such a folder, and no source reads it.
        let is_set_aside = |entry: &DirEntry| {
            let first = entry.file_name().as_encoded_bytes().first();
            entry.file_type().is_dir() && matches!(first, Some(b'.' | b'_'))
        };
        let entries = WalkDir::new(root).min_depth(1).into_iter();
        // Other subtasks rename and remove files meanwhile, so an entry may fail.
        let files = (entries.filter_entry(|entry| !is_set_aside(entry)).flatten())
            .filter(|entry| !entry.file_type().is_dir())
            .filter_map(|entry| {
                let file = SinkFile::named(entry.file_name().to_str()?)?;
                Some((entry.into_path(), file))
            });
        Self { root, files: files.collect(), own, subtask }
    }

    /// Removes the unpublished files of this subtask's predecessors, and of writers that died before
    /// any checkpoint. Locks are probed after the listing, so it has no file of a later writer.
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

    /// Fails if a third run has published here since the sink `author` was saved at `time`.
    /// That run may have gone on from there too, and then this one would double its output.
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

    /// The files that this run's output replaces. Those in subfolders can be the output of another
    /// sink, or an archive, so a sink that writes no subfolders does not remove them.
    pub fn to_overwrite(&self, is_partitioned: bool) -> Result<Vec<Part>> {
        let help = "without `partition_by`, `.overwrite()` removes nothing from subfolders, \
                    so move or remove that one";
        let check = |part: Part| {
            let is_in_reach = is_partitioned || part.subfolder.as_os_str().is_empty();
            if is_in_reach { Ok(part) } else { Err(self.refusal(&part, help)) }
        };
        self.earlier_output().map(check).collect()
    }

    /// What was published before a run that starts afresh. A file of its own job may be new, so only
    /// the heir of its owner counts that, who knows that it has published nothing yet.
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
