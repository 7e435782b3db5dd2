//! From a path that a user names to the checkpoint there.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use chainfuse_core::{Error, location};
use chainfuse_objects::{Object, require_served};
use itertools::Itertools;

use super::archive::failure;
use super::bucket::may_be_placeholder;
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
        if is_folder(path).map_err(unreadable(path))? {
            return open_folder(path);
        }
        let bytes = read_file(path)?;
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

pub(super) fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    open_file(path).and_then(|mut it| it.read_to_end(&mut bytes)).map_err(unreadable(path))?;
    Ok(bytes)
}

/// Whether `path` is one checkpoint or savepoint itself, rather than a folder that stands for the newest in it.
pub(crate) fn names_one(path: &Path) -> bool {
    let path = &location::resolve(path);
    !is_folder(path).unwrap_or(true) || open_file(&path.join(METADATA)).is_ok()
}

fn is_folder(path: &Path) -> io::Result<bool> {
    let is_absent =
        |object: Object| object.head().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    Ok(Object::at(path)?.map_or_else(|| path.is_dir(), is_absent))
}

pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| failure(format!("cannot read {}: {error}", path.display()))
}

/// The paths below `folder`, as far down as `JOB_ID/chk-7/_metadata`.
pub(super) fn files_below(folder: &Path) -> io::Result<Vec<String>> {
    const DEPTH: usize = 3;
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
        Some(object) => (object.list()?.into_iter())
            .filter(|(key, head)| key.split('/').count() <= DEPTH && !may_be_placeholder(key, head))
            .map(|(key, _)| key)
            .collect(),
        None => walk(folder, DEPTH),
    })
}

/// What there is to go on from in a folder.
struct Choices {
    flinks: Vec<PathBuf>,
    /// The newest of a local run.
    own: Option<PathBuf>,
    /// Whether jobs on a cluster have had their folders there, for checkpoints which Flink may have deleted when it ended.
    has_stamps: bool,
}

impl Choices {
    fn in_folder(folder: &Path) -> Result<Self, Error> {
        let files = files_below(folder).map_err(unreadable(folder))?;
        let metadata = files.iter().map(|it| folder.join(it)).filter(|it| it.ends_with(METADATA));
        Ok(Self {
            flinks: metadata.filter_map(|it| it.parent().map(Path::to_owned)).collect(),
            own: names::numbers_among(&files).pop().map(|newest| folder.join(names::name(newest))),
            has_stamps: files
                .iter()
                .any(|file| file.rsplit_once('/').is_some_and(|(_, name)| name == LAST_STAMP)),
        })
    }

    fn ask(&self, folder: &Path) -> Error {
        let flinks = self.flinks.iter().sorted().map(|it| format!("\n  {}", it.display()));
        let own = self
            .own
            .iter()
            .map(|it| format!("\n  {} (of a local run, which may be behind)", it.display()));
        let listed = flinks.chain(own).join("");
        let others = if listed.is_empty() { "" } else { ", or one of these:" };
        failure(format!(
            "a cluster has used {}, so it is unclear what is newest there\n\
             help: name the one to go on from: unless its job has finished, the savepoint that it was stopped with{others}{listed}",
            folder.display()
        ))
    }
}

/// Asks the user what to go on from in a `folder` that a cluster has used.
pub(crate) fn ask_for_choice(folder: &Path) -> Error {
    Choices::in_folder(folder).map_or_else(|error| error, |choices| choices.ask(folder))
}

/// The numbers of local checkpoints and of Flink's say nothing about each other, so only a sole one of Flink's is taken.
fn open_folder(folder: &Path) -> Result<Checkpoint, Error> {
    let choices = Choices::in_folder(folder)?;
    match (&choices.flinks[..], &choices.own, choices.has_stamps) {
        ([], _, false) => {
            let newest = Archive::unlocked(storage_at(folder)).newest()?;
            let empty =
                || failure(format!("{} holds no savepoint or checkpoint", folder.display()));
            newest.map(|(_, checkpoint)| checkpoint).ok_or_else(empty)
        }
        ([sole], None, false) => Checkpoint::open(sole.join(METADATA)),
        _ => Err(choices.ask(folder)),
    }
}
