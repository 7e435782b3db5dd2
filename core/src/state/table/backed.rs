//! What a table does once rows of it are on disk or in a checkpoint: it notes which are used and which change,
//! evicts the cold ones, and recalls them.

use std::ops::Range;
use std::rc::Rc;

use super::{EntryIndex, LOOK_AHEAD, Table};
use crate::key::Selector;
use crate::state::backing::SharedBackend;
use crate::{Key, Result, Timestamp};

/// So many marks are tested at once for a change.
const STRIDE: usize = 64;

/// So many strides are enough to tell what share of the rows has changed.
const SAMPLED_STRIDES: usize = 1024;

pub(super) struct Backing<K, V> {
    backend: SharedBackend<K, V>,
    namespace: Timestamp,
    /// The slot at which the search for cold rows goes on, as in the clock algorithm.
    hand: usize,
    /// The keys of rows that have just been removed, and that have copies.
    removed: Vec<K>,
}

/// A byte of flags for each slot, which is zero for an empty one. They lie apart from the entries, so that those
/// stay small and a checkpoint finds the changed ones without reading them all.
#[derive(Default)]
pub(super) struct Marks {
    pub dense: Vec<u8>,
    pub hashed: Vec<u8>,
}

impl Marks {
    /// The row has been looked up since the hand last passed it.
    const USED: u8 = 1;
    /// It has been looked up since it was last logged. An operator gets `&mut`, so that counts as a change.
    const CHANGED: u8 = 2;
    /// The disk or a checkpoint may have a copy, which has to go when the row does.
    const COPIED: u8 = 4;
    pub const TOUCHED: u8 = Self::USED | Self::CHANGED;

    #[inline(always)]
    pub fn get_mut(&mut self, at: EntryIndex) -> Option<&mut u8> {
        match at {
            EntryIndex::Dense(index) => self.dense.get_mut(index),
            EntryIndex::Hashed(index) => self.hashed.get_mut(index),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, at: EntryIndex, flags: u8) {
        if let Some(mark) = self.get_mut(at) {
            *mark |= flags;
        }
    }
}

/// The marks that have `CHANGED`, with their indexes.
fn changed(marks: &mut [u8]) -> impl Iterator<Item = (usize, &mut u8)> {
    let (strides, rest) = marks.as_chunks_mut::<STRIDE>();
    let whole = strides.len() * STRIDE;
    let has_change =
        |marks: &[u8; STRIDE]| marks.iter().fold(0, |all, it| all | it) & Marks::CHANGED != 0;
    let strides = strides.iter_mut().enumerate().filter(move |(_, marks)| has_change(marks));
    let all = strides
        .flat_map(|(stride, marks)| (stride * STRIDE..).zip(marks))
        .chain((whole..).zip(rest));
    all.filter(|(_, mark)| **mark & Marks::CHANGED != 0)
}

impl<K, V> Table<K, V> {
    /// How many of its rows are only on disk.
    pub fn evicted(&self) -> usize {
        self.evicted
    }

    /// Has look-ups skip the disk, for keys that are known not to be there, and returns a count to give back.
    pub fn hide_evicted(&mut self) -> usize {
        std::mem::take(&mut self.evicted)
    }

    /// Ends [`hide_evicted`](Self::hide_evicted), which has returned `count`.
    pub fn show_evicted(&mut self, count: usize) {
        self.evicted += count;
    }

    /// Ties it to `backend`, unless it is already. So far none of its rows has a copy.
    pub fn back(&mut self, backend: &SharedBackend<K, V>, namespace: Timestamp) {
        if self.backing.is_none() {
            self.backing = Some(Backing {
                backend: Rc::clone(backend),
                namespace,
                hand: 0,
                removed: Vec::new(),
            });
            self.fit_marks();
            self.mark_all(Marks::CHANGED);
        }
    }

    /// The rows in memory, as a table that no longer belongs to a store.
    pub fn unbacked(self) -> Self {
        Self { backing: None, marks: Marks::default(), evicted: 0, ..self }
    }

    /// Has the next checkpoint take all the rows in memory.
    pub fn mark_all_changed(&mut self) {
        self.mark_all(Marks::CHANGED);
    }

    /// Notes that the last checkpoint has all its rows as they are.
    pub fn mark_all_stored(&mut self) {
        self.marks.dense.fill(0);
        self.marks.hashed.fill(0);
        self.mark_all(Marks::COPIED);
    }

    /// About how many rows in memory have changed since they were last logged.
    pub fn changed(&self) -> usize {
        let count = |marks: &[u8]| {
            let step = (marks.len() / STRIDE / SAMPLED_STRIDES).max(1);
            let sample = marks.chunks(STRIDE).step_by(step).flatten();
            step * sample.filter(|&mark| mark & Marks::CHANGED != 0).count()
        };
        count(&self.marks.dense) + count(&self.marks.hashed)
    }

    fn mark_all(&mut self, flags: u8) {
        let dense = self.marks.dense.iter_mut().zip(&self.dense.slots);
        dense.filter(|(_, slot)| slot.is_some()).for_each(|(mark, _)| *mark |= flags);
        self.hashed
            .iter_buckets()
            .for_each(|index| self.marks.add(EntryIndex::Hashed(index), flags));
    }

    pub(super) fn fit_marks(&mut self) {
        if self.backing.is_some() {
            self.marks.dense.resize(self.dense.slots.len(), 0);
            self.marks.hashed.resize(self.hashed.num_buckets(), 0);
        }
    }
}

impl<K: Key, V> Table<K, V> {
    /// [Touches](Self::touch) the keys of all the `records`.
    ///
    /// It is a pass of its own, since any trace of it in the loop over the records slows that by a sixth.
    #[inline(never)]
    pub(super) fn touch_all<T, S: Selector<T, Key = K>>(
        &mut self,
        records: &[T],
        selector: &S,
    ) -> Result<()> {
        let mut guesses = [usize::MAX; LOOK_AHEAD];
        for records in records.chunks(LOOK_AHEAD) {
            if S::IS_CHEAP {
                self.prefetch(records, selector, &mut guesses);
            }
            for (record, &guess) in records.iter().zip(&guesses) {
                self.touch(&selector.key(record), guess)?;
            }
        }
        Ok(())
    }

    /// Marks the row of `key` as about to be changed, after recalling it if need be.
    #[inline]
    pub(super) fn touch(&mut self, key: &K, guess: usize) -> Result<()> {
        match self.find(key, guess) {
            Ok(at) => self.marks.add(at, Marks::TOUCHED),
            Err(hash) if self.evicted > 0 => self.recall(hash, key)?,
            Err(_) => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn recall(&mut self, hash: u64, key: &K) -> Result<()> {
        let Some(Backing { backend, namespace, .. }) = &self.backing else { return Ok(()) };
        let Some(row) = backend.borrow_mut().recall(*namespace, key)? else { return Ok(()) };
        self.insert(hash, (key.clone(), row), Marks::COPIED | Marks::TOUCHED);
        self.evicted -= 1;
        Ok(())
    }

    /// Removes a row. [`forget_removed`](Self::forget_removed) has to follow before any is recalled, evicted or logged.
    #[inline(never)]
    pub(super) fn remove(&mut self, at: EntryIndex) {
        if let (Some(((key, _), mark)), Some(backing)) = (self.take(at), &mut self.backing) {
            backing.removed.extend((mark & Marks::COPIED != 0).then_some(key));
        }
    }

    /// Removes the copies of the rows that have been removed.
    #[inline]
    pub(super) fn forget_removed(&mut self) -> Result<()> {
        let Some(Backing { backend, namespace, removed, .. }) = &mut self.backing else {
            return Ok(());
        };
        removed.drain(..).try_for_each(|key| backend.borrow_mut().forget(*namespace, &key))
    }

    /// Removes the rows in `slots` that `keep` refuses. What it changes in the others reaches no incremental checkpoint.
    pub fn retain(
        &mut self,
        slots: Range<usize>,
        mut keep: impl FnMut(&mut V) -> bool,
    ) -> Result<()> {
        for slot in slots {
            if self.in_slot(slot).is_some_and(|(_, value)| !keep(value)) {
                self.remove(self.index_of_slot(slot));
            }
        }
        self.forget_removed()
    }

    /// Logs the rows in memory that have changed.
    pub fn log_changes(&mut self) -> Result<()> {
        let Some(Backing { backend, namespace, .. }) = &self.backing else { return Ok(()) };
        let mut backend = backend.borrow_mut();
        let mut log = |entry: Option<&mut (K, V)>, mark: &mut u8| {
            *mark = *mark & Marks::USED | Marks::COPIED;
            entry.map_or(Ok(()), |(key, row)| backend.log(*namespace, key, Some(row)))
        };
        changed(&mut self.marks.dense)
            .try_for_each(|(at, mark)| log(self.dense.slots[at].as_mut(), mark))?;
        changed(&mut self.marks.hashed)
            .try_for_each(|(at, mark)| log(self.hashed.get_bucket_mut(at), mark))
    }

    /// Evicts up to `count` rows, hands each to `note`, and returns how many they were.
    ///
    /// The hand goes round once at most. If it `spares_used` rows, one that every chunk needs thus stays in memory
    /// however large it is.
    pub fn evict(
        &mut self,
        count: usize,
        spares_used: bool,
        note: &mut dyn FnMut(K, &mut V),
    ) -> Result<usize> {
        let Some(Backing { backend, namespace, hand, .. }) = &self.backing else { return Ok(0) };
        let (backend, namespace, mut hand) = (Rc::clone(backend), *namespace, *hand);
        let (slots, before) = (self.slots(), self.len());
        for _ in 0..slots {
            if before - self.len() == count.min(before) {
                break;
            }
            hand = if hand + 1 < slots { hand + 1 } else { 0 };
            let at = self.index_of_slot(hand);
            if let Some(mark) =
                self.marks.get_mut(at).filter(|it| spares_used && **it & Marks::USED != 0)
            {
                *mark &= !Marks::USED;
            } else if let Some(((key, mut row), mark)) = self.take(at)
                && backend.borrow_mut().evict(
                    namespace,
                    &key,
                    &mut row,
                    mark & Marks::CHANGED != 0,
                )?
            {
                self.evicted += 1;
                note(key, &mut row);
            }
        }
        self.backing = Some(Backing { backend, namespace, hand, removed: Vec::new() });
        self.shrink();
        Ok(before - self.len())
    }

    fn shrink(&mut self) {
        if 4 * self.dense.len < self.dense.slots.len() {
            self.rearrange();
        }
        if self.hashed.len() < self.hashed.num_buckets() / 16 * 5 {
            self.rehash(self.hashed.len() + self.hashed.len() / 3);
        }
    }
}
