//! The keys that wait for a time on one clock.

use std::collections::BTreeMap;

use bytes::Buf;
use derive_where::derive_where;

use crate::codec::{Decoder, Encoder};
use crate::schema::ReadBack;
use crate::snapshot::namespace_prefix;
use crate::spill::{Access, Disk, SortedStore, heap_of};
use crate::{Key, Result, Timestamp};

/// The most entries that come back from disk at once.
const RECALLED: usize = 1024;

/// A time, and the number of an entry's arrival.
type Position = (Timestamp, u64);

/// Gives its keys back in the order of their times, and of their arrival within one time.
///
/// Cancelling a timer leaves its entry here, and so needs no search. The store finds that an entry is
/// stale when it comes up, or when it purges the queue.
#[derive_where(Default)]
pub(crate) struct TimerQueue<K> {
    pub(super) in_memory: BTreeMap<Position, K>,
    arrivals: u64,
    evicted: Option<Box<Evicted<K>>>,
}

/// The entries that are on disk.
struct Evicted<K> {
    keys: Box<dyn SortedStore>,
    first: Option<Position>,
    encoder: Encoder,
    checks: ReadBack<K>,
}

impl<K> TimerQueue<K> {
    pub fn add(&mut self, time: Timestamp, key: K) {
        self.in_memory.insert((time, self.arrivals), key);
        self.arrivals += 1;
    }

    /// [`Timestamp::MAX`] if it is empty.
    pub fn next_time(&self) -> Timestamp {
        let firsts = self.in_memory.keys().next().copied().into_iter().chain(self.first_evicted());
        firsts.min().map_or(Timestamp::MAX, |(time, _)| time)
    }

    /// Takes back the entry that was added last for `time`, unless that has been evicted.
    pub fn pop_newest(&mut self, time: Timestamp) -> Option<(Timestamp, K)> {
        let (&position, _) = self.in_memory.range((time, 0)..=(time, u64::MAX)).next_back()?;
        Some((time, self.in_memory.remove(&position)?))
    }

    fn first_evicted(&self) -> Option<Position> {
        self.evicted.as_ref()?.first
    }
}

impl<K: Key> TimerQueue<K> {
    pub fn pop_due(&mut self, now: Timestamp) -> Result<Option<(Timestamp, K)>> {
        if let Some(first) = self.first_evicted()
            && first.0 <= now
            && self.in_memory.keys().next().is_none_or(|&other| first < other)
        {
            self.recall(first, now)?;
        }
        let due = self.in_memory.first_entry().filter(|entry| entry.key().0 <= now);
        Ok(due.map(|entry| (entry.key().0, entry.remove())))
    }

    /// About how much memory it takes. The nodes of a tree that is filled in order stay half empty.
    pub fn bytes(&self) -> usize {
        let owned = self.in_memory.values().next().map_or(0, heap_of);
        self.in_memory.len() * (2 * size_of::<(Position, K)>() + owned)
    }

    /// Moves the last `count` entries in memory to `disk`.
    pub fn evict(&mut self, count: usize, disk: &dyn Disk) -> Result<()> {
        let Some(&from) = self.in_memory.keys().rev().take(count).next_back() else {
            return Ok(());
        };
        let evicted = self.evicted.get_or_insert_with(|| {
            let (keys, encoder) =
                (disk.create(Access::Sequential), Encoder::with_dictionary(Vec::new()));
            Box::new(Evicted { keys, first: None, encoder, checks: ReadBack::new() })
        });
        evicted.first = Some(evicted.first.map_or(from, |first| first.min(from)));
        self.in_memory.split_off(&from).into_iter().try_for_each(|(position, key)| {
            evicted.encoder.clear();
            evicted.checks.write_key(&mut evicted.encoder, &key)?;
            evicted.keys.insert(encode(position).as_flattened(), evicted.encoder.as_bytes())
        })
    }

    /// Brings back the entry at `first`, and some that follow it and are due by `now`.
    #[cold]
    fn recall(&mut self, first: Position, now: Timestamp) -> Result<()> {
        let Some(evicted) = &mut self.evicted else { return Ok(()) };
        evicted.first = None;
        for (count, entry) in evicted.keys.scan(encode(first).as_flattened()).enumerate() {
            let entry = entry?;
            let position = decode(&entry.key)?;
            if count == RECALLED || position.0 > now {
                evicted.first = Some(position);
                break;
            }
            let key =
                Decoder::with_dictionary(&entry.entries, evicted.encoder.dictionary()).read()?;
            self.in_memory.insert(position, key);
            evicted.keys.remove(&entry.key)?;
        }
        Ok(())
    }
}

fn encode((time, arrival): Position) -> [[u8; 8]; 2] {
    [namespace_prefix(time), arrival.to_be_bytes()]
}

fn decode(mut bytes: &[u8]) -> Result<Position> {
    Ok((Timestamp::from_millis(bytes.try_get_i64()? ^ i64::MIN), bytes.try_get_u64()?))
}
