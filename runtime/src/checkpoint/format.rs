//! A checkpoint as the bytes of one file. docs/checkpoint-format.md defines them.

use std::time::Duration;

use bytes::{Buf, Bytes};
use chainfuse_core::Timestamp;
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::schema::StateSpec;
use chainfuse_core::snapshot::{DroppedRecords, SinkRun, StatePart, StoredOperator, SubtaskState};
use serde::{Deserialize, Serialize};

use super::Checkpoint;

const MAGIC: &[u8] = b"chainfuse checkpoint\n";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    job: String,
    id: u32,
    origin: Option<u32>,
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
    /// The number of records, and the bound in milliseconds that would have kept them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dropped: Option<(u64, u64)>,
    /// A sink's identity in hex digits, which JSON would round as a number, and the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author: Option<(String, i64)>,
    finished: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    midway: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owes_finish: Option<bool>,
    /// The state, the key group, the number of entries and the number of bytes.
    parts: Vec<(String, usize, usize, usize)>,
}

impl Checkpoint {
    /// The pieces of its file, in order. The state itself is not copied.
    pub(crate) fn encode(&self) -> Vec<Bytes> {
        let Self { job, id, origin, finished, operators } = self;
        let operators = operators.iter().map(OperatorEntry::of).collect();
        let manifest =
            Manifest { job: job.clone(), id: *id, origin: *origin, finished: *finished, operators };
        let manifest = serde_json::to_vec(&manifest).expect("a manifest is plain data");
        let header = [MAGIC, &VERSION.to_le_bytes(), &(manifest.len() as u64).to_le_bytes()];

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

    /// The error goes on from the name of the file.
    pub(crate) fn decode(mut file: Bytes) -> Result<Self, String> {
        let damaged = |how: &str| format!("is damaged: {how}");
        let (content, checksum) =
            file.split_last_chunk().ok_or_else(|| damaged("it is too short"))?;
        let mut header = content.strip_prefix(MAGIC).ok_or("is damaged, or is no checkpoint")?;
        // Before the checksum, which a later format may compute in another way.
        if let Ok(version) = header.try_get_u32_le()
            && version != VERSION
        {
            return Err(format!(
                "has format version {version}, and this build reads version {VERSION}"
            ));
        }
        if crc32fast::hash(content) != u32::from_le_bytes(*checksum) {
            return Err(damaged("its checksum does not match"));
        }
        let length = header.try_get_u64_le().ok().and_then(|length| length.try_into().ok());
        let mut rest = file.split_off(content.len() - header.len());
        let manifest = length.and_then(|length| take(&mut rest, length));
        let Manifest { job, id, origin, finished, operators } =
            serde_json::from_slice(&manifest.unwrap_or_default())
                .map_err(|error| damaged(&format!("its manifest is malformed: {error}")))?;
        let operators = operators.into_iter().map(|operator| operator.with_parts(&mut rest));
        let operators = operators.collect::<Option<_>>();
        let operators =
            operators.ok_or_else(|| damaged("its manifest does not fit its content"))?;
        Ok(Self { job, id, origin, finished, operators })
    }
}

impl OperatorEntry {
    fn of(operator: &StoredOperator) -> Self {
        let part =
            |part: &StatePart| (part.state.clone(), part.group, part.entries, part.bytes.len());
        let subtask = |saved: &SubtaskState| SubtaskEntry {
            watermark: saved.watermark.as_millis(),
            peak: (saved.peak > Timestamp::MIN).then_some(saved.peak.as_millis()),
            dropped: (saved.dropped.records > 0).then(|| {
                (
                    saved.dropped.records,
                    saved.dropped.bound.as_millis().try_into().unwrap_or(u64::MAX),
                )
            }),
            author: saved.author.map(|it| (format!("{:016x}", it.identity), it.time.as_millis())),
            finished: saved.finished,
            midway: saved.is_midway,
            owes_finish: saved.owes_finish,
            parts: saved.parts.iter().map(part).collect(),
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

    /// Takes the bytes of its parts off the front of `rest`.
    fn with_parts(self, rest: &mut Bytes) -> Option<StoredOperator> {
        let Self { id, uid, name, key_groups, states, subtasks } = self;
        let mut part = |(state, group, entries, length)| {
            let bytes = take(rest, length).filter(|_| group < key_groups && entries <= length)?;
            Some(StatePart { state, group, entries, bytes })
        };
        let saved = |entry| {
            let SubtaskEntry {
                watermark,
                peak,
                dropped,
                author,
                finished,
                midway,
                owes_finish,
                parts,
            } = entry;
            let parts = parts.into_iter().map(&mut part).collect::<Option<_>>()?;
            let (records, bound) = dropped.unwrap_or_default();
            Some(SubtaskState {
                watermark: Timestamp::from_millis(watermark),
                peak: peak.map_or(Timestamp::MIN, Timestamp::from_millis),
                dropped: DroppedRecords { records, bound: Duration::from_millis(bound) },
                author: author.and_then(|(identity, millis)| {
                    let identity = u64::from_str_radix(&identity, 16).ok()?;
                    Some(SinkRun { time: Timestamp::from_millis(millis), identity })
                }),
                finished,
                is_midway: midway,
                owes_finish,
                parts,
            })
        };
        let subtasks = subtasks.into_iter().map(saved).collect::<Option<_>>()?;
        Some(StoredOperator {
            is_committed: false,
            id,
            uid,
            name,
            key_groups: KeyGroups::new(key_groups),
            states,
            subtasks,
        })
    }
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
