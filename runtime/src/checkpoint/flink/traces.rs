//! What jobs on a cluster have left in a folder that local runs use too.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use chainfuse_core::{Error, location};
use itertools::Itertools;

use super::{LAST_STAMP, METADATA};
use crate::checkpoint::archive::failure;
use crate::checkpoint::open::{files_below, open_file};
use crate::checkpoint::{Checkpoint, names};

/// Flink's checkpoints, savepoints and last stamps in one folder.
///
/// Neither numbers nor clocks order these among local checkpoints. So each of those lists the traces that it follows.
#[derive(Default)]
pub struct Traces {
    folder: PathBuf,
    files: Vec<String>,
    pub hashes: Vec<u32>,
}

impl Traces {
    pub fn find(folder: &Path) -> Result<Self, Error> {
        let folder = location::resolve(folder);
        let unreadable = |error| failure(format!("cannot read {}: {error}", folder.display()));
        let files = files_below(&folder).map_err(unreadable)?;
        let hashes = files.iter().filter_map(|file| hash(&folder, file).transpose());
        let hashes = hashes.try_collect().map_err(unreadable)?;
        Ok(Self { folder, files, hashes })
    }

    /// Refuses to go on from the `newest` local checkpoint, or from nothing, if a cluster has used the folder since.
    pub fn check_followed_by(&self, newest: Option<&Checkpoint>) -> Result<(), Error> {
        let followed = newest.map_or(&[][..], |newest| &newest.follows);
        if self.hashes.iter().all(|hash| followed.contains(hash)) {
            return Ok(());
        }
        let help = "help: `--from` takes that; to start anew, use another checkpoint folder";
        Err(unclear(&self.folder, &self.files).with_note(help.to_owned()))
    }
}

/// `None` unless `file` is a trace. Other programs write files that are named as Flink's metadata is.
fn hash(folder: &Path, file: &str) -> io::Result<Option<u32>> {
    let mut bytes = file.as_bytes().to_vec();
    match file.rsplit('/').next_tuple() {
        // A job that has a fixed id replaces its stamp.
        Some((LAST_STAMP, _)) => _ = open_file(&folder.join(file))?.read_to_end(&mut bytes)?,
        Some((METADATA, parent))
            if ["chk-", "savepoint-"].iter().any(|it| parent.starts_with(it)) => {}
        _ => return Ok(None),
    }
    Ok(Some(crc32fast::hash(&bytes)))
}

/// The folders of Flink's checkpoints and savepoints among the `files` below `folder`.
pub fn snapshots_among(folder: &Path, files: &[String]) -> Vec<PathBuf> {
    let metadata = files.iter().map(|file| folder.join(file)).filter(|it| it.ends_with(METADATA));
    metadata.filter_map(|it| it.parent().map(Path::to_owned)).collect()
}

/// Asks the user to choose among the `files` below `folder`.
pub fn unclear(folder: &Path, files: &[String]) -> Error {
    let own = names::numbers_among(files).pop().map(|newest| folder.join(names::name(newest)));
    let all = snapshots_among(folder, files).into_iter().chain(own).sorted();
    let listed = all.map(|it| format!("\n  {}", it.display())).join("");
    let others = if listed.is_empty() { "" } else { ", or one of these:" };
    failure(format!(
        "a cluster has used {}, so it is unclear what is newest there\n\
         help: name the one to go on from: the savepoint that `stop` has printed{others}{listed}",
        folder.display()
    ))
}
