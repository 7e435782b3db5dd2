//! One output file on its way from hidden to published.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chainfuse_core::{BoxError, Result};
use serde::{Deserialize, Serialize};

/// A file that has not been published, as a checkpoint stores it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    /// The sink's folder when it was written.
    pub(super) root: PathBuf,
    pub(super) subfolder: PathBuf,
    /// The name that it will have.
    pub(super) name: String,
    /// Marks whose it is. See [`owner_of`].
    pub(super) owner: String,
    pub(super) length: u64,
    /// Whether more may be written after this checkpoint.
    pub(super) is_open: bool,
}

/// The owner of the file with this name, if it is an unpublished part.
pub fn owner_of(name: &str) -> Option<&str> {
    Some(name.strip_prefix(".part-")?.rsplit_once('.')?.1)
}

impl Part {
    pub(super) fn folder(&self) -> PathBuf {
        self.root.join(&self.subfolder)
    }

    pub(super) fn hidden(&self) -> PathBuf {
        self.folder().join(format!(".{}.{}", self.name, self.owner))
    }

    /// Opens the file only for as long as it takes, so that any number of partitions can be in use.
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

    /// Drops what was written after the checkpoint.
    pub(super) fn rewind(&self) -> Result<()> {
        let path = self.hidden();
        let rewind = || {
            let file = File::options().write(true).open(&path)?;
            let found = file.metadata()?.len();
            if found < self.length {
                let expected = self.length;
                return Err(io::Error::other(format!(
                    "it has {found} bytes, and the checkpoint counts on {expected}"
                )));
            }
            file.set_len(self.length)?;
            file.sync_all()
        };
        rewind().map_err(|error| cannot("recover", &path, &error))
    }

    pub(super) fn publish(&self) -> Result<()> {
        let path = self.hidden();
        fs::rename(&path, self.folder().join(&self.name))
            .map_err(|error| cannot("publish", &path, &error))
    }
}

/// Makes the names in `folder` durable. Only Unix needs that, or allows it.
pub fn sync_names(folder: &Path) -> Result<()> {
    let synced = if cfg!(unix) { File::open(folder).and_then(|it| it.sync_all()) } else { Ok(()) };
    synced.map_err(|error| cannot("write", folder, &error))
}

pub fn cannot(verb: &str, path: &Path, error: &io::Error) -> BoxError {
    format!("cannot {verb} {}: {error}", path.display()).into()
}
