//! Sorted stores on the log-structured merge trees of `lsm-tree`.
//!
//! A tree has no log and no thread. The subtask that fills it also flushes and compacts it, which is the backpressure
//! that keeps its memory bounded.

use std::ops::Bound::{Included, Unbounded};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use chainfuse_core::snapshot::{EncodedRow, RowStream};
use chainfuse_core::spill::{Access, Budget, Disk, ScratchFolder, SortedStore};
use chainfuse_core::{BoxError, Result};
use lsm_tree::compaction::Leveled;
use lsm_tree::config::{BlockSizePolicy, FilterPolicy, PinningPolicy, RestartIntervalPolicy};
use lsm_tree::{
    AbstractTree, AnyTree, Cache, DescriptorTable, Guard, SeqNo, SequenceNumberCounter,
};

use super::buffer::WriteBuffer;
use super::scratch::{Scratch, Subfolder};

/// The trees take no longer key.
const LONGEST_KEY: usize = u16::MAX as usize;

/// The bounds on what a store holds in memory before it writes a file.
const SMALLEST_BUFFER: usize = 256 << 10;
const LARGEST_BUFFER: usize = 64 << 20;

/// Copying a buffer up to this size for a scan takes less time than making a tree.
const WORTH_COPYING: usize = 16 << 10;

const SMALLEST_CACHE: usize = 1 << 20;

/// A block has room for at least so many keys. The index has one key for each block, and its top stays in memory.
const KEYS_PER_BLOCK: usize = 32;

/// So many files are flushed before they are compacted. Each costs a look-up one more test of a filter.
const FLUSHED_FILES: u8 = 8;

/// How much larger each level is than the one above. Lower than is usual, since state is rewritten as often as it is read.
const LEVEL_RATIO: f32 = 4.0;

/// How many files all the trees keep open, which leaves most of the usual 1,024 to the job.
const OPEN_FILES: usize = 256;

/// The stores of one run.
#[derive(derive_more::Debug)]
#[debug("Trees {{ scratch: {:?}, .. }}", _0.scratch)]
pub struct Trees(Arc<Shared>);

struct Shared {
    scratch: Scratch,
    budget: Arc<Budget>,
    caches: OnceLock<(Arc<Cache>, Arc<DescriptorTable>)>,
    /// How many stores there are. Each has an equal share of the memory for writing.
    stores: AtomicUsize,
}

impl Trees {
    pub fn new(scratch: Scratch, budget: &Arc<Budget>) -> Self {
        Self(Arc::new(Shared {
            scratch,
            budget: Arc::clone(budget),
            caches: OnceLock::new(),
            stores: 0.into(),
        }))
    }
}

impl Disk for Trees {
    fn create(&self, access: Access) -> Box<dyn SortedStore> {
        self.0.stores.fetch_add(1, Relaxed);
        let (buffer, shared) = (WriteBuffer::default(), Arc::clone(&self.0));
        Box::new(Store { buffer, tree: None, access, released: Vec::new(), shared })
    }

    fn folder(&self) -> Result<ScratchFolder> {
        Ok(Box::new(self.0.scratch.subfolder()?))
    }
}

struct Store {
    buffer: WriteBuffer,
    /// `None` until the buffer first has to be emptied.
    tree: Option<Tree>,
    access: Access,
    /// The keys before this are of no more use.
    released: Vec<u8>,
    shared: Arc<Shared>,
}

struct Tree {
    lsm: AnyTree,
    sequence: SequenceNumberCounter,
    /// The bytes in its own buffer, where writes go that a scan has to see.
    unflushed: u64,
    folder: Arc<Subfolder>,
}

fn failure(folder: &Subfolder, error: lsm_tree::Error) -> BoxError {
    match error {
        lsm_tree::Error::Io(error) => folder.failure(&error),
        _ => folder.failure(&format_args!("a file there is damaged ({error})")),
    }
}

impl Tree {
    fn open(shared: &Shared, access: Access, key_bytes: usize) -> Result<Self> {
        let (blocks, files) = shared.caches.get_or_init(|| {
            let bytes = shared.budget.for_cache().max(SMALLEST_CACHE) as u64;
            (
                Arc::new(Cache::with_capacity_bytes(bytes)),
                Arc::new(DescriptorTable::new(OPEN_FILES)),
            )
        });
        let (folder, sequence) =
            (Arc::new(shared.scratch.subfolder()?), SequenceNumberCounter::default());
        // The filters and indexes of the lower levels grow with the state, so they are read in pieces through the cache.
        let (upper, lower) = ([true, true, false], [false, false, true]);
        let config =
            lsm_tree::Config::new(&*folder, sequence.clone(), SequenceNumberCounter::default())
                .use_cache(Arc::clone(blocks))
                .use_descriptor_table(Some(Arc::clone(files)))
                .filter_block_pinning_policy(PinningPolicy::new(upper))
                .index_block_pinning_policy(PinningPolicy::new(upper))
                .filter_block_partitioning_policy(PinningPolicy::new(lower))
                .index_block_partitioning_policy(PinningPolicy::new(lower));
        let (config, block) = match access {
            Access::Random => {
                (config.data_block_restart_interval_policy(RestartIntervalPolicy::all(4)), 4 << 10)
            }
            Access::Sequential => (config.filter_policy(FilterPolicy::disabled()), 32 << 10),
        };
        let block = u32::try_from(KEYS_PER_BLOCK * key_bytes)?.max(block);
        let config = config.data_block_size_policy(BlockSizePolicy::all(block));
        let lsm = config.open().map_err(|error| failure(&folder, error))?;
        Ok(Self { lsm, sequence, unflushed: 0, folder })
    }

    /// Writes `buffer` as a file of about `size` bytes, and compacts until the levels are in shape.
    ///
    /// No old version of a key has to be kept, since a scan holds on to the files that it started with.
    fn flush(
        &mut self,
        buffer: &WriteBuffer,
        released: Vec<u8>,
        size: u64,
    ) -> lsm_tree::Result<()> {
        self.lsm.flush_active_memtable(SeqNo::MAX)?;
        self.unflushed = 0;
        let mut file = self.lsm.ingestion()?;
        for (key, value) in buffer.sorted() {
            match value {
                Some(value) => file.write(key, value)?,
                None => file.write_tombstone(key)?,
            }
        }
        file.finish()?;
        if !released.is_empty() {
            self.lsm.drop_range(..released)?;
        }
        let levels = Leveled::default()
            .with_l0_threshold(FLUSHED_FILES)
            .with_level_ratio_policy(vec![LEVEL_RATIO]);
        let strategy = Arc::new(levels.with_table_target_size((2 * size).max(8 << 20)));
        loop {
            // Each change to the files takes a sequence number.
            let before = self.sequence.get();
            self.lsm.compact(strategy.clone(), SeqNo::MAX)?;
            if self.sequence.get() == before {
                return Ok(());
            }
        }
    }

    /// The keys from `start` on, with the writes of `buffer`.
    fn scan(&mut self, buffer: &WriteBuffer, start: &[u8]) -> RowStream {
        for (key, value) in buffer.sorted() {
            (_, self.unflushed) = match value {
                Some(value) => self.lsm.insert(key, value, self.sequence.next()),
                None => self.lsm.remove(key, self.sequence.next()),
            };
        }
        let (folder, from) =
            (Arc::clone(&self.folder), if start.is_empty() { Unbounded } else { Included(start) });
        Box::new(self.lsm.range::<&[u8], _>((from, Unbounded), self.sequence.get(), None).map(
            move |entry| {
                let (key, value) = entry.into_inner().map_err(|error| failure(&folder, error))?;
                Ok(row(&key, &value))
            },
        ))
    }
}

fn row(key: &[u8], value: &[u8]) -> EncodedRow {
    EncodedRow { key: Bytes::copy_from_slice(key), entries: Bytes::copy_from_slice(value) }
}

impl Store {
    fn tree(&mut self) -> Result<(&mut Tree, &mut WriteBuffer)> {
        let open = || Tree::open(&self.shared, self.access, self.buffer.key_bytes());
        let tree = self.tree.take().map_or_else(open, Ok)?;
        Ok((self.tree.insert(tree), &mut self.buffer))
    }

    fn write(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        if *key < *self.released {
            self.released.clear();
        }
        self.buffer.put(key, value);
        let share = self.shared.budget.for_writing() / self.shared.stores.load(Relaxed);
        let limit = share.clamp(SMALLEST_BUFFER, LARGEST_BUFFER) as u64;
        if self.buffer.size() as u64 + self.tree.as_ref().map_or(0, |tree| tree.unflushed) < limit {
            return Ok(());
        }
        let released = std::mem::take(&mut self.released);
        let (tree, buffer) = self.tree()?;
        tree.flush(buffer, released, limit).map_err(|error| failure(&tree.folder, error))?;
        buffer.clear();
        Ok(())
    }
}

impl SortedStore for Store {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        match (self.buffer.get(key), &self.tree) {
            (Some(value), _) => Ok(value.map(Bytes::copy_from_slice)),
            (None, Some(Tree { lsm, folder, .. })) if key.len() <= LONGEST_KEY => {
                let value = lsm.get(key, SeqNo::MAX).map_err(|error| failure(folder, error))?;
                Ok(value.as_deref().map(Bytes::copy_from_slice))
            }
            _ => Ok(None),
        }
    }

    fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if key.len() > LONGEST_KEY || i32::try_from(value.len()).is_err() {
            let (key, value) = (key.len(), value.len());
            return Err(format!(
                "a key of {key} bytes with {value} bytes of state cannot go to disk, where the limits are 65,000 \
                 bytes and 2 GB\nhelp: raise `--state-memory`, or key by something shorter, such as a hash"
            )
            .into());
        }
        self.write(key, Some(value))
    }

    fn remove(&mut self, key: &[u8]) -> Result<()> {
        if key.len() > LONGEST_KEY { Ok(()) } else { self.write(key, None) }
    }

    fn release_before(&mut self, key: &[u8]) {
        key.clone_into(&mut self.released);
    }

    fn scan(&mut self, start: &[u8]) -> RowStream {
        if self.tree.is_none() && self.buffer.size() <= WORTH_COPYING {
            let wanted = self.buffer.sorted().into_iter().filter(|(key, _)| *key >= start);
            let rows: Vec<_> =
                wanted.filter_map(|(key, value)| Some(Ok(row(key, value?)))).collect();
            return Box::new(rows.into_iter());
        }
        match self.tree() {
            Ok((tree, buffer)) => {
                let rows = tree.scan(buffer, start);
                buffer.clear();
                rows
            }
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.shared.stores.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    fn contents(rows: RowStream) -> Vec<(Vec<u8>, Vec<u8>)> {
        rows.map(Result::unwrap).map(|row| (row.key.into(), row.entries.into())).collect()
    }

    #[test]
    fn it_acts_as_a_sorted_map_and_a_scan_outlasts_changes_and_the_store() {
        let folder = tempfile::tempdir().unwrap();
        let trees =
            Trees::new(Scratch::open(Some(folder.path())).unwrap(), &Arc::new(Budget::new(0)));
        for (seed, access) in [(1, Access::Random), (2, Access::Sequential)] {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut store, mut model, mut scans) =
                (trees.create(access), Model::new(), Vec::new());
            for step in 0..45_000_u32 {
                let floor = (step / 20).to_be_bytes().to_vec();
                let key = (step / 20 + random.u32(..3000)).to_be_bytes().to_vec();
                assert_eq!(
                    store.get(&key).unwrap().map(Vec::from).as_ref(),
                    model.get(&key),
                    "{step}"
                );
                if random.u8(..4) == 0 {
                    store.remove(&key).unwrap();
                    model.remove(&key);
                } else {
                    let value = vec![random.u8(..); random.usize(..400)];
                    store.insert(&key, &value).unwrap();
                    model.insert(key, value);
                }
                store.release_before(&floor);
                if step % 3000 == 0 {
                    scans.push((store.scan(&floor), model.clone().split_off(&floor)));
                }
            }
            drop(store);
            for (rows, model) in scans {
                assert_eq!(contents(rows), Vec::from_iter(model));
            }
        }
        drop(trees);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
