//! What one writer has for one reader.
//!
//! Records stay as they are while there is plenty of memory, as they do on any edge within a process. Then they are
//! encoded as they come, which takes several times less room, and at last they go to disk a run at a time.

use std::mem::take;
use std::sync::Arc;

use branches::prefetch_read_data;
use bytes::{Buf, BufMut};
use chainfuse_core::exchange::{Batch, HeldRecords, Holding};
use chainfuse_core::spill::{Disk, Lease, Spill};
use chainfuse_core::{Result, Timestamp};

use super::blocks::{BlockWriter, Blocks};
use super::{Cursor, Merge, Position};

/// Records are encoded once a quarter of the budget is in use, since the allocator may keep the memory that they free.
const PARTS_BEFORE_ENCODING: usize = 4;

/// A partition that is complete goes to disk once half is in use, which leaves the other half to the next stage.
const PARTS_FOR_SEALED: usize = 2;

/// Less than this is not worth a file while more records are to come.
const SMALLEST_RUN: usize = 128 << 10;

/// So many runs of a level are merged into one of the next, which bounds the blocks that a reader holds.
const FAN_IN: usize = 64;

/// The bounds on the size of a block. Between them, those of [`FAN_IN`] runs take half the memory that a run has had.
const SMALLEST_BLOCK: usize = 4 << 10;
const LARGEST_BLOCK: usize = 128 << 10;

/// So many records ahead are fetched while they are put in order.
const LOOK_AHEAD: usize = 16;

/// Takes the batches of one channel.
pub struct Partition {
    holding: Holding,
    is_sorted: bool,
    form: Form,
    /// The records since the last run: in `held`, or each after its length in `encoded`.
    held: Box<dyn HeldRecords>,
    held_bytes: usize,
    encoded: Vec<u8>,
    /// For each of them its position, and its index in `held` or its offset in `encoded`.
    entries: Vec<(Position, usize)>,
    times: Vec<Timestamp>,
    /// The runs on disk, oldest first, each with how many merges it has been through.
    runs: Vec<(Arc<Blocks>, u32)>,
    lease: Lease,
    disk: Arc<dyn Disk>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Held,
    Encoded,
    /// Held for good, since encoding would change the records.
    Pinned {
        has_warned: bool,
    },
}

impl Partition {
    /// Only encoded records can be read twice, so they are encoded from the start if it `may_be_read_again`.
    pub fn new(holding: Holding, is_sorted: bool, may_be_read_again: bool, spill: &Spill) -> Self {
        let held = (holding.new)();
        let form = match held.why_not_encodable() {
            Some(_) => Form::Pinned { has_warned: false },
            None if may_be_read_again => Form::Encoded,
            None => Form::Held,
        };
        let (held_bytes, encoded, entries, times, runs) = Default::default();
        let (lease, disk) = (Lease::new(&spill.budget), Arc::clone(&spill.disk));
        Self {
            holding,
            is_sorted,
            form,
            held,
            held_bytes,
            encoded,
            entries,
            times,
            runs,
            lease,
            disk,
        }
    }

    /// Empties `batch`. Once the job `is_halted`, records may be lost, since nothing will read them.
    pub fn add(&mut self, batch: &mut Batch, is_halted: impl Fn() -> bool) -> Result<()> {
        let first = self.entries.len();
        self.held_bytes += self.held.append(batch, &mut self.times);
        let keys = batch.keys.drain(..).chain(std::iter::repeat(0));
        let positions = self.times.drain(..).zip(keys).map(|(time, key)| Position { key, time });
        self.entries.extend(positions.zip(first..));
        match self.form {
            Form::Encoded => self.encode(first)?,
            Form::Held if self.lease.is_crowded(PARTS_BEFORE_ENCODING) => self.encode(0)?,
            Form::Held | Form::Pinned { .. } => {}
        }
        self.lease.report(self.bytes());
        if self.lease.excess() == 0 || self.bytes() < SMALLEST_RUN {
            return Ok(());
        }
        if let Form::Pinned { has_warned } = &mut self.form {
            if !std::mem::replace(has_warned, true) {
                let cause = self.held.why_not_encodable().unwrap_or_default();
                tracing::warn!("its records stay in memory beyond `--state-memory`, since {cause}");
            }
            return Ok(());
        }
        let block_bytes = self.block_bytes();
        self.spill()?;
        self.merge_runs(block_bytes, is_halted)
    }

    /// Takes no more records.
    pub fn seal(mut self) -> Result<SealedPartition> {
        let is_pinned = matches!(self.form, Form::Pinned { .. });
        if !is_pinned
            && !self.entries.is_empty()
            && (!self.runs.is_empty() || self.lease.is_crowded(PARTS_FOR_SEALED))
        {
            self.spill()?;
        }
        let mut held = None;
        if self.form == Form::Encoded {
            let last = self.write_run(None)?;
            self.runs.push((Arc::new(last), 0));
        } else {
            self.sort();
            self.held.arrange(&self.entries.iter().map(|(_, index)| *index).collect::<Vec<_>>());
            held = Some(
                take(&mut self.entries)
                    .into_iter()
                    .map(|(position, _)| position)
                    .collect::<Vec<_>>(),
            );
        }
        let Self { holding, runs, lease, held: records, .. } = self;
        Ok(SealedPartition {
            holding,
            names: records.names().into(),
            runs: runs.into_iter().map(|(blocks, _)| blocks).collect(),
            held: held.filter(|it| !it.is_empty()).map(|it| Cursor::Held(records, it.into_iter())),
            has_lost_records: false,
            _lease: lease,
        })
    }

    fn bytes(&self) -> usize {
        self.held_bytes + self.encoded.len() + size_of_val(&*self.entries)
    }

    /// Encodes the records that are held, whose entries start at `first`.
    fn encode(&mut self, first: usize) -> Result<()> {
        (self.form, self.held_bytes) = (Form::Encoded, 0);
        let mut entries = self.entries[first..].iter_mut();
        let encoded = self.held.encode(&mut |record| {
            entries.next().into_iter().for_each(|(_, offset)| *offset = self.encoded.len());
            self.encoded.put_u64_le(record.len() as u64);
            self.encoded.extend_from_slice(record);
        });
        Ok(encoded.map_err(|error| format!("cannot keep a record in a data set: {error}"))?)
    }

    fn sort(&mut self) {
        if self.is_sorted {
            self.entries.sort_unstable();
        }
    }

    fn block_bytes(&self) -> usize {
        (self.bytes() / FAN_IN / 2).clamp(SMALLEST_BLOCK, LARGEST_BLOCK)
    }

    /// Moves the records in memory to a run on disk.
    fn spill(&mut self) -> Result<()> {
        if self.form == Form::Held {
            self.encode(0)?;
        }
        let run = self.write_run(Some(&*Arc::clone(&self.disk)))?;
        self.runs.push((Arc::new(run), 0));
        self.lease.report(0);
        Ok(())
    }

    fn merge_runs(&mut self, block_bytes: usize, is_halted: impl Fn() -> bool) -> Result<()> {
        while let Some(first) = self.runs.len().checked_sub(FAN_IN).filter(|_| self.is_sorted)
            && let [(_, level), .., (_, last_level)] = self.runs[first..]
            && level == last_level
        {
            let open = |(blocks, _)| Cursor::over(blocks, self.holding, Arc::default());
            let mut merge = Merge::new(self.runs.drain(first..).map(open).collect())?;
            let mut writer = BlockWriter::new(Some(&*self.disk), block_bytes)?;
            while merge.peek().is_some() && !is_halted() {
                merge.pop(|cursor| cursor.copy_to(&mut writer))?;
            }
            self.runs.push((Arc::new(writer.finish()?), level + 1));
        }
        Ok(())
    }

    /// Takes the encoded records out in order.
    fn write_run(&mut self, disk: Option<&dyn Disk>) -> Result<Blocks> {
        self.sort();
        let mut writer = BlockWriter::new(disk, self.block_bytes())?;
        let (entries, encoded) = (take(&mut self.entries), take(&mut self.encoded));
        for (index, &(position, offset)) in entries.iter().enumerate() {
            if let Some((_, ahead)) = entries.get(index + LOOK_AHEAD) {
                prefetch_read_data::<_, 0>(encoded.as_ptr().wrapping_add(*ahead));
            }
            let mut record = &encoded[offset..];
            let length = usize::try_from(record.get_u64_le())?;
            writer.add(position, &record[..length])?;
        }
        writer.finish()
    }
}

/// All the records of one channel. Their files go when it and its cursors have been dropped.
pub struct SealedPartition {
    holding: Holding,
    names: Arc<[&'static str]>,
    runs: Vec<Arc<Blocks>>,
    /// The records that have not been encoded.
    held: Option<Cursor>,
    has_lost_records: bool,
    _lease: Lease,
}

impl SealedPartition {
    /// A cursor for each of its runs, in the order in which they were written. Unless it `keeps` the runs for another
    /// reading, each goes as soon as it has been read.
    pub fn open(&mut self, keeps: bool) -> Vec<Cursor> {
        let runs = if keeps { self.runs.clone() } else { take(&mut self.runs) };
        self.has_lost_records |= self.held.is_some() || !keeps;
        let over = |blocks| Cursor::over(blocks, self.holding, Arc::clone(&self.names));
        runs.into_iter().map(over).chain(self.held.take()).collect()
    }

    /// Whether [`open`](Self::open) would still give all its records.
    pub fn is_whole(&self) -> bool {
        !self.has_lost_records
    }
}
