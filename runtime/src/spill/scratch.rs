//! The folder into which one run spills. Only its user can read it, and it goes when the run ends or after a crash.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chainfuse_core::location::require_local;
use chainfuse_core::{BoxError, Result};
use itertools::Itertools;
use parking_lot::Mutex;
use tempfile::TempDir;

const PREFIX: &str = "chainfuse-state-";

/// The file that the run keeps locked. It gets content once it is, so that a new folder never looks abandoned.
const LOCK: &str = "lock";

/// Makes the folder of a run when that first needs it.
#[derive(Debug)]
pub struct Scratch {
    /// Where it may go, in order of preference.
    parents: Vec<PathBuf>,
    own: Mutex<Option<Arc<RunFolder>>>,
}

#[derive(Debug)]
struct RunFolder {
    /// It comes first, so that it is closed before the folder is removed.
    _lock: File,
    folder: TempDir,
}

/// A folder within that of the run, which it keeps from being removed.
#[derive(Debug)]
pub struct Subfolder {
    folder: TempDir,
    _run: Arc<RunFolder>,
}

impl Scratch {
    /// Clears what crashed runs have left in `parent`. One that the user has named has to be usable now.
    pub fn open(parent: Option<&Path>) -> Result<Self> {
        let parents = parent.map_or_else(default_parents, |parent| vec![parent.to_owned()]);
        for parent in &parents {
            clear_leftovers(parent);
        }
        let this = Self { parents, own: Mutex::new(None) };
        if let Some(parent) = parent {
            require_local("keep state in", parent)?;
            this.run_folder()?;
        }
        Ok(this)
    }

    pub fn subfolder(&self) -> Result<Subfolder> {
        let run = self.run_folder()?;
        let folder = TempDir::with_prefix_in("", &run.folder).map_err(|it| run.failure(&it))?;
        Ok(Subfolder { folder, _run: run })
    }

    fn run_folder(&self) -> Result<Arc<RunFolder>> {
        let mut own = self.own.lock();
        if let Some(own) = &*own {
            return Ok(Arc::clone(own));
        }
        let tries = self
            .parents
            .iter()
            .map(|it| RunFolder::create(it).map_err(|error| failure(it, &error)));
        let created = tries.find_or_first(Result::is_ok);
        Ok(Arc::clone(own.insert(Arc::new(created.expect("there is a parent")?))))
    }
}

impl RunFolder {
    fn create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(PREFIX).tempdir_in(parent)?;
        let mut lock = File::create_new(folder.path().join(LOCK))?;
        lock.lock()?;
        writeln!(lock, "{}", std::process::id())?;
        Ok(Self { _lock: lock, folder })
    }

    fn failure(&self, cause: &dyn std::fmt::Display) -> BoxError {
        failure(self.folder.path().parent().unwrap_or(self.folder.path()), cause)
    }
}

impl AsRef<Path> for Subfolder {
    fn as_ref(&self) -> &Path {
        self.folder.path()
    }
}

impl Subfolder {
    /// The error for a failure of its files.
    pub fn failure(&self, cause: &dyn std::fmt::Display) -> BoxError {
        folder_failure(self.as_ref(), cause)
    }
}

/// The error for a failure of the files in a [`Subfolder`] at `path`.
pub fn folder_failure(path: &Path, cause: &dyn std::fmt::Display) -> BoxError {
    failure(path.ancestors().nth(2).unwrap_or(path), cause)
}

fn failure(parent: &Path, cause: &dyn std::fmt::Display) -> BoxError {
    format!(
        "cannot keep state on disk in {}: {cause}\n\
         help: give `--state-dir` a folder with enough room, or raise `--state-memory`",
        parent.display()
    )
    .into()
}

/// `/tmp` is often held in memory, so `/var/tmp` comes first unless the user has chosen another.
fn default_parents() -> Vec<PathBuf> {
    let on_disk = Path::new("/var/tmp");
    let is_preferred = cfg!(unix) && std::env::var_os("TMPDIR").is_none() && on_disk.is_dir();
    is_preferred.then(|| on_disk.to_owned()).into_iter().chain([std::env::temp_dir()]).collect()
}

/// Removes the folders in `parent` that no run has locked. What cannot be removed is another user's.
fn clear_leftovers(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        let lock = entry.path().join(LOCK);
        // Opening anything but a plain file could wait for ever.
        if fs::symlink_metadata(&lock).is_ok_and(|it| it.is_file() && it.len() > 0)
            && File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
