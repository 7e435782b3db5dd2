//! Keyed state that is too large to be held as [`StatePart`]s, and so is passed on as a stream of rows.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::row::{MalformedRow, split_key, take_entry};
use super::{RowStream, StatePart};
use crate::{BoxError, Result, Timestamp};

/// Rows are turned into parts of about this size.
const PART_BYTES: usize = 128 << 10;

/// The keyed state of one subtask, or what has changed in it.
#[derive(Clone, derive_more::Debug)]
pub struct SubtaskRows {
    /// How to read the rows.
    pub layout: RowLayout,
    /// Where they come from.
    pub source: Arc<dyn RowSource>,
    /// How they relate to the rows of other checkpoints.
    pub extent: Extent,
    /// The key groups whose rows are wanted.
    pub(super) groups: Range<usize>,
    /// For each state that has to be migrated, its name and its migration.
    #[debug(skip)]
    pub(super) upgrades: Vec<(String, Arc<UpgradePart>)>,
}

type UpgradePart = dyn Fn(&mut StatePart) -> Result<()> + Send + Sync;

/// What the numbers in the rows of one subtask stand for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowLayout {
    /// The name and the `ttl` of each keyed state.
    pub states: Vec<(String, Option<Duration>)>,
    /// The names of fields and variants.
    pub names: Vec<String>,
    /// Whether each key starts with a namespace.
    pub has_namespaces: bool,
}

/// How the rows of a subtask relate to those that it has in other checkpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// They are all its rows.
    Whole,
    /// They are all its rows, and are stored where the next checkpoint goes. So that may be a `Delta`.
    Base,
    /// They have changed since the last checkpoint.
    Delta {
        /// The first namespace that still has rows.
        floor: Timestamp,
    },
}

/// Rows in a checkpoint, or on their way there.
pub trait RowSource: Any + Debug + Send + Sync {
    /// One row for each key. Those that a subtask has just saved can be opened only once.
    fn open(&self) -> RowStream;
}

/// Stored rows cannot be had, whatever build asks for them.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct UnreadableRows(pub BoxError);

impl SubtaskRows {
    /// All the rows of `source`.
    pub fn new(layout: RowLayout, source: Arc<dyn RowSource>, extent: Extent) -> Self {
        Self { layout, source, extent, groups: 0..usize::MAX, upgrades: Vec::new() }
    }

    /// Hands `each` the entries of the states that are `wanted`, some rows at a time. No row is cut in two.
    pub(crate) fn read(
        &self,
        wanted: &dyn Fn(&str) -> bool,
        each: &mut dyn FnMut(&[StatePart]) -> Result<()>,
    ) -> Result<()> {
        let states = self.layout.states.iter();
        let mut buffers: Vec<_> =
            states.map(|(name, _)| wanted(name).then(Buffer::default)).collect();
        if buffers.iter().all(Option::is_none) {
            return Ok(());
        }
        let names: Arc<[String]> = self.layout.names.clone().into();
        let (mut group, mut size) = (0, 0);
        for row in self.source.open() {
            let row = row.map_err(UnreadableRows)?;
            let (own_group, key) = split_key(&row.key, self.layout.has_namespaces)?;
            if own_group >= self.groups.end && !self.layout.has_namespaces {
                break;
            } else if !self.groups.contains(&own_group) {
                continue;
            }
            if size > 0 && (own_group != group || size >= PART_BYTES) {
                each(&self.take_parts(&mut buffers, group, &names)?)?;
                size = 0;
            }
            group = own_group;
            let mut entries = &row.entries[..];
            while !entries.is_empty() {
                let (state, entry) = take_entry(&mut entries)?;
                if let Some(buffer) = buffers.get_mut(state).ok_or(MalformedRow)? {
                    buffer.bytes.extend_from_slice(key);
                    buffer.bytes.extend_from_slice(entry);
                    buffer.entries += 1;
                    size += key.len() + entry.len();
                }
            }
        }
        each(&self.take_parts(&mut buffers, group, &names)?)
    }

    fn take_parts(
        &self,
        buffers: &mut [Option<Buffer>],
        group: usize,
        names: &Arc<[String]>,
    ) -> Result<Vec<StatePart>> {
        let mut parts = Vec::new();
        for ((state, _), buffer) in self.layout.states.iter().zip(buffers) {
            let Some(Buffer { entries: entries @ 1.., bytes }) =
                buffer.as_mut().map(std::mem::take)
            else {
                continue;
            };
            let (names, bytes) = (Arc::clone(names), bytes.into());
            let mut part = StatePart { state: state.clone(), group, entries, names, bytes };
            let mut upgrades = self.upgrades.iter().filter(|(name, _)| name == state);
            upgrades.try_for_each(|(_, upgrade)| upgrade(&mut part))?;
            parts.push(part);
        }
        Ok(parts)
    }
}

/// A part that is being filled.
#[derive(Default)]
struct Buffer {
    entries: usize,
    bytes: Vec<u8>,
}
