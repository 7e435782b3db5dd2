//! Where checkpoints are kept.

use std::any::Any;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use chainfuse_core::location;

/// A flat collection of named files. [`Folder`] is the usual one.
///
/// ```
/// use std::any::Any;
/// use std::collections::BTreeMap;
/// use std::io;
/// use std::sync::Mutex;
///
/// use chainfuse::checkpoint::Storage;
/// use chainfuse::prelude::*;
///
/// #[derive(Debug, Default)]
/// struct Memory(Mutex<BTreeMap<String, Vec<u8>>>);
///
/// impl Storage for Memory {
///     fn locate(&self, name: &str) -> String {
///         format!("memory:{name}")
///     }
///
///     fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
///         Ok(Box::new(()))
///     }
///
///     fn list(&self) -> io::Result<Vec<String>> {
///         Ok(self.0.lock().unwrap().keys().cloned().collect())
///     }
///
///     fn read(&self, name: &str) -> io::Result<Vec<u8>> {
///         self.0.lock().unwrap().get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
///     }
///
///     fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
///         self.0.lock().unwrap().insert(name.to_owned(), pieces.concat());
///         Ok(())
///     }
///
///     fn remove(&self, name: &str) -> io::Result<()> {
///         self.0.lock().unwrap().remove(name);
///         Ok(())
///     }
/// }
///
/// let job = Job::build("count", |env| {
///     env.source(iter(0..10)).for_each(drop);
/// })?;
/// assert_eq!(job.run(Config::new().checkpoint_storage(Memory::default()))?.checkpoints, 1);
/// # Ok::<(), chainfuse::Error>(())
/// ```
pub trait Storage: fmt::Debug + Send + Sync + 'static {
    /// How messages name the file `name`, or the whole storage if `name` is empty.
    fn locate(&self, name: &str) -> String;

    /// Keeps every other job out until the result is dropped or the process ends. It does not wait.
    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>>;

    /// The names of its files, in any order.
    fn list(&self) -> io::Result<Vec<String>>;

    /// The whole content of a file.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;

    /// The content of a file, to be read from start to end. By default it is [read](Self::read) whole, and a
    /// restore may then hold a few dozen files of 8 MiB for each subtask.
    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(io::Cursor::new(self.read(name)?)))
    }

    /// Stores `pieces`, one after another, as a file. Whenever the process or the machine fails, the
    /// file is whole or absent, and once this returns it stays. After an error it is called again with
    /// the same name, unless the error's kind says that would not help, as `PermissionDenied` does.
    fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()>;

    /// Deletes a file.
    fn remove(&self, name: &str) -> io::Result<()>;
}

/// [`Storage`] in a folder, which is created when a job first uses it.
#[derive(Debug, Clone)]
pub struct Folder {
    path: PathBuf,
    /// False in scratch space, which need not outlast a crash.
    syncs: bool,
}

impl Folder {
    /// The folder at `path`, which is local or a `file:///` URI.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: location::resolve(path), syncs: true }
    }

    pub(super) fn scratch(path: &Path) -> Self {
        Self { path: path.to_owned(), syncs: false }
    }

    /// Keeps local runs out until this process ends, but not the other processes of a cluster. It fails only if
    /// such a run is there: a folder that this machine cannot reach or lock is left to Flink.
    #[doc(hidden)]
    pub fn share_for_good(&self) -> Result<(), String> {
        let Ok(file) = open_lock(&self.path) else { return Ok(()) };
        if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
            return Err(format!("cannot use {}: a local run is using it", self.locate("")));
        }
        std::mem::forget(file);
        Ok(())
    }

    fn path(&self) -> io::Result<&Path> {
        location::check(&self.path).map(|()| &*self.path).map_err(io::Error::other)
    }
}

impl Storage for Folder {
    fn locate(&self, name: &str) -> String {
        location::shown(&if name.is_empty() { self.path.clone() } else { self.path.join(name) })
    }

    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
        let path = std::path::absolute(self.path()?)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(sync_folder)?;

        let file = open_lock(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(Box::new(Lock(file))),
            Err(TryLockError::WouldBlock) => Err(io::Error::other("another job is using it")),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let names =
            fs::read_dir(self.path()?)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path()?.join(name))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(File::open(self.path()?.join(name))?))
    }

    fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        // Every draft has the same name, so one that a crash leaves behind is overwritten.
        let draft = self.path()?.join(".unpublished");
        let written = File::create(&draft).and_then(|file| {
            let mut file = BufWriter::new(file);
            pieces.iter().try_for_each(|piece| file.write_all(piece))?;
            let file = file.into_inner()?;
            if self.syncs { file.sync_all() } else { Ok(()) }
        });
        // A failed draft is removed, so that it does not keep a full disk full.
        written.inspect_err(|_| _ = fs::remove_file(&draft))?;
        fs::rename(draft, self.path()?.join(name))?;
        if self.syncs { sync_folder(self.path()?) } else { Ok(()) }
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path()?.join(name))
    }
}

/// The file may be another user's, and reading is enough to lock it on a local disk.
fn open_lock(folder: &Path) -> io::Result<File> {
    let path = folder.join(".lock");
    let writable = File::options().read(true).append(true).create(true).open(&path);
    writable.or_else(|error| File::open(path).map_err(|_| error))
}

struct Lock(File);

impl Drop for Lock {
    /// Unlocks explicitly. Closing the file would keep the lock while a forked child process still
    /// has a copy of its descriptor.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// Makes the creation and renaming of files in a folder durable. Only Unix needs or allows that.
fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
