//! Stamps, which order a cluster's checkpoints among each other and among local ones. `Stamp.java` writes them.

use std::io::Read;
use std::path::Path;

use chainfuse_core::Error;
use serde::Deserialize;

use crate::checkpoint::open::{files_below, open_file, unreadable};

/// The file that the bridge leaves among the checkpoints of each run.
pub const LAST_STAMP: &str = "chainfuse-last-checkpoint";

/// The time in a stamp. `None` for other `bytes`, such as those of a file that a crash has left empty.
pub(super) fn taken_at(bytes: &[u8]) -> Option<i64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Stamp {
        taken_at: i64,
    }
    serde_json::from_slice(bytes).ok().map(|Stamp { taken_at }| taken_at)
}

/// The time of the last checkpoint of any job on a cluster that has had `folder` for its checkpoints.
pub fn last_stamp_in(folder: &Path) -> Result<Option<i64>, Error> {
    let is_stamp = |file: &String| file.split_once('/').is_some_and(|(_, it)| it == LAST_STAMP);
    let mut last = None;
    for file in files_below(folder, 2).map_err(unreadable(folder))?.into_iter().filter(is_stamp) {
        let (path, mut bytes) = (folder.join(file), Vec::new());
        open_file(&path)
            .and_then(|mut it| it.read_to_end(&mut bytes))
            .map_err(unreadable(&path))?;
        last = last.max(taken_at(&bytes));
    }
    Ok(last)
}
