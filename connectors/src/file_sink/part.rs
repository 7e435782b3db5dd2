//! One output file, which is written under a hidden name and published by a rename.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chainfuse_core::{BoxError, Result};
use chainfuse_objects::is_object;
use serde::{Deserialize, Serialize};

use crate::storage;

/// What a checkpoint stores of a file: a new one that a commit publishes, or one of an earlier run
/// that a commit removes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    /// The sink's folder at the time when the file was written.
    pub(super) root: PathBuf,
    pub(super) subfolder: PathBuf,
    /// The file's name once it is published.
    pub(super) name: String,
    /// The file's [`Owner`](crate::part_file::Owner) as text, or empty for a file that is to be removed.
    pub(super) owner: String,
    pub(super) length: u64,
    /// Whether this checkpoint's commit leaves the file alone, so that more may be written to it.
    pub(super) is_open: bool,
}

impl Part {
    /// The published file at `path` under `root`, to be removed by a later commit.
    pub(super) fn replaced(root: &Path, path: &Path) -> Option<Self> {
        Some(Self {
            root: root.to_owned(),
            subfolder: path.parent()?.strip_prefix(root).ok()?.to_owned(),
            name: path.file_name()?.to_str()?.to_owned(),
            owner: String::new(),
            length: 0,
            is_open: true,
        })
    }

    pub(super) fn is_replaced(&self) -> bool {
        self.owner.is_empty()
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.root.join(&self.subfolder)
    }

    pub(super) fn hidden(&self) -> PathBuf {
        self.folder().join(format!(".{}.{}", self.name, self.owner))
    }

    /// The folder of its [segments](super::staging). It is named as an unpublished file is.
    pub(super) fn segments(&self) -> PathBuf {
        self.folder().join(format!(".{}.segments.{}", self.name, self.owner))
    }

    pub(super) fn is_object(&self) -> bool {
        is_object(&self.root)
    }

    pub(super) fn published(&self) -> PathBuf {
        self.folder().join(&self.name)
    }

    /// Appends `bytes` to the hidden file. No descriptor stays open, so any number of partitions
    /// can be in use.
    pub(super) fn append(&mut self, bytes: &[u8], durably: bool) -> Result<()> {
        let (path, is_new) = (self.hidden(), self.length == 0);
        let append = || {
            if is_new {
                fs::create_dir_all(self.folder())?;
            }
            let mut file = File::options().append(true).create_new(is_new).open(&path)?;
            file.write_all(bytes)?;
            if durably { file.sync_data() } else { Ok(()) }
        };
        append().map_err(|error| cannot("write", &path, &error))?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn copy_to(&self, copy: &Self) -> Result<()> {
        let (path, unfinished) = (self.hidden(), copy.folder().join(format!(".{}", copy.name)));
        (fs::create_dir_all(copy.folder()).and_then(|()| fs::copy(&path, &unfinished)))
            .and_then(|_| fs::rename(unfinished, copy.hidden()))
            .map_err(|error| cannot("copy", &path, &error))
    }

    /// Truncates the hidden file to its length at the checkpoint. A hidden object is never longer.
    pub(super) fn rewind(&self) -> Result<()> {
        let path = self.hidden();
        let rewind = || {
            let found = storage::metadata(&path)?.length;
            if found < self.length || found > self.length && self.is_object() {
                let expected = self.length;
                return Err(io::Error::other(format!(
                    "it has {found} bytes, and the checkpoint counts on {expected}"
                )));
            }
            if self.is_object() {
                return Ok(());
            }
            let file = File::options().write(true).open(&path)?;
            file.set_len(self.length)?;
            file.sync_all()
        };
        rewind().map_err(|error| cannot("recover", &path, &error))
    }

    fn publish(&self) -> Result<()> {
        let path = self.hidden();
        storage::rename(&path, &self.published()).map_err(|error| cannot("publish", &path, &error))
    }
}

/// Publishes the new files among `parts`, and only once that is durable removes the replaced ones.
pub fn commit(parts: &[Part]) -> Result<()> {
    let (replaced, new): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.is_replaced());
    let folders = |parts: Vec<&Part>| parts.into_iter().map(Part::folder).collect::<BTreeSet<_>>();
    new.iter().try_for_each(|part| part.publish())?;
    folders(new).iter().try_for_each(|folder| sync_names(folder))?;
    replaced.iter().try_for_each(|part| remove(&part.published()))?;
    folders(replaced).iter().filter(|it| it.exists()).try_for_each(|folder| sync_names(folder))
}

/// Removes a file, unless another subtask has done so already.
pub fn remove(path: &Path) -> Result<()> {
    match storage::remove(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(cannot("remove", path, &error))
        }
        _ => Ok(()),
    }
}

/// Syncs `folder` itself, so that the files created or renamed in it survive a crash. Only Unix
/// needs or allows that.
pub fn sync_names(folder: &Path) -> Result<()> {
    let is_needed = cfg!(unix) && !is_object(folder);
    let synced = if is_needed { File::open(folder).and_then(|it| it.sync_all()) } else { Ok(()) };
    synced.map_err(|error| cannot("write", folder, &error))
}

pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> BoxError {
    format!("cannot {verb} {}: {error}", path.display()).into()
}
