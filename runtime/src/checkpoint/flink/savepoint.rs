//! Opens a savepoint or a checkpoint from a cluster, without Flink.

use std::any::Any;
use std::collections::HashMap;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use chainfuse_core::{Result, location};
use chainfuse_objects::require_served;

use super::metadata::{Handle, Metadata};
use super::piece;
use crate::checkpoint::open::open_file;
use crate::checkpoint::{Checkpoint, Storage};

/// The file that makes a folder a savepoint or a checkpoint of Flink's.
pub const METADATA: &str = "_metadata";

/// The checkpoint in `folder`, whose [`METADATA`] has these `bytes`. An error follows the name of that file.
pub fn open(folder: &Path, bytes: Bytes) -> Result<Checkpoint> {
    let id = crc32fast::hash(&bytes);
    let Metadata { pieces, runs, taken_at } = Metadata::parse(folder, bytes)?;
    let files = runs.into_iter().collect();
    let storage: Arc<dyn Storage> = Arc::new(Runs { folder: folder.to_owned(), files });
    let mut whole = Checkpoint { id, follows: taken_at, ..Checkpoint::new("", Vec::new()) };
    for handles in pieces {
        let decode = |handle: &Handle| -> Result<_> {
            let place = handle.locate(folder);
            let bytes = read(handle.open())
                .map_err(|it| format!("needs {place}, which cannot be read: {it}"))?;
            Ok(piece::decode(bytes.into(), &storage)
                .map_err(|it| format!("has state in {place} that {it}"))?)
        };
        let pieces: Vec<_> = handles.iter().map(decode).collect::<Result<_>>()?;
        whole.job.clone_from(&pieces[0].job);
        whole.operators.push(piece::join(pieces)?);
    }
    // Flink lists them in the order of a hash map.
    whole.operators.sort_by(|a, b| (&a.uid, &a.name).cmp(&(&b.uid, &b.name)));
    Ok(whole)
}

impl Handle {
    fn locate(&self, folder: &Path) -> String {
        match self {
            Self::Inline(_) => location::shown(&folder.join(METADATA)),
            Self::File(path) => location::shown(path),
        }
    }

    fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        match self {
            Self::Inline(bytes) => Ok(Box::new(Cursor::new(bytes.clone()))),
            Self::File(path) => require_served("read", path)
                .map_err(io::Error::other)
                .and_then(|()| open_file(path)),
        }
    }
}

fn read(opened: io::Result<Box<dyn Read + Send>>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    opened?.read_to_end(&mut bytes).map(|_| bytes)
}

/// The files of runs, which Flink has given names of its own. They can only be read.
#[derive(Debug)]
struct Runs {
    folder: PathBuf,
    files: HashMap<String, Handle>,
}

impl Storage for Runs {
    fn locate(&self, name: &str) -> String {
        let unlisted = || format!("`{name}` of {}", location::shown(&self.folder));
        self.files.get(name).map_or_else(unlisted, |handle| handle.locate(&self.folder))
    }

    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read(self.open(name))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        self.files.get(name).ok_or(ErrorKind::NotFound)?.open()
    }

    fn publish(&self, _: &str, _: &[&[u8]]) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
