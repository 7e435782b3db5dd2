//! Runs: sorted rows in files of their own, which checkpoints share. docs/checkpoint-format.md defines them.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use chainfuse_core::Result;
use chainfuse_core::snapshot::{EncodedRow, RowStream};
use serde::{Deserialize, Serialize};

use super::Storage;
use super::names::unseeded_random;

const PREFIX: &str = "rows-";

/// What each file starts with: its kind, and the version of its format.
const HEADER: &[u8] = b"chainfuse rows\n\x02\0\0\0";

/// A block is checked before any of its rows is used, so a reader holds one. A writer holds a file.
const BLOCK_BYTES: usize = 64 << 10;
const FILE_BYTES: usize = 8 << 20;

/// The length and the checksum before each block.
const BLOCK_HEADER: usize = 12;

/// Rows in the order of their keys, one for each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    /// The size of each file.
    pub files: Vec<u64>,
    /// The namespace, in milliseconds, before which its rows no longer count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<i64>,
}

/// Random, so that no two writers ever choose one name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunId(String);

impl RunId {
    pub fn random() -> Self {
        Self(format!("{:016x}", unseeded_random()))
    }

    /// The run that the file `name` belongs to, if it is one of a run.
    pub fn of_file(name: &str) -> Option<Self> {
        let (id, number) = name.strip_prefix(PREFIX)?.split_once('-')?;
        Some(Self(id.to_owned()))
            .filter(|id| id.is_well_formed() && number.parse::<usize>().is_ok())
    }

    /// An id from a manifest has to be checked, since it becomes part of a path.
    pub fn is_well_formed(&self) -> bool {
        self.0.len() == 16 && self.0.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    fn file(&self, number: usize) -> String {
        format!("{PREFIX}{}-{number}", self.0)
    }
}

/// It covers the block's place too, so that no block passes for another.
fn checksum(file: &str, offset: u64, block: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for bytes in [file.as_bytes(), &offset.to_le_bytes(), block] {
        hasher.update(bytes);
    }
    hasher.finalize()
}

impl Run {
    /// Has `publish` store the `rows` as files. Without rows there is none.
    pub fn write(
        id: RunId,
        rows: impl Iterator<Item = Result<EncodedRow>>,
        publish: &mut dyn FnMut(&str, &[u8]) -> Result<()>,
    ) -> Result<Self> {
        let (mut rows, mut files) = (rows.peekable(), Vec::new());
        let (mut file, mut block) = (Vec::new(), Vec::new());
        while rows.peek().is_some() {
            let name = id.file(files.len());
            HEADER.clone_into(&mut file);
            while file.len() < FILE_BYTES && rows.peek().is_some() {
                block.clear();
                while block.len() < BLOCK_BYTES
                    && let Some(row) = rows.next().transpose()?
                {
                    EncodedRow::append(&mut block, &row.key, &row.entries);
                }
                let checksum = checksum(&name, file.len() as u64, &block);
                file.extend(
                    (block.len() as u64).to_le_bytes().into_iter().chain(checksum.to_le_bytes()),
                );
                file.extend_from_slice(&block);
            }
            publish(&name, &file)?;
            files.push(file.len() as u64);
        }
        Ok(Self { id, files, floor: None })
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().sum()
    }

    pub fn file_names(&self) -> impl Iterator<Item = String> {
        (0..self.files.len()).map(|number| self.id.file(number))
    }

    /// All its rows, whatever its floor. An error names the file.
    pub fn read(&self, storage: &Arc<dyn Storage>) -> RowStream {
        let files: Vec<_> = self.file_names().zip(self.files.clone()).collect();
        let storage = Arc::clone(storage);
        Box::new(files.into_iter().flat_map(move |(name, size)| FileReader {
            storage: Arc::clone(&storage),
            name,
            size,
            content: None,
            offset: 0,
            block: Bytes::new(),
        }))
    }
}

struct FileReader {
    storage: Arc<dyn Storage>,
    name: String,
    size: u64,
    /// `None` until it is first read.
    content: Option<Box<dyn Read + Send>>,
    offset: u64,
    block: Bytes,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("is missing, and the checkpoint needs it")]
    Missing,
    #[error("is damaged: it is too short")]
    TooShort,
    #[error("is damaged: its checksum does not match")]
    Checksum,
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            io::ErrorKind::UnexpectedEof => Self::TooShort,
            _ => Self::Unreadable(error),
        }
    }
}

impl FileReader {
    fn read(&mut self, length: u64) -> Result<Bytes, Problem> {
        let content = match &mut self.content {
            Some(content) => content,
            None => self.content.insert(self.storage.open(&self.name)?),
        };
        // A damaged length must not be allocated.
        let fitting = usize::try_from(length).ok().filter(|_| length <= self.size - self.offset);
        let mut bytes = vec![0; fitting.ok_or(Problem::Checksum)?];
        content.read_exact(&mut bytes)?;
        self.offset += length;
        Ok(bytes.into())
    }

    fn next_row(&mut self) -> Result<EncodedRow, Problem> {
        if self.offset == 0 && self.read(HEADER.len() as u64)? != HEADER {
            return Err(Problem::Checksum);
        }
        if self.block.is_empty() {
            let (offset, mut header) = (self.offset, self.read(BLOCK_HEADER as u64)?);
            self.block = self.read(header.get_u64_le())?;
            if checksum(&self.name, offset, &self.block) != header.get_u32_le() {
                return Err(Problem::Checksum);
            }
        }
        EncodedRow::take(&mut self.block).map_err(|_| Problem::Checksum)
    }
}

impl Iterator for FileReader {
    type Item = Result<EncodedRow>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.block.is_empty() || self.offset < self.size).then(|| {
            self.next_row().map_err(|problem| {
                (self.offset, self.block) = (self.size, Bytes::new());
                format!("{} {problem}", self.storage.locate(&self.name)).into()
            })
        })
    }
}
