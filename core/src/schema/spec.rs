//! The description of one state that is stored in plans and checkpoints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::evolution::{Changes, Evolution, Incompatibility, TypeNotes};
use super::{Notes, Shape};

/// One named state of an operator. Each of its entries is a key, an index and a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateSpec {
    /// The name that the state is stored under, within its operator.
    pub name: String,
    /// What the entries mean, such as `list`, or windows with their size.
    pub kind: String,
    /// Which subtask gets an entry.
    #[serde(rename = "spread")]
    pub redistribution: Redistribution,
    /// The type of the key, which is `()` for state that is not keyed.
    pub key: Shape,
    /// The type that tells the entries of one key apart: a window, an expiry time or the key of a
    /// map.
    pub index: Shape,
    /// The user's type.
    pub value: Shape,
    /// The version of that type.
    pub version: u32,
    /// The earlier versions that this build can migrate, each with the type that it is read as.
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
    /// Each entry goes to the subtask that owns its key group.
    Keyed,
    /// The entries of subtask `i` go to subtask `i` modulo the new parallelism.
    Subtask,
    /// Subtask `i` gets the entries of subtask `i` modulo the old parallelism.
    Broadcast,
}

impl StateSpec {
    /// How the entries of `old` change on their way into this state, or why they cannot get there.
    #[doc(hidden)]
    pub fn changes_from(&self, old: &Self) -> Result<Changes, Incompatibility> {
        if (&old.kind, old.redistribution) != (&self.kind, self.redistribution) {
            return Err(Incompatibility::Kind(old.kind.clone(), self.kind.clone()));
        }
        let mut changes = Changes::default();
        let evolution = |root, new_root, is_key| Evolution {
            old: TypeNotes { notes: old.notes.as_ref(), root },
            new: TypeNotes { notes: self.notes.as_ref(), root: new_root },
            is_key,
        };
        evolution("key", "key", true).compare("", &old.key, &self.key, &mut changes).map_err(
            |why| Incompatibility::Key(old.key.to_string(), self.key.to_string(), why.into()),
        )?;
        let (mut reader, mut root) = (&self.value, "value".to_owned());
        if old.version != self.version {
            let no_migration = Incompatibility::Version(old.version, self.version);
            reader = self.migrations.get(&old.version).ok_or(no_migration)?;
            root = Self::root_of_migration(old.version);
            changes.lossless.push(format!("version {} becomes {}", old.version, self.version));
        }
        evolution("index", "index", false).compare("", &old.index, &self.index, &mut changes)?;
        evolution("value", &root, false).compare("", &old.value, reader, &mut changes)?;
        Ok(changes)
    }

    /// The prefix, in [`notes`](Self::notes), of the paths of the type that `version` is read as.
    pub(crate) fn root_of_migration(version: u32) -> String {
        format!("from({version})")
    }
}
