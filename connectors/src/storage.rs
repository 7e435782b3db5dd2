//! What the file connectors do alike with a local file and with an object.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use chainfuse_objects::{Head, Object, Reader};

#[derive(Debug, Clone, Copy)]
pub struct Metadata {
    pub length: u64,
    /// A number that changes with the content: the time of modification in nanoseconds, or a hash of an object's tag.
    pub version: u64,
    /// Whether it is a regular file or an object, rather than a folder, a pipe or a device.
    pub is_file: bool,
}

impl From<fs::Metadata> for Metadata {
    fn from(file: fs::Metadata) -> Self {
        Self {
            length: file.len(),
            version: file.modified().map_or(0, nanoseconds),
            is_file: file.is_file(),
        }
    }
}

impl From<&Head> for Metadata {
    fn from(head: &Head) -> Self {
        // A listing may leave out the quotes that a response has.
        let version = crc32fast::hash(head.tag.0.trim_matches('"').as_bytes()).into();
        Self { length: head.length, version, is_file: true }
    }
}

pub fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_nanos().try_into().unwrap_or(u64::MAX))
}

pub fn metadata(path: &Path) -> io::Result<Metadata> {
    Ok(match Object::at(path)? {
        Some(object) => (&object.head()?).into(),
        None => path.metadata()?.into(),
    })
}

pub fn exists(path: &Path) -> io::Result<bool> {
    metadata(path)
        .map(|_| true)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(false) } else { Err(error) })
}

pub fn remove(path: &Path) -> io::Result<()> {
    Object::at(path)?.map_or_else(|| fs::remove_file(path), |object| object.delete())
}

/// Renames a file. An object appears whole under its new name, and has both names until this returns.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let Some((from, to)) = Object::at(from)?.zip(Object::at(to)?) else {
        return fs::rename(from, to);
    };
    let copied = from.head().and_then(|head| from.copy_to(&to).map(|()| head.length));
    match copied {
        // A process that has just been fenced may have been committing the same checkpoint.
        Err(error) if error.kind() == ErrorKind::NotFound => to.head().map(drop),
        Err(error) => Err(error),
        // S3 can report a failed copy inside an answer of success, so the result is looked at.
        Ok(length) if to.head()?.length == length => from.delete(),
        Ok(_) => Err(io::Error::other("its copy has another length")),
    }
}

/// A file or an object that is open for reading.
pub enum Opened {
    File(File),
    Object(Box<Reader>),
}

impl Opened {
    pub fn new(path: &Path) -> io::Result<Self> {
        Ok(match Object::at(path)? {
            Some(object) => Self::Object(Box::new(object.open()?)),
            None => Self::File(File::open(path)?),
        })
    }
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(buffer),
            Self::Object(object) => object.read(buffer),
        }
    }
}

impl Seek for Opened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Self::File(file) => file.seek(to),
            Self::Object(object) => object.seek(to),
        }
    }
}
