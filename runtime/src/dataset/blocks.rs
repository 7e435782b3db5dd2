//! Encoded records in the order of a run, in blocks that are read one at a time.
//!
//! A block is a row of *frames*: a position, a length and a record. On disk a checksum follows it. Nothing here
//! outlives the process, so the layout has no version.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use bytes::{Buf, BufMut, Bytes};
use chainfuse_core::spill::{Disk, ScratchFolder};
use chainfuse_core::{BoxError, Result, Timestamp};

use super::Position;
use crate::spill::folder_failure;

const CHECKSUM_BYTES: usize = 4;

/// The blocks of one run.
pub enum Blocks {
    Memory(Vec<Bytes>),
    /// The file goes with its folder. It is opened for each block, since a merge may have thousands of runs.
    Disk {
        folder: ScratchFolder,
        ends: Vec<u64>,
    },
}

fn file_in(folder: &ScratchFolder) -> PathBuf {
    (**folder).as_ref().join("run")
}

fn failure(folder: &ScratchFolder) -> impl Fn(io::Error) -> BoxError {
    |error| folder_failure((**folder).as_ref(), &error)
}

impl Blocks {
    /// The block with this `number`, unless there are fewer.
    pub fn read(&self, number: usize) -> Result<Option<Bytes>> {
        let (folder, ends) = match self {
            Self::Memory(blocks) => return Ok(blocks.get(number).cloned()),
            Self::Disk { folder, ends } => (folder, ends),
        };
        let read = |&end: &u64| {
            let start = ends[..number].last().copied().unwrap_or(0);
            let mut block = Vec::with_capacity(usize::try_from(end - start).unwrap_or(0));
            let mut file = File::open(file_in(folder))?;
            file.seek(SeekFrom::Start(start))?;
            file.take(end - start).read_to_end(&mut block)?;
            match block.split_last_chunk::<CHECKSUM_BYTES>() {
                Some((frames, sum))
                    if crc32fast::hash(frames).to_le_bytes() == *sum && !frames.is_empty() =>
                {
                    block.truncate(frames.len());
                    Ok(block.into())
                }
                _ => Err(io::Error::other("a file there is damaged")),
            }
        };
        ends.get(number).map(read).transpose().map_err(failure(folder))
    }
}

/// The position and the record of the first of `frames`, and the size of that frame.
#[inline]
pub fn first_frame(frames: &[u8]) -> (Position, &[u8], usize) {
    let mut rest = frames;
    let position =
        Position { key: rest.get_u64_le(), time: Timestamp::from_millis(rest.get_i64_le()) };
    let length = rest.get_u32_le() as usize;
    (position, &rest[..length], frames.len() - rest.len() + length)
}

/// Makes [`Blocks`] of the records that it is given.
pub struct BlockWriter {
    blocks: Blocks,
    file: Option<File>,
    block: Vec<u8>,
    /// A block ends with the frame that takes it to this size.
    block_bytes: usize,
}

impl BlockWriter {
    /// It writes to the `disk` if there is one.
    pub fn new(disk: Option<&dyn Disk>, block_bytes: usize) -> Result<Self> {
        let (blocks, file) = match disk.map(Disk::folder).transpose()? {
            None => (Blocks::Memory(Vec::new()), None),
            Some(folder) => {
                let file = File::create_new(file_in(&folder)).map_err(failure(&folder))?;
                (Blocks::Disk { folder, ends: Vec::new() }, Some(file))
            }
        };
        Ok(Self { blocks, file, block: Vec::new(), block_bytes })
    }

    #[inline]
    pub fn add(&mut self, position: Position, record: &[u8]) -> Result<()> {
        let length = u32::try_from(record.len())
            .map_err(|_| "a record of over 4 GB does not fit into a data set")?;
        self.block.put_u64_le(position.key);
        self.block.put_i64_le(position.time.as_millis());
        self.block.put_u32_le(length);
        self.block.extend_from_slice(record);
        if self.block.len() < self.block_bytes { Ok(()) } else { self.end_block() }
    }

    pub fn finish(mut self) -> Result<Blocks> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        Ok(self.blocks)
    }

    fn end_block(&mut self) -> Result<()> {
        match &mut self.blocks {
            Blocks::Memory(blocks) => blocks.push(Bytes::copy_from_slice(&self.block)),
            Blocks::Disk { folder, ends } => {
                self.block.put_u32_le(crc32fast::hash(&self.block));
                self.file
                    .iter_mut()
                    .try_for_each(|file| file.write_all(&self.block))
                    .map_err(failure(folder))?;
                ends.push(ends.last().unwrap_or(&0) + self.block.len() as u64);
            }
        }
        self.block.clear();
        Ok(())
    }
}
