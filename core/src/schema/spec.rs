//! What a plan and a checkpoint say about one state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Shape;

/// One named state of an operator. Each of its entries is a key, an index and a value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateSpec {
    /// What it is stored under, within its operator.
    pub name: String,
    /// What the entries mean, such as `list`, or windows with their size.
    pub kind: String,
    /// Which subtask gets an entry.
    pub spread: Spread,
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
}

/// How the entries of a state are shared out when a job is restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Spread {
    /// To the owner of their key group.
    Keyed,
    /// Those of subtask `i` go to `i` modulo the new parallelism.
    Subtask,
    /// Subtask `i` gets the copy of `i` modulo the old parallelism.
    Broadcast,
}

impl StateSpec {
    /// How the entries of `old` change on their way into this state, or why they cannot get there.
    #[doc(hidden)]
    pub fn changes_from(&self, old: &Self) -> Result<Vec<String>, String> {
        if (&old.kind, old.spread) != (&self.kind, self.spread) {
            return Err(format!("it was stored as {}, and is now {}", old.kind, self.kind));
        }
        if !old.key.is_key_like(&self.key) {
            return Err(format!("its key was {} and is now {}", old.key, self.key));
        }
        let (mut changes, mut reader) = (Vec::new(), &self.value);
        if old.version != self.version {
            reader = self.migrations.get(&old.version).ok_or_else(|| {
                format!(
                    "it has version {}, and this build has version {} with no `from({0} = ..)`",
                    old.version, self.version
                )
            })?;
            changes.push(format!("version {} becomes {}", old.version, self.version));
        }
        for (old, new, place) in [(&old.index, &self.index, "index"), (&old.value, reader, "value")]
        {
            let added = old.additions(new, place)?;
            changes.extend(added.iter().map(|field| format!("`{field}` gets its default")));
        }
        Ok(changes)
    }
}
