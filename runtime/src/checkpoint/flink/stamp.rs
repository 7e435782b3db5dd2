//! Stamps, which order a cluster's checkpoints among each other and among local ones. `Stamp.java` writes them.

use std::path::Path;

use chainfuse_core::Error;
use serde::Deserialize;

use super::METADATA;
use super::metadata::Metadata;
use crate::checkpoint::open::{files_below, read_file, unreadable};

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
    let mut last = None;
    for file in files_below(folder).map_err(unreadable(folder))? {
        let (path, parts) = (folder.join(&file), file.split('/').collect::<Vec<_>>());
        last = last.max(match parts[..] {
            [_job, LAST_STAMP] => taken_at(&read_file(&path)?),
            // The JobManager may have died before it wrote the last stamp.
            [_job, checkpoint, METADATA] if checkpoint.starts_with("chk-") => {
                Metadata::parse(folder, read_file(&path)?.into()).ok().and_then(|it| it.taken_at)
            }
            _ => None,
        });
    }
    Ok(last)
}
