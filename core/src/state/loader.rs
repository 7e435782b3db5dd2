//! Makes the stored state of an operator out of entries that come from outside a job, in any order.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::codec::{Decoder, Encoder};
use crate::schema::Redistribution;
use crate::snapshot::row::{append_entry, append_hash, split_key};
use crate::snapshot::{
    DeclaredState, EncodedRow, Extent, RowLayout, RowSource, RowStream, StatePart, StoredOperator,
    SubtaskRows, SubtaskState, Unique,
};
use crate::spill::{Access, Disk, SortedStore};
use crate::{Result, Timestamp};

/// The bytes after the key of a row that keep the entries of one key apart and in order: the number of their line.
const LINE_BYTES: usize = 8;

/// Takes the entries of one operator. Those with keys are sorted on disk.
pub struct Loader {
    operator: StoredOperator,
    states: Vec<DeclaredState>,
    /// Each value is the number of a state, the size of an index, and that index with its value.
    keyed: Box<dyn SortedStore>,
    encoder: Encoder,
    /// By subtask and state, each with its number of entries.
    unkeyed: BTreeMap<(usize, usize), (usize, Encoder)>,
}

/// Two entries of which a state could keep only one.
#[derive(Debug, thiserror::Error)]
#[error("lines {0} and {1} are for the same entry of the state `{2}`")]
struct Repeated(u64, u64, String);

impl Loader {
    /// For an `operator` with these `states`. Its subtasks keep all but their entries.
    pub fn new(mut operator: StoredOperator, states: &[DeclaredState], disk: &dyn Disk) -> Self {
        for subtask in &mut operator.subtasks {
            (subtask.parts, subtask.rows) = (Vec::new(), None);
        }
        let (keyed, encoder) =
            (disk.create(Access::Sequential), Encoder::with_dictionary(Vec::new()));
        Self { operator, states: states.to_vec(), keyed, encoder, unkeyed: BTreeMap::new() }
    }

    /// Takes an encoded key, index and value from that `line`, for the state at that position. An entry with a key goes to
    /// the owner of that, whatever its `subtask` was.
    pub fn add(
        &mut self,
        (state, entry): (usize, &[u8]),
        (subtask, watermark): (usize, Option<Timestamp>),
        line: u64,
    ) -> Result<()> {
        let subtasks = &mut self.operator.subtasks;
        subtasks.resize(subtasks.len().max(subtask + 1), SubtaskState::default());
        subtasks[subtask].watermark = watermark.unwrap_or(subtasks[subtask].watermark);
        let (transcode, mut entry) = (self.states[state].transcode, Decoder::new(entry));
        if !is_keyed(&self.states[state]) {
            let (count, encoder) = self.unkeyed.entry((subtask, state)).or_default();
            *count += 1;
            return transcode(&mut entry, encoder).map(drop);
        }
        self.encoder.clear();
        let (hash, [key_end, index_end]) = transcode(&mut entry, &mut self.encoder)?;
        let (mut key, mut value) = (Vec::new(), Vec::new());
        append_hash(&mut key, self.operator.key_groups.group_of(hash), hash);
        key.extend_from_slice(&self.encoder.as_bytes()[..key_end]);
        key.put_u64(line);
        value.put_u32(self.states[..state].iter().filter(|it| is_keyed(it)).count().try_into()?);
        value.put_u32((index_end - key_end).try_into()?);
        value.extend_from_slice(&self.encoder.as_bytes()[key_end..]);
        self.keyed.insert(&key, &value)
    }

    /// The operator with its entries, unless two of them exclude each other.
    pub fn finish(self) -> Result<StoredOperator> {
        let Self { mut operator, states, keyed, encoder, unkeyed } = self;
        let count = operator.subtasks.len().max(1);
        operator.subtasks.resize(count, SubtaskState::default());
        for ((subtask, state), (entries, encoder)) in unkeyed {
            let part = StatePart::new(
                states[state].spec.name.clone(),
                0,
                entries,
                encoder.into_bytes().into(),
            );
            operator.subtasks[subtask].parts.push(part);
        }
        let states: Arc<[_]> = states
            .iter()
            .filter(|it| is_keyed(it))
            .map(|it| (it.spec.name.clone(), it.unique))
            .collect();
        let layout = RowLayout {
            states: states.iter().map(|(name, _)| (name.clone(), None)).collect(),
            names: encoder.dictionary().to_vec(),
            has_namespaces: false,
        };
        let entries = Arc::new(Mutex::new(keyed));
        for (index, subtask) in operator.subtasks.iter_mut().enumerate() {
            let groups = operator.key_groups.owned_by(index, count);
            let rows =
                Loaded { entries: Arc::clone(&entries), states: Arc::clone(&states), groups };
            if rows.open().fold_ok(false, |_, _| true)? {
                subtask.rows =
                    Some(SubtaskRows::new(layout.clone(), Arc::new(rows), Extent::Whole));
            }
        }
        Ok(operator)
    }
}

fn is_keyed(state: &DeclaredState) -> bool {
    state.spec.redistribution == Redistribution::Keyed
}

/// The rows of some key groups.
#[derive(derive_more::Debug)]
#[debug("Loaded")]
struct Loaded {
    entries: Arc<Mutex<Box<dyn SortedStore>>>,
    /// The name of each keyed state.
    states: Arc<[(String, Unique)]>,
    groups: Range<usize>,
}

impl RowSource for Loaded {
    fn open(&self) -> RowStream {
        let (mut start, end, states) = (Vec::new(), self.groups.end, Arc::clone(&self.states));
        append_hash(&mut start, self.groups.start, 0);
        let is_beyond = move |entry: &EncodedRow| {
            split_key(&entry.key, false).is_ok_and(|(group, _)| group >= end)
        };
        let entries = self
            .entries
            .lock()
            .scan(&start)
            .take_while(move |it| !it.as_ref().is_ok_and(is_beyond));
        Box::new(entries.peekable().batching(move |entries| {
            let key = match entries.peek()? {
                Ok(first) => first.key.slice(..first.key.len() - LINE_BYTES),
                Err(_) => return entries.next(),
            };
            let own = entries
                .peeking_take_while(|it| !it.as_ref().is_ok_and(|it| !it.key.starts_with(&key)));
            Some(row_of(own, &states).map(|entries| EncodedRow { key, entries }))
        }))
    }
}

/// Puts the `entries` of one key together.
fn row_of(
    entries: impl Iterator<Item = Result<EncodedRow>>,
    states: &[(String, Unique)],
) -> Result<Bytes> {
    let (mut row, mut seen) = (Vec::new(), HashMap::new());
    for entry in entries {
        let EncodedRow { key, entries: mut rest } = entry?;
        let line = (&key[key.len() - LINE_BYTES..]).get_u64();
        let (state, index_bytes) = (rest.get_u32() as usize, rest.get_u32() as usize);
        let (name, unique) = &states[state];
        let identity =
            (state, rest.slice(..if *unique == Unique::ByKey { 0 } else { index_bytes }));
        if *unique != Unique::Never
            && let Some(earlier) = seen.insert(identity, line)
        {
            return Err(Repeated(earlier, line, name.clone()).into());
        }
        append_entry(&mut row, state, &rest);
    }
    Ok(row.into())
}
