//! Reads Flink's `_metadata`, as far as a job of ours fills it.
//!
//! The format is that of `MetadataV3Serializer` and its successors. Numbers are big-endian.

use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes, TryGetError};
use chainfuse_core::location;

use super::stamp;

const MAGIC: u32 = 0x4960_672d;

/// From version 5 on, an operator starts with its name and its uid. The others differ only in what we never store.
const VERSIONS: std::ops::RangeInclusive<u32> = 3..=6;

/// How the properties of the checkpoint start, which follow the operators from version 4 on.
const JAVA_OBJECT: &[u8] = &[0xac, 0xed, 0, 5];

/// The `backendIdentifier` of the handles that hold runs. `Uploads.java` has it too.
const BACKEND: &str = "63686169-6e66-7573-6500-000000000002";

/// The tags of Flink's kinds of state handle.
mod tag {
    pub const NONE: u8 = 0;
    pub const INLINE: u8 = 1;
    pub const FILE: u8 = 2;
    pub const OPERATOR_STATE: u8 = 4;
    pub const RELATIVE_FILE: u8 = 6;
    pub const INCREMENTAL: u8 = 11;
}

/// Where some stored bytes are.
#[derive(Debug, Clone)]
pub enum Handle {
    Inline(Bytes),
    File(PathBuf),
}

/// What a savepoint or a checkpoint consists of.
#[derive(Default)]
pub struct Metadata {
    /// For each operator with state, the pieces of its subtasks.
    pub pieces: Vec<Vec<Handle>>,
    /// The files of all runs, by their names.
    pub runs: Vec<(String, Handle)>,
    /// The time in its stamp.
    pub taken_at: Option<i64>,
}

/// Why the file cannot be used. The message follows its name.
#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    #[error("is damaged: it is too short")]
    TooShort,
    #[error("is damaged, or is not Flink's")]
    Malformed,
    #[error("has version {0} of Flink's format, and this build reads {first} to {last}", first = VERSIONS.start(), last = VERSIONS.end())]
    Version(u32),
    #[error(
        "has state in Flink's own backend, so an earlier release or another program has written it\n\
         help: if it is this job's, pass it to `submit --from`, and `stop` that for a savepoint that opens here"
    )]
    Foreign,
    #[error(
        "was taken when some tasks had ended, and Flink has dropped their state\n\
         help: only a cluster can go on from it, with `submit --from`"
    )]
    Ended,
}

impl From<TryGetError> for MetadataError {
    fn from(_: TryGetError) -> Self {
        Self::TooShort
    }
}

type Result<T> = std::result::Result<T, MetadataError>;

impl Metadata {
    /// From the `bytes` of the file in `folder`.
    pub fn parse(folder: &Path, mut bytes: Bytes) -> Result<Self> {
        if bytes.try_get_u32()? != MAGIC {
            return Err(MetadataError::Malformed);
        }
        let version = bytes.try_get_u32()?;
        if !VERSIONS.contains(&version) {
            return Err(MetadataError::Version(version));
        }
        let mut parser = Parser { folder, bytes, found: Self::default() };
        let _checkpoint_id = parser.bytes.try_get_u64()?;
        let _master_states = parser.none()?;
        for _ in 0..parser.bytes.try_get_u32()? {
            if version >= 5 {
                let _name_and_uid = (parser.text()?, parser.text()?);
            }
            parser.operator()?;
        }
        // Nothing else would show a count of operators that damage has lowered.
        let is_at_end = if version == 3 {
            parser.bytes.is_empty()
        } else {
            parser.bytes.starts_with(JAVA_OBJECT)
        };
        if is_at_end { Ok(parser.found) } else { Err(MetadataError::Malformed) }
    }
}

struct Parser<'a> {
    folder: &'a Path,
    bytes: Bytes,
    found: Metadata,
}

impl Parser<'_> {
    fn operator(&mut self) -> Result<()> {
        let _id = self.take(16)?;
        let (parallelism, _maximum) = (self.bytes.try_get_u32()?, self.bytes.try_get_u32()?);
        if let Some(Handle::Inline(coordinator)) = self.stream()? {
            self.found.taken_at = self.found.taken_at.or(stamp::taken_at(&coordinator));
        }
        let mut pieces = Vec::new();
        for _ in 0..self.unless_ended()? {
            let _index = self.unless_ended()?;
            pieces.extend(self.subtask()?);
        }
        match pieces.len() {
            0 => {}
            count if count == parallelism as usize => self.found.pieces.push(pieces),
            _ => return Err(MetadataError::Malformed),
        }
        Ok(())
    }

    /// Returns its piece, and notes its runs.
    fn subtask(&mut self) -> Result<Option<Handle>> {
        let _managed_operator_state = self.none()?;
        let piece = if self.bytes.try_get_u32()? == 0 { None } else { self.raw_operator_state()? };
        match self.bytes.try_get_u8()? {
            tag::NONE => {}
            tag::INCREMENTAL => self.runs()?,
            _ => return Err(MetadataError::Foreign),
        }
        if self.bytes.try_get_u8()? != tag::NONE {
            return Err(MetadataError::Foreign);
        }
        let _records_in_flight = (self.none()?, self.none()?);
        Ok(piece)
    }

    fn raw_operator_state(&mut self) -> Result<Option<Handle>> {
        if self.bytes.try_get_u8()? != tag::OPERATOR_STATE {
            return Err(MetadataError::Foreign);
        }
        for _ in 0..self.bytes.try_get_u32()? {
            let _name_and_mode = (self.text()?, self.bytes.try_get_u8()?);
            let offsets = self.bytes.try_get_u32()? as usize;
            self.take(offsets.saturating_mul(8))?;
        }
        self.stream()
    }

    fn runs(&mut self) -> Result<()> {
        let _checkpoint_id = self.bytes.try_get_u64()?;
        if self.text()? != BACKEND {
            return Err(MetadataError::Foreign);
        }
        let _key_groups_and_size = self.take(16)?;
        let _meta_state = self.stream()?;
        for _list in ["shared", "private"] {
            for _ in 0..self.bytes.try_get_u32()? {
                let file = (self.text()?, self.stream()?.ok_or(MetadataError::Malformed)?);
                self.found.runs.push(file);
            }
        }
        self.text().map(|_handle_id| ())
    }

    fn stream(&mut self) -> Result<Option<Handle>> {
        Ok(Some(match self.bytes.try_get_u8()? {
            tag::NONE => return Ok(None),
            tag::INLINE => {
                let (_name, length) = (self.text()?, self.bytes.try_get_u32()?);
                Handle::Inline(self.take(length as usize)?)
            }
            tag::FILE => {
                let (_size, uri) = (self.bytes.try_get_u64()?, self.text()?);
                // Flink escapes nothing in a URI.
                Handle::File(
                    uri.strip_prefix("file:")
                        .map_or_else(|| location::resolve(&uri), PathBuf::from),
                )
            }
            tag::RELATIVE_FILE => {
                let (name, _size) = (self.text()?, self.bytes.try_get_u64()?);
                Handle::File(self.folder.join(name))
            }
            _ => return Err(MetadataError::Malformed),
        }))
    }

    /// Takes the count of something that a job of ours never stores.
    fn none(&mut self) -> Result<u32> {
        Some(self.bytes.try_get_u32()?).filter(|&count| count == 0).ok_or(MetadataError::Foreign)
    }

    /// Takes a number that is negative for an operator or a subtask that had ended.
    fn unless_ended(&mut self) -> Result<u32> {
        self.bytes.try_get_i32()?.try_into().map_err(|_| MetadataError::Ended)
    }

    fn text(&mut self) -> Result<String> {
        let length = self.bytes.try_get_u16()?;
        Ok(String::from_utf8_lossy(&self.take(length.into())?).into_owned())
    }

    fn take(&mut self, length: usize) -> Result<Bytes> {
        (length <= self.bytes.len())
            .then(|| self.bytes.split_to(length))
            .ok_or(MetadataError::TooShort)
    }
}
