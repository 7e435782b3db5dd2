//! What a plan and a checkpoint say about one state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evolution::{Evolution, Side};
use super::{Notes, Shape};

/// One named state of an operator. Each of its entries is a key, an index and a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateSpec {
    /// What it is stored under, within its operator.
    pub name: String,
    /// What the entries mean, such as `list`, or windows with their size.
    pub kind: String,
    /// Which subtask gets an entry.
    #[serde(rename = "spread")]
    pub redistribution: Redistribution,
    /// The key, which is `()` unless it is spread by key.
    pub key: Shape,
    /// What places an entry within its key: a window, an expiry or the key of a map.
    pub index: Shape,
    /// The user's type.
    pub value: Shape,
    /// The version of that type.
    pub version: u32,
    /// The earlier versions that it converts, and their types.
    pub migrations: BTreeMap<u32, Shape>,
    /// What those shapes do not show, under the paths `key`, `index`, `value` and `from(VERSION)`.
    /// The first release recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<Notes>,
}

/// How the entries of a state are shared out when a job is restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Redistribution {
    /// To the owner of their key group.
    Keyed,
    /// Those of subtask `i` go to `i` modulo the new parallelism.
    Subtask,
    /// Subtask `i` gets the copy of `i` modulo the old parallelism.
    Broadcast,
}

/// How the entries of an earlier build change on their way into a state, as far as types tell.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Changes {
    /// Those that are certain, and lose nothing.
    pub lossless: Vec<String>,
    /// The parts of which only the entries themselves can tell whether they fit.
    pub doubtful: Vec<String>,
}

impl StateSpec {
    /// How the entries of `old` change on their way into this state, or why they cannot get there.
    #[doc(hidden)]
    pub fn changes_from(&self, old: &Self) -> Result<Changes, String> {
        if (&old.kind, old.redistribution) != (&self.kind, self.redistribution) {
            return Err(format!("it was stored as {}, and is now {}", old.kind, self.kind));
        }
        let mut changes = Changes::default();
        let evolution = |place, new_root, is_key| Evolution {
            old: Side { notes: old.notes.as_ref(), root: place },
            new: Side { notes: self.notes.as_ref(), root: new_root },
            is_key,
        };
        evolution("key", "key", true).compare(&old.key, &self.key, &mut changes).map_err(
            |why| {
                format!(
                    "its key was {} and is now {}, which hashes otherwise: {why}",
                    old.key, self.key
                )
            },
        )?;
        let (mut reader, mut root) = (&self.value, "value".to_owned());
        if old.version != self.version {
            reader = self.migrations.get(&old.version).ok_or_else(|| {
                format!(
                    "it has version {}, and this build has version {} with no migration from {0}",
                    old.version, self.version
                )
            })?;
            root = Self::root_of_migration(old.version);
            changes.lossless.push(format!("version {} becomes {}", old.version, self.version));
        }
        evolution("index", "index", false).compare(&old.index, &self.index, &mut changes)?;
        evolution("value", &root, false).compare(&old.value, reader, &mut changes)?;
        Ok(changes)
    }

    /// Where the [`notes`](Self::notes) of the type that `version` is read as start.
    pub(crate) fn root_of_migration(version: u32) -> String {
        format!("from({version})")
    }
}
