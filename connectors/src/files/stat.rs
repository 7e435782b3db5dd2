//! What the file system tells of a file without reading it.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::preemption::preemption_point;
use crate::storage::nanoseconds;

/// Tells files apart, and stays the same when one is renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    pub id: FileId,
    /// Whether a file that is created after this one was deleted can get the same `id`.
    pub is_id_reusable: bool,
    pub length: u64,
    /// In nanoseconds since 1970.
    pub modified: u64,
    /// When the inode last changed. Unlike `modified`, no program can set that back.
    pub touched: (i64, i64),
    pub is_deleted: bool,
}

/// The metadata that only Unix provides.
#[derive(Default)]
struct Inode {
    number: u64,
    device: u64,
    touched: (i64, i64),
    is_deleted: bool,
}

impl Inode {
    #[cfg(unix)]
    fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let (touched, is_deleted) = ((file.ctime(), file.ctime_nsec()), file.nlink() == 0);
        Self { number: file.ino(), device: file.dev(), touched, is_deleted }
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Self {
        Self { is_deleted: true, ..Self::default() }
    }
}

impl Stat {
    pub fn new(path: &Path, file: &Metadata) -> Self {
        preemption_point();
        let Inode { number, device, touched, is_deleted } = Inode::of(file);
        let number = match number {
            0 => crc32fast::hash(path.as_os_str().as_encoded_bytes()).into(),
            number => number,
        };
        // The time of birth tells a reused inode apart, and is the same on every machine that mounts
        // the file, which the number of the device is not.
        let born = file.created().ok().map(nanoseconds).filter(|&born| born > 0);
        let id = FileId(number.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ born.unwrap_or(device));
        let (length, modified) = (file.len(), file.modified().map_or(0, nanoseconds));
        Self { id, is_id_reusable: born.is_none(), length, modified, touched, is_deleted }
    }

    /// `None` unless there is a regular file at `path`.
    pub fn at(path: &Path) -> Option<Self> {
        preemption_point();
        path.metadata().ok().filter(Metadata::is_file).map(|file| Self::new(path, &file))
    }
}

impl FileId {
    /// Opens the file with this id, unless it has left `path`.
    pub fn open(self, path: &Path) -> io::Result<Option<File>> {
        preemption_point();
        match File::open(path) {
            Ok(file) => Ok((Stat::new(path, &file.metadata()?).id == self).then_some(file)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}
