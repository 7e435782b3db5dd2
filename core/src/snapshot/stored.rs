//! The state of one operator, as bytes.

use std::ops::{AddAssign, Range};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{Extent, RestorePoint, SinkRun, SubtaskRows};
use crate::codec::Decoder;
use crate::key::KeyGroups;
use crate::plan::{JobVertex, OperatorConfig, OperatorId, Subtask};
use crate::schema::{Redistribution, StateSpec};
use crate::{Result, Timestamp};

/// What a checkpoint holds for one operator.
#[derive(Debug, Clone)]
pub struct StoredOperator {
    /// The id by which a later build claims it.
    pub id: OperatorId,
    /// The uid that `id` came from.
    pub uid: Option<String>,
    /// The name that it had, for messages.
    pub name: String,
    /// The groups that its keys fall into.
    pub key_groups: KeyGroups,
    /// Its states.
    pub states: Vec<StateSpec>,
    /// One for each subtask that it had.
    pub subtasks: Vec<SubtaskState>,
    /// Whether the output in its checkpoint is known to have been committed.
    pub is_committed: bool,
}

/// What one subtask of an operator saves at a barrier.
#[derive(Debug, Clone)]
pub struct SubtaskState {
    /// Its watermark, kept so that no window fires twice.
    pub watermark: Timestamp,
    /// The highest [peak](crate::time::Mark::Peak) that it had heard of.
    pub peak: Timestamp,
    /// The late records that it had dropped although the job did not say so.
    pub dropped: DroppedRecords,
    /// For an exactly-once sink, the run that took the snapshot.
    pub author: Option<SinkRun>,
    /// Whether it is a source that has read all its input.
    pub finished: bool,
    /// Whether it is a source in the middle of a bounded input that it can only read from the start.
    pub is_midway: bool,
    /// Whether its task has had records since it last came to the end of its input, so that its
    /// state waits for `#[finish]`. An older checkpoint does not say.
    pub owes_finish: Option<bool>,
    /// Its entries, apart from any in `rows`.
    pub parts: Vec<StatePart>,
    /// Its keyed state, if that is large.
    pub rows: Option<SubtaskRows>,
}

impl Default for SubtaskState {
    fn default() -> Self {
        let (watermark, peak) = (Timestamp::MIN, Timestamp::MIN);
        Self {
            watermark,
            peak,
            dropped: DroppedRecords::default(),
            author: None,
            finished: false,
            is_midway: false,
            owes_finish: None,
            parts: Vec::new(),
            rows: None,
        }
    }
}

impl SubtaskState {
    /// Whether it may have any entry.
    pub fn has_entries(&self) -> bool {
        !self.parts.is_empty() || self.rows.is_some()
    }

    /// Hands `each` all the entries of one `state`.
    pub fn read(&self, state: &str, each: &mut dyn FnMut(&StatePart) -> Result<()>) -> Result<()> {
        self.parts.iter().filter(|part| part.state == state).try_for_each(&mut *each)?;
        let mut all = |parts: &[StatePart]| parts.iter().try_for_each(&mut *each);
        self.rows.iter().try_for_each(|rows| rows.read(&|name| name == state, &mut all))
    }
}

/// Late records that were dropped although the job did not accept that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DroppedRecords {
    /// How many they were.
    pub records: u64,
    /// The out-of-order bound that would have kept them all. For a custom generator, how much later its
    /// watermarks would have had to be.
    pub bound: Duration,
}

impl AddAssign for DroppedRecords {
    fn add_assign(&mut self, more: Self) {
        self.records = self.records.saturating_add(more.records);
        self.bound = self.bound.max(more.bound);
    }
}

/// The entries of one state in one key group, which always move to a subtask together.
#[derive(Debug, Clone)]
pub struct StatePart {
    /// The name of the state.
    pub state: String,
    /// Their key group, which is 0 without keys.
    pub group: usize,
    /// How many they are.
    pub entries: usize,
    /// The key, the index and the value of each.
    pub bytes: Bytes,
    /// The names of fields and variants that `bytes` has only by their numbers.
    pub(super) names: Arc<[String]>,
}

impl StatePart {
    /// A part whose `bytes` spell out their names.
    pub fn new(state: String, group: usize, entries: usize, bytes: Bytes) -> Self {
        Self { state, group, entries, bytes, names: Arc::default() }
    }

    /// Starts at the first key.
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::with_dictionary(&self.bytes, &self.names)
    }
}

impl StoredOperator {
    /// The operator as a plan describes it, with nothing saved yet.
    pub fn planned(vertex: &JobVertex, operator: &OperatorConfig) -> Self {
        Self {
            id: operator.id,
            uid: operator.uid.clone(),
            name: operator.name.clone(),
            key_groups: KeyGroups::new(vertex.key_groups()),
            states: operator.states.clone(),
            subtasks: Vec::new(),
            is_committed: false,
        }
    }

    /// The state called `name`.
    pub fn state(&self, name: &str) -> Option<&StateSpec> {
        self.states.iter().find(|state| state.name == name)
    }

    /// Whether the state `name`, which has no key, has any entry.
    pub fn has_entries(&self, name: &str) -> bool {
        self.subtasks.iter().flat_map(|subtask| &subtask.parts).any(|part| part.state == name)
    }

    /// Keeps the next checkpoint from building on its rows.
    pub fn forbid_deltas(&mut self) {
        for rows in self.subtasks.iter_mut().filter_map(|subtask| subtask.rows.as_mut()) {
            rows.extent = Extent::Whole;
        }
    }

    /// The watermark that the restored subtasks start from. With keys that is the highest stored one, so
    /// that nothing fires twice. Without keys it is the lowest, so that no subtask jumps ahead.
    pub fn watermark(&self) -> Timestamp {
        let watermarks = self.subtasks.iter().map(|saved| saved.watermark);
        let has_keys =
            self.states.iter().any(|state| state.redistribution == Redistribution::Keyed);
        (if has_keys { watermarks.max() } else { watermarks.min() }).unwrap_or(Timestamp::MIN)
    }

    /// Whether the [share](Self::share) of `heir` can have entries that subtask `old` has stored with that `redistribution`.
    pub fn passes_on(&self, old: usize, heir: Subtask, redistribution: Redistribution) -> bool {
        match redistribution {
            Redistribution::Keyed => !self.common_groups(old, heir).is_empty(),
            Redistribution::Subtask => old % heir.count() == heir.index(),
            Redistribution::Broadcast => old == heir.index() % self.subtasks.len(),
        }
    }

    fn common_groups(&self, old: usize, heir: Subtask) -> Range<usize> {
        let own = self.key_groups.owned_by(heir.index(), heir.count());
        let stored = self.key_groups.owned_by(old, self.subtasks.len());
        own.start.max(stored.start)..own.end.min(stored.end)
    }

    /// The share of the state that the subtask `heir` restores.
    pub fn share(&self, heir: Subtask) -> RestoredState {
        let succeeds = |old: usize| self.passes_on(old, heir, Redistribution::Subtask);
        let inherits = |old: usize, part: &StatePart| {
            self.state(&part.state).is_some_and(|state| match state.redistribution {
                Redistribution::Keyed => {
                    self.key_groups.owner_of(part.group, heir.count()) == heir.index()
                }
                unkeyed => self.passes_on(old, heir, unkeyed),
            })
        };
        let share_of_rows = |old: usize, rows: &SubtaskRows| {
            let groups = self.common_groups(old, heir);
            let extent =
                if heir.count() == self.subtasks.len() { rows.extent } else { Extent::Whole };
            (!groups.is_empty()).then(|| SubtaskRows { extent, groups, ..rows.clone() })
        };
        let share = |(old, saved): (usize, &SubtaskState)| SubtaskState {
            parts: saved.parts.iter().filter(|part| inherits(old, part)).cloned().collect(),
            rows: saved.rows.as_ref().and_then(|rows| share_of_rows(old, rows)),
            dropped: if succeeds(old) { saved.dropped } else { DroppedRecords::default() },
            ..*saved
        };
        let author = self.subtasks.iter().filter_map(|saved| saved.author).max();
        RestoredState {
            subtasks: self.subtasks.iter().enumerate().map(share).collect(),
            watermark: Some(self.watermark()),
            point: Some(RestorePoint { is_committed: self.is_committed, author }),
        }
    }
}

/// What one subtask of an operator starts with. It is empty on a first start.
#[derive(Debug, Default)]
pub struct RestoredState {
    /// One for each subtask that the operator had, with only the parts that fall to this one.
    pub subtasks: Vec<SubtaskState>,
    /// See [`StoredOperator::watermark`].
    pub(crate) watermark: Option<Timestamp>,
    pub(crate) point: Option<RestorePoint>,
}
