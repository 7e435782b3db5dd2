//! Reads one run, whether its records are held as they are or encoded.

use std::sync::Arc;
use std::vec;

use bytes::Bytes;
use chainfuse_core::Result;
use chainfuse_core::exchange::{Batch, HeldRecords, Holding};

use super::Position;
use super::blocks::{BlockWriter, Blocks, first_frame};

/// A place in a run. It lets go of the run at its end.
pub enum Cursor {
    Held(Box<dyn HeldRecords>, vec::IntoIter<Position>),
    Encoded(EncodedCursor),
    Spent,
}

pub struct EncodedCursor {
    blocks: Arc<Blocks>,
    next_block: usize,
    block: Bytes,
    /// Where in `block` the next frame starts.
    offset: usize,
    holding: Holding,
    names: Arc<[&'static str]>,
}

impl Cursor {
    /// Starts before records of `holding` that were encoded with these `names`.
    pub(super) fn over(blocks: Arc<Blocks>, holding: Holding, names: Arc<[&'static str]>) -> Self {
        Self::Encoded(EncodedCursor {
            blocks,
            next_block: 0,
            block: Bytes::new(),
            offset: 0,
            holding,
            names,
        })
    }

    /// The position of the next record, if there is one. It has to be called before each is taken.
    #[inline]
    pub(super) fn position(&mut self) -> Result<Option<Position>> {
        let position = match self {
            Self::Held(_, positions) => positions.as_slice().first().copied(),
            Self::Encoded(cursor) => cursor.position()?,
            Self::Spent => None,
        };
        if position.is_none() {
            *self = Self::Spent;
        }
        Ok(position)
    }

    /// Adds the next record to `batch`.
    #[inline]
    pub fn move_to(&mut self, batch: &mut Batch) -> Result<()> {
        match self {
            Self::Held(records, positions) => {
                if let Some(position) = positions.next() {
                    records.pop_into(position.time, batch);
                }
            }
            Self::Encoded(EncodedCursor { block, offset, holding, names, .. }) => {
                let (position, record, size) = first_frame(&block[*offset..]);
                *offset += size;
                let decoded = (holding.decode)(record, names, position.time, batch);
                decoded.map_err(|error| {
                    format!("cannot read a record back from its data set: {error}")
                })?;
            }
            Self::Spent => {}
        }
        Ok(())
    }

    /// Adds the next record of an encoded run to another.
    pub(super) fn copy_to(&mut self, writer: &mut BlockWriter) -> Result<()> {
        let Self::Encoded(EncodedCursor { block, offset, .. }) = self else {
            unreachable!("only runs on disk are merged into one")
        };
        let (position, record, size) = first_frame(&block[*offset..]);
        *offset += size;
        writer.add(position, record)
    }
}

impl EncodedCursor {
    #[inline]
    fn position(&mut self) -> Result<Option<Position>> {
        if self.offset == self.block.len() {
            let Some(block) = self.blocks.read(self.next_block)? else { return Ok(None) };
            (self.block, self.offset, self.next_block) = (block, 0, self.next_block + 1);
        }
        Ok(Some(first_frame(&self.block[self.offset..]).0))
    }
}
