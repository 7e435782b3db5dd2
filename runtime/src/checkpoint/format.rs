//! A checkpoint as the bytes of its own file. docs/checkpoint-format.md defines them.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use chainfuse_core::Timestamp;
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::schema::StateSpec;
use chainfuse_core::snapshot::{
    DroppedRecords, Extent, RowLayout, SinkRun, StatePart, StoredOperator, SubtaskRows,
    SubtaskState,
};
use serde::{Deserialize, Serialize};

use super::Storage;
use super::chain::Chain;
use super::run::Run;

const MAGIC: &[u8] = b"chainfuse checkpoint\n";

/// Version 2 adds runs. A checkpoint that has none is written as version 1.
const VERSION: u32 = 2;

/// The state of a whole job at one barrier. A savepoint is the same, kept elsewhere.
#[derive(Clone, derive_more::Debug)]
#[debug("Checkpoint {{ job: {job:?}, .. }}")]
pub struct Checkpoint {
    pub(crate) job: String,
    /// A random id, by which a checkpoint is recognized even after it has been copied or moved.
    pub(crate) id: u32,
    /// The `id` of the savepoint that this checkpoint descends from, if the job was started from
    /// one.
    pub(crate) origin: Option<u32>,
    /// The time in the latest stamp of a cluster's that this is known to be no older than.
    pub(crate) follows: Option<i64>,
    /// Whether every source had read all its input.
    pub(crate) finished: bool,
    pub(crate) operators: Vec<StoredOperator>,
}

/// Why a file is no checkpoint that this build can read. The message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("is damaged: it is too short")]
    TooShort,
    #[error("is damaged, or is no checkpoint")]
    Magic,
    #[error("has format version {0}, and this build reads versions up to {VERSION}")]
    Version(u32),
    #[error("is damaged: its checksum does not match")]
    Checksum,
    #[error("is damaged: its manifest is malformed: {0}")]
    Manifest(serde_json::Error),
    #[error("is damaged: its manifest does not fit its content")]
    Content,
}

/// The JSON at the start of the file. The bytes of the state follow it, in the order of its parts.
#[derive(Serialize, Deserialize)]
struct Manifest {
    job: String,
    id: u32,
    origin: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    follows: Option<i64>,
    finished: bool,
    operators: Vec<OperatorEntry>,
}

#[derive(Serialize, Deserialize)]
struct OperatorEntry {
    id: OperatorId,
    uid: Option<String>,
    name: String,
    key_groups: usize,
    states: Vec<StateSpec>,
    subtasks: Vec<SubtaskEntry>,
}

#[derive(Serialize, Deserialize)]
struct SubtaskEntry {
    watermark: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    peak: Option<i64>,
    /// The number of late records dropped, and the watermark bound in milliseconds that would have
    /// kept them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dropped: Option<(u64, u64)>,
    /// The [`SinkRun`]: its identity, in hex because JSON readers round large numbers, and its
    /// time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author: Option<(String, i64)>,
    finished: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    midway: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owes_finish: Option<bool>,
    /// For each part: the name of its state, its key group, its number of entries and its size in
    /// bytes.
    parts: Vec<(String, usize, usize, usize)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rows: Option<RowsEntry>,
}

#[derive(Serialize, Deserialize)]
struct RowsEntry {
    /// The name of each keyed state, with its `ttl` in seconds and nanoseconds.
    states: Vec<(String, Option<(u64, u32)>)>,
    names: Vec<String>,
    namespaces: bool,
    runs: Vec<Run>,
}

impl Checkpoint {
    #[doc(hidden)]
    pub fn new(job: &str, operators: Vec<StoredOperator>) -> Self {
        let id = fastrand::u32(..);
        Self { job: job.to_owned(), id, origin: None, follows: None, finished: false, operators }
    }

    #[doc(hidden)]
    pub fn operators(&self) -> &[StoredOperator] {
        &self.operators
    }

    #[doc(hidden)]
    pub fn operators_mut(&mut self) -> &mut Vec<StoredOperator> {
        &mut self.operators
    }

    /// The chain of each subtask whose rows are stored, by its operator and its index.
    pub(super) fn chains(&self) -> impl Iterator<Item = ((OperatorId, usize), &Chain)> {
        self.operators.iter().flat_map(|operator| {
            let subtasks = operator.subtasks.iter().enumerate();
            subtasks.filter_map(|(index, it)| {
                Some(((operator.id, index), Chain::of(it.rows.as_ref()?)?))
            })
        })
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &Run> {
        self.chains().flat_map(|(_, chain)| &chain.runs)
    }

    /// The bytes of the checkpoint's file, in pieces so that the state is not copied. Any rows have to be stored.
    pub(crate) fn encode(&self) -> Vec<Bytes> {
        let Self { job, id, origin, follows, finished, operators } = self;
        let operators = operators.iter().map(OperatorEntry::of).collect();
        let manifest = Manifest {
            job: job.clone(),
            id: *id,
            origin: *origin,
            follows: *follows,
            finished: *finished,
            operators,
        };
        let manifest = serde_json::to_vec(&manifest).expect("a manifest is plain data");
        let version = if self.chains().next().is_some() { VERSION } else { 1 };
        let header = [MAGIC, &version.to_le_bytes(), &(manifest.len() as u64).to_le_bytes()];

        let mut pieces = vec![header.concat().into(), manifest.into()];
        let saved = self.operators.iter().flat_map(|operator| &operator.subtasks);
        pieces.extend(saved.flat_map(|saved| &saved.parts).map(|part| part.bytes.clone()));
        let mut checksum = crc32fast::Hasher::new();
        for piece in &pieces {
            checksum.update(piece);
        }
        pieces.push(checksum.finalize().to_le_bytes().to_vec().into());
        pieces
    }

    /// Decodes a `file`, whose runs are in `storage`.
    pub(crate) fn decode(
        mut file: Bytes,
        storage: Option<&Arc<dyn Storage>>,
    ) -> Result<Self, DecodeError> {
        let (content, checksum) = file.split_last_chunk().ok_or(DecodeError::TooShort)?;
        let mut header = content.strip_prefix(MAGIC).ok_or(DecodeError::Magic)?;
        // The version is checked first, since a later format may have another kind of checksum.
        if let Ok(version) = header.try_get_u32_le()
            && !(1..=VERSION).contains(&version)
        {
            return Err(DecodeError::Version(version));
        }
        if crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
            return Err(DecodeError::Checksum);
        }
        let length = header.try_get_u64_le().ok().and_then(|length| length.try_into().ok());
        let mut rest = file.split_off(content.len() - header.len());
        let manifest = length.and_then(|length| take(&mut rest, length));
        let Manifest { job, id, origin, follows, finished, operators } =
            serde_json::from_slice(&manifest.unwrap_or_default()).map_err(DecodeError::Manifest)?;
        let operators =
            operators.into_iter().map(|operator| operator.with_parts(&mut rest, storage));
        let operators = operators.collect::<Option<_>>().ok_or(DecodeError::Content)?;
        Ok(Self { job, id, origin, follows, finished, operators })
    }
}

impl OperatorEntry {
    fn of(operator: &StoredOperator) -> Self {
        let part =
            |part: &StatePart| (part.state.clone(), part.group, part.entries, part.bytes.len());
        let millis = |bound: Duration| bound.as_millis().try_into().unwrap_or(u64::MAX);
        let subtask = |saved: &SubtaskState| SubtaskEntry {
            watermark: saved.watermark.as_millis(),
            peak: (saved.peak > Timestamp::MIN).then_some(saved.peak.as_millis()),
            dropped: (saved.dropped.records > 0)
                .then(|| (saved.dropped.records, millis(saved.dropped.bound))),
            author: saved.author.map(|it| (format!("{:016x}", it.identity), it.time.as_millis())),
            finished: saved.finished,
            midway: saved.is_midway,
            owes_finish: saved.owes_finish,
            parts: saved.parts.iter().map(part).collect(),
            rows: saved.rows.as_ref().map(RowsEntry::of),
        };
        Self {
            id: operator.id,
            uid: operator.uid.clone(),
            name: operator.name.clone(),
            key_groups: operator.key_groups.count(),
            states: operator.states.clone(),
            subtasks: operator.subtasks.iter().map(subtask).collect(),
        }
    }

    /// Builds the stored operator, taking the bytes of its parts off the front of `rest`. Returns
    /// `None` if they do not fit.
    fn with_parts(
        self,
        rest: &mut Bytes,
        storage: Option<&Arc<dyn Storage>>,
    ) -> Option<StoredOperator> {
        let Self { id, uid, name, key_groups, states, subtasks } = self;
        let mut part = |(state, group, entries, length)| {
            let bytes = take(rest, length).filter(|_| group < key_groups && entries <= length)?;
            Some(StatePart::new(state, group, entries, bytes))
        };
        let saved = |entry: SubtaskEntry| {
            let (records, bound) = entry.dropped.unwrap_or_default();
            Some(SubtaskState {
                watermark: Timestamp::from_millis(entry.watermark),
                peak: entry.peak.map_or(Timestamp::MIN, Timestamp::from_millis),
                dropped: DroppedRecords { records, bound: Duration::from_millis(bound) },
                author: entry.author.and_then(|(identity, millis)| {
                    let identity = u64::from_str_radix(&identity, 16).ok()?;
                    Some(SinkRun { time: Timestamp::from_millis(millis), identity })
                }),
                finished: entry.finished,
                is_midway: entry.midway,
                owes_finish: entry.owes_finish,
                parts: entry.parts.into_iter().map(&mut part).collect::<Option<_>>()?,
                rows: match entry.rows {
                    Some(rows) => Some(rows.in_storage(storage?)?),
                    None => None,
                },
            })
        };
        let subtasks = subtasks.into_iter().map(saved).collect::<Option<_>>()?;
        let key_groups = KeyGroups::new(key_groups);
        Some(StoredOperator { is_committed: false, id, uid, name, key_groups, states, subtasks })
    }
}

impl RowsEntry {
    fn of(rows: &SubtaskRows) -> Self {
        let RowLayout { states, names, has_namespaces } = rows.layout.clone();
        let split = |ttl: Duration| (ttl.as_secs(), ttl.subsec_nanos());
        let states = states.into_iter().map(|(name, ttl)| (name, ttl.map(split))).collect();
        let runs = Chain::of(rows).expect("rows are stored before their checkpoint").runs.clone();
        Self { states, names, namespaces: has_namespaces, runs }
    }

    fn in_storage(self, storage: &Arc<dyn Storage>) -> Option<SubtaskRows> {
        let Self { states, names, namespaces, runs } = self;
        let join = |(seconds, nanos): (u64, u32)| {
            Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos.into()))
        };
        let states = states.into_iter().map(|(name, ttl)| (name, ttl.map(join))).collect();
        let layout = RowLayout { states, names, has_namespaces: namespaces };
        runs.iter().all(|run| run.id.is_well_formed()).then(|| {
            SubtaskRows::new(
                layout,
                Arc::new(Chain { storage: Arc::clone(storage), runs }),
                Extent::Base,
            )
        })
    }
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
