//! From a path that a user names to the checkpoint there.

use std::io::{self, Read};
use std::path::Path;
use std::{fs, iter};

use chainfuse_core::{Error, location};
use chainfuse_objects::{Object, require_served};

use super::archive::failure;
use super::flink::{self, LAST_STAMP, METADATA};
use super::{Archive, Checkpoint, Receipt, names, storage_at};

impl Checkpoint {
    /// Reads the checkpoint file at `path`, or the newest in the folder there, or a savepoint or checkpoint from a
    /// Flink cluster. Large state stays in its files until it is needed.
    ///
    /// A checkpoint that is damaged, or has a newer format, gives an error that names its file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = &location::resolve(path.as_ref());
        require_served("read", path).map_err(failure)?;
        let shown = path.display();
        let unreadable = |error| failure(format!("cannot read {shown}: {error}"));
        if is_folder(path).map_err(unreadable)? {
            return open_folder(path, &files_below(path).map_err(unreadable)?);
        }
        let mut bytes = Vec::new();
        open_file(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(unreadable)?;
        let (folder, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
        if name == METADATA {
            return flink::open(folder, bytes.into())
                .map_err(|it| failure(format!("{shown} {it}")));
        }
        let folder = storage_at(folder);
        let mut checkpoint = Self::decode(bytes.into(), Some(&folder))
            .map_err(|problem| failure(format!("{shown} {problem}")))?;
        Receipt::look_up(&*folder, &name.to_string_lossy(), &mut checkpoint);
        Ok(checkpoint)
    }
}

/// The content of a local file or of an object.
pub(super) fn open_file(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(match Object::at(path)? {
        Some(object) => Box::new(object.open()?),
        None => Box::new(fs::File::open(path)?),
    })
}

fn is_folder(path: &Path) -> io::Result<bool> {
    let is_absent =
        |object: Object| object.head().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    Ok(Object::at(path)?.map_or_else(|| path.is_dir(), is_absent))
}

/// The paths below `folder`, at least as far down as `JOB_ID/chk-7/_metadata`.
pub(super) fn files_below(folder: &Path) -> io::Result<Vec<String>> {
    fn walk(folder: &Path, depth: usize) -> Vec<String> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let below = |entry: fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            let deeper = if depth > 1 { walk(&entry.path(), depth - 1) } else { Vec::new() };
            iter::once(name.clone()).chain(deeper.into_iter().map(move |it| format!("{name}/{it}")))
        };
        entries.flat_map(below).collect()
    }
    Ok(match Object::at(folder)? {
        Some(object) => object.list()?.into_iter().map(|(key, _)| key).collect(),
        None => walk(folder, 3),
    })
}

/// The numbers of local checkpoints and of Flink's say nothing about each other, so only a sole one of Flink's is taken.
fn open_folder(folder: &Path, files: &[String]) -> Result<Checkpoint, Error> {
    let shown = folder.display();
    let flinks = flink::snapshots_among(folder, files);
    let has_own = !names::numbers_among(files).is_empty();
    // A later run may have ended, and Flink has then deleted its checkpoints.
    let has_runs = files.iter().any(|file| file.ends_with(LAST_STAMP));
    match (&flinks[..], has_own, has_runs) {
        ([], _, false) => {
            let newest = Archive::unlocked(storage_at(folder)).newest()?;
            let empty = || failure(format!("{shown} holds no savepoint or checkpoint"));
            newest.map(|(_, checkpoint)| checkpoint).ok_or_else(empty)
        }
        ([sole], false, false) => Checkpoint::open(sole.join(METADATA)),
        _ => Err(flink::unclear(folder, files)),
    }
}
