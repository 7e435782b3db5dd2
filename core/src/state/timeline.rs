//! Entries in the order of their times.

use std::collections::BTreeMap;

use derive_where::derive_where;
use smallvec::SmallVec;

use crate::Timestamp;
use crate::spill::heap_of_all;

/// The most entries that are kept in a list, where an insertion moves all the later ones.
const FEW: usize = 32;

/// Keeps its entries in the order of their times, and of their arrival within one time.
///
/// Most keys have one entry, which needs no allocation. A hot key may have millions that arrive in any
/// order, and then they are in a tree.
#[derive(Debug)]
#[derive_where(Default)]
pub(crate) struct Timeline<T> {
    /// Empty while there is a tree.
    list: SmallVec<[(Timestamp, T); 1]>,
    /// Never empty.
    tree: Option<Box<Tree<T>>>,
}

#[derive(Debug)]
struct Tree<T> {
    /// By time and by the number of their arrival.
    entries: BTreeMap<(Timestamp, u64), T>,
    arrivals: u64,
}

impl<T> Timeline<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.tree.as_ref().map_or(self.list.len(), |tree| tree.entries.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn insert(&mut self, time: Timestamp, entry: T) {
        if self.tree.is_none() && self.list.len() < FEW {
            self.list.insert(self.listed_until(time), (time, entry));
        } else {
            self.insert_into_tree(time, entry);
        }
    }

    #[inline(never)]
    fn insert_into_tree(&mut self, time: Timestamp, entry: T) {
        let new = || Box::new(Tree { entries: BTreeMap::new(), arrivals: 0 });
        let tree = self.tree.get_or_insert_with(new);
        for (time, entry) in std::mem::take(&mut self.list).into_iter().chain([(time, entry)]) {
            tree.entries.insert((time, tree.arrivals), entry);
            tree.arrivals += 1;
        }
    }

    #[inline]
    pub fn first(&self) -> Option<(Timestamp, &T)> {
        match &self.tree {
            None => self.list.first().map(|(time, entry)| (*time, entry)),
            Some(tree) => tree.entries.first_key_value().map(|(key, entry)| (key.0, entry)),
        }
    }

    /// Takes the first entry out if it is `wanted`.
    #[inline]
    pub fn pop_first_if(
        &mut self,
        wanted: impl FnOnce(Timestamp, &T) -> bool,
    ) -> Option<(Timestamp, T)> {
        self.first().filter(|&(time, entry)| wanted(time, entry))?;
        let Some(tree) = &mut self.tree else { return Some(self.list.remove(0)) };
        let ((time, _), entry) = tree.entries.pop_first()?;
        self.drop_empty_tree();
        Some((time, entry))
    }

    /// The last entry at or before `time`.
    #[inline]
    pub fn last_until(&mut self, time: Timestamp) -> Option<(Timestamp, &mut T)> {
        match &mut self.tree {
            None => self.list.iter_mut().rfind(|it| it.0 <= time).map(|it| (it.0, &mut it.1)),
            Some(tree) => {
                let last = tree.entries.range_mut(..=(time, u64::MAX)).next_back();
                last.map(|(key, entry)| (key.0, entry))
            }
        }
    }

    /// Takes the last entry at or before `time` out if it is `wanted`.
    pub fn pop_last_until(
        &mut self,
        time: Timestamp,
        wanted: impl FnOnce(Timestamp, &T) -> bool,
    ) -> Option<T> {
        self.last_until(time).filter(|(time, entry)| wanted(*time, entry))?;
        let Some(tree) = &mut self.tree else {
            return Some(self.list.remove(self.listed_until(time) - 1).1);
        };
        let (&key, _) = tree.entries.range(..=(time, u64::MAX)).next_back()?;
        let entry = tree.entries.remove(&key);
        self.drop_empty_tree();
        entry
    }

    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, &T)> {
        self.since(Timestamp::MIN)
    }

    /// The entries at or after `time`.
    #[inline]
    pub fn since(&self, time: Timestamp) -> impl Iterator<Item = (Timestamp, &T)> {
        let listed = &self.list[self.list.partition_point(|(other, _)| *other < time)..];
        let in_tree = self.tree.iter().flat_map(move |tree| tree.entries.range((time, 0)..));
        let listed = listed.iter().map(|(time, entry)| (*time, entry));
        listed.chain(in_tree.map(|(key, entry)| (key.0, entry)))
    }

    /// The entries at or after `time`, to be changed.
    pub fn since_mut(&mut self, time: Timestamp) -> impl Iterator<Item = (Timestamp, &mut T)> {
        let in_tree = self.tree.iter_mut().flat_map(move |it| it.entries.range_mut((time, 0)..));
        let first = self.list.partition_point(|(other, _)| *other < time);
        let listed = self.list[first..].iter_mut().map(|(time, entry)| (*time, entry));
        listed.chain(in_tree.map(|(key, entry)| (key.0, entry)))
    }

    /// About how many bytes it owns, given how many each entry does.
    pub fn heap_bytes(&self, owned: impl Fn(&T) -> usize) -> usize {
        let listed = if self.list.spilled() { self.list.capacity() } else { 0 };
        // The nodes of a tree that is filled in order stay half empty.
        let in_tree = self.tree.as_ref().map_or(0, |tree| 2 * tree.entries.len());
        let room = (listed + in_tree) * size_of::<(Timestamp, u64, T)>();
        heap_of_all(room, self.len(), self.iter().map(|(_, entry)| owned(entry)))
    }

    #[inline]
    fn listed_until(&self, time: Timestamp) -> usize {
        self.list.partition_point(|(other, _)| *other <= time)
    }

    fn drop_empty_tree(&mut self) {
        self.tree.take_if(|tree| tree.entries.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_acts_as_a_sorted_list_while_it_grows_and_shrinks() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut line, mut model) = (Timeline::default(), Vec::new());
            for step in 0..900 {
                let time = Timestamp::from_millis(random.i64(0..40));
                let until = model.partition_point(|&(other, _)| other <= time);
                let last = until.checked_sub(1);
                assert_eq!(line.last_until(time).map(|it| (it.0, *it.1)), last.map(|at| model[at]));
                match random.u8(..if step / 150 % 2 == 0 { 60 } else { 25 }) {
                    0..10 => {
                        let expected = (until > 0).then(|| model.remove(0));
                        assert_eq!(line.pop_first_if(|first, _| first <= time), expected);
                    }
                    10..20 => {
                        let odd = last.filter(|&at| model[at].1 % 2 == 1);
                        let found = line.pop_last_until(time, |_, entry| entry % 2 == 1);
                        assert_eq!(found, odd.map(|at| model.remove(at).1));
                    }
                    _ => {
                        line.insert(time, step);
                        model.insert(until, (time, step));
                    }
                }
                let later = model.iter().copied().filter(|&(other, _)| other >= time);
                assert!(line.since(time).map(|(time, &entry)| (time, entry)).eq(later.clone()));
                assert!(line.since_mut(time).map(|(time, entry)| (time, *entry)).eq(later));
                assert_eq!(line.len(), model.len(), "seed {seed}");
                assert!(line.list.len() <= FEW, "an insertion would move {}", line.list.len());
            }
        }
    }
}
