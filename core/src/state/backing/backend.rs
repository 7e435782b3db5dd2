//! Where the rows of one store are while they are not in its tables.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Buf;

use super::change_log::ChangeLog;
use super::codec::RowCodec;
use crate::key::KeyGroups;
use crate::snapshot::row::MalformedRow;
use crate::snapshot::{EncodedRow, Extent, RowStream, SubtaskRows};
use crate::spill::{Access, Disk, SortedStore};
use crate::state::Clock;
use crate::state::binding::RowPart;
use crate::{Key, Result, Timestamp};

/// A store on disk that has been given less than this is kept while it is empty, since making one takes time.
const WORTH_DELETING: usize = 4 << 20;

/// For each clock, the time at which a key is queued on it.
type Queued = [Option<Timestamp>; Clock::ALL.len()];

pub type SharedBackend<K, R> = Rc<RefCell<Backend<K, R>>>;

/// The evicted rows of a store, and the changes that its next checkpoint needs.
///
/// A row that has been recalled stays on disk too, hidden by the one in its table, until it is evicted or removed.
pub struct Backend<K, R> {
    pub codec: RowCodec<K, R>,
    /// How many bytes the log may keep in memory.
    pub log_memory: usize,
    /// `None` while the next checkpoint has to be whole.
    log: Option<ChangeLog>,
    evicted: Option<Evicted>,
    disk: Option<Arc<dyn Disk>>,
}

/// Each value is a header with the times for which its key is queued, and then the entries of its row.
struct Evicted {
    rows: Box<dyn SortedStore>,
    written: usize,
    value: Vec<u8>,
}

impl<K: Key, R> Backend<K, R> {
    /// Without a `disk`, only its codec may be used.
    pub fn new(parts: Vec<RowPart<K, R>>, groups: KeyGroups, disk: Option<Arc<dyn Disk>>) -> Self {
        Self { codec: RowCodec::new(parts, groups), log_memory: 0, log: None, evicted: None, disk }
    }

    /// Writes `row` to disk, and returns whether it had any entry. If it `has_changed`, it is logged too.
    pub fn evict(
        &mut self,
        namespace: Timestamp,
        key: &K,
        row: &mut R,
        has_changed: bool,
    ) -> Result<bool> {
        let disk = self.disk.as_deref().expect("only a store with a disk evicts");
        let new = || Evicted { rows: disk.create(Access::Random), written: 0, value: Vec::new() };
        let evicted = self.evicted.get_or_insert_with(new);
        let timers = self.codec.parts[0].timers;
        write_header(&mut evicted.value, Clock::ALL.map(|clock| timers(row, clock)?.queued));
        let (key, entries) = self.codec.encode(namespace, key, Some(row))?;
        if let Some(log) = self.log.as_mut().filter(|_| has_changed) {
            log.put(key, entries, self.log_memory, disk)?;
        }
        if entries.is_empty() {
            return evicted.rows.remove(key).map(|()| false);
        }
        evicted.value.extend_from_slice(entries);
        evicted.written += key.len() + entries.len();
        evicted.rows.insert(key, &evicted.value).map(|()| true)
    }

    /// The row of `key` as it was last evicted.
    pub fn recall(&mut self, namespace: Timestamp, key: &K) -> Result<Option<R>> {
        let Some(evicted) = &self.evicted else { return Ok(None) };
        let (key, _) = self.codec.encode(namespace, key, None)?;
        let Some(mut value) = evicted.rows.get(key)? else { return Ok(None) };
        let (queued, timers) = (take_header(&mut value)?, self.codec.parts[0].timers);
        let mut row = self.codec.decode(&value)?;
        for (clock, queued) in Clock::ALL.into_iter().zip(queued) {
            if let Some(timers) = timers(&mut row, clock) {
                timers.queued = queued;
            }
        }
        Ok(Some(row))
    }

    /// Removes the row of `key` from the disk, and from the next checkpoint.
    pub fn forget(&mut self, namespace: Timestamp, key: &K) -> Result<()> {
        if let Some(evicted) = &mut self.evicted {
            evicted.rows.remove(self.codec.encode(namespace, key, None)?.0)?;
        }
        self.log(namespace, key, None)
    }

    /// Notes for the next checkpoint that `key` has this `row`, or none.
    pub fn log(&mut self, namespace: Timestamp, key: &K, row: Option<&mut R>) -> Result<()> {
        let Some((log, disk)) = self.log.as_mut().zip(self.disk.as_deref()) else { return Ok(()) };
        let (key, entries) = self.codec.encode(namespace, key, row)?;
        log.put(key, entries, self.log_memory, disk)
    }

    /// How many rows have been logged, unless the next checkpoint has to be whole.
    pub fn logged_rows(&self) -> Option<usize> {
        self.log.as_ref().map(|log| log.rows)
    }

    /// Drops what has been logged, and logs from here on only if `is_on`.
    pub fn reset_log(&mut self, is_on: bool) {
        self.log = is_on.then(ChangeLog::default);
    }

    /// What has been logged, and if `is_whole` all that is on disk. No namespace before `floor` has rows.
    pub fn take_log(&mut self, is_whole: bool, floor: Timestamp) -> SubtaskRows {
        let log = self.log.replace(ChangeLog::default()).unwrap_or_default();
        let older = if is_whole { self.scan(floor) } else { None };
        let extent = if is_whole { Extent::Whole } else { Extent::Delta { floor } };
        SubtaskRows::new(
            self.codec.layout(),
            log.into_source(self.codec.start_of(floor), older),
            extent,
        )
    }

    /// The rows on disk from `namespace` on, unless none has been evicted.
    pub fn scan(&mut self, namespace: Timestamp) -> Option<RowStream> {
        let rows = self.evicted.as_mut()?.rows.scan(&self.codec.start_of(namespace));
        Some(Box::new(rows.map(|row| {
            let EncodedRow { key, mut entries } = row?;
            take_header(&mut entries)?;
            Ok(EncodedRow { key, entries })
        })))
    }

    /// Frees the disk of the namespaces before `first`, or of all rows if there is none.
    pub fn release(&mut self, first: Option<Timestamp>) {
        match (first, &mut self.evicted) {
            (Some(first), Some(evicted)) => {
                evicted.rows.release_before(&self.codec.start_of(first));
            }
            _ => _ = self.evicted.take_if(|evicted| evicted.written >= WORTH_DELETING),
        }
    }

    /// Forgets every row.
    pub fn clear(&mut self) {
        (self.log, self.evicted) = (None, None);
    }
}

/// Starts `value` with a bit for each clock on which the key is `queued`, and then those times.
fn write_header(value: &mut Vec<u8>, queued: Queued) {
    value.clear();
    value.push(queued.iter().rfold(0, |bits, time| bits << 1 | u8::from(time.is_some())));
    value.extend(queued.into_iter().flatten().flat_map(|time| time.as_millis().to_le_bytes()));
}

fn take_header(value: &mut impl Buf) -> Result<Queued, MalformedRow> {
    let bits = value.try_get_u8().map_err(|_| MalformedRow)?;
    let mut queued = Queued::default();
    for (_, time) in queued.iter_mut().enumerate().filter(|(clock, _)| bits >> clock & 1 == 1) {
        *time = Some(Timestamp::from_millis(value.try_get_i64_le().map_err(|_| MalformedRow)?));
    }
    Ok(queued)
}
