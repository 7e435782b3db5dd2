//! Runs of panes that have been merged already.
//!
//! A window of 600 panes shares all but one with the window before it. So the panes that start
//! within an aligned power of two of milliseconds are merged once, from the blocks below, and a
//! window is put together from about a dozen such blocks. Blocks are a cache, and are never stored.

use std::collections::BTreeMap;

use derive_where::derive_where;

use super::slicing::Buckets;
use crate::state::Table;
use crate::{Result, Timestamp};

/// Merging this many panes again costs too little to be worth the memory of a block.
const FEW: usize = 3;

/// The first and the last millisecond in which panes may start.
type Span = (Timestamp, Timestamp);

/// The merged table of each block.
#[derive_where(Default)]
pub struct PaneCache<K, V>(BTreeMap<Span, Table<K, V>>);

impl<K, V> PaneCache<K, V> {
    /// Has `merge` add the `panes` that start within `span` to `total`, oldest first.
    pub fn sum(
        &mut self,
        panes: &Buckets<K, V>,
        span: Span,
        total: &mut Table<K, V>,
        merge: &mut impl FnMut(&mut Table<K, V>, &Table<K, V>) -> Result<()>,
    ) -> Result<()> {
        let mut rest = (span.0 <= span.1).then_some(span.0);
        while let Some(from) = rest
            && let Some((&pane, _)) = panes.range(from..=span.1).next()
        {
            let fits = |block: &Span| from <= block.0 && block.1 <= span.1 && *block != span;
            let block = around(pane).take_while(fits).last().unwrap_or((pane, pane));
            let mut parts = panes.range(block.0..=block.1).map(|(_, part)| part);
            if let Some(sum) = self.0.get(&block) {
                merge(total, sum)?;
            } else if parts.clone().nth(FEW).is_none() {
                parts.try_for_each(|part| merge(total, part))?;
            } else {
                let mut sum = Table::default();
                self.sum(panes, block, &mut sum, merge)?;
                merge(total, self.0.entry(block).or_insert(sum))?;
            }
            rest = (block.1 < span.1).then(|| block.1.shifted(1));
        }
        Ok(())
    }

    /// The number of values in all the blocks.
    pub fn len(&self) -> usize {
        self.0.values().map(Table::len).sum()
    }

    /// Drops the blocks of a pane that changes.
    pub fn forget(&mut self, pane: Timestamp) {
        if !self.0.is_empty() {
            around(pane).for_each(|block| _ = self.0.remove(&block));
        }
    }

    /// Drops the blocks that start at or before `start`, which no later window contains.
    pub fn forget_until(&mut self, start: Timestamp) {
        while let Some(block) = self.0.first_entry().filter(|block| block.key().0 <= start) {
            block.remove();
        }
    }
}

/// The spans of the blocks that hold `time`, smallest first.
fn around(time: Timestamp) -> impl Iterator<Item = Span> {
    (1..i64::BITS).map(move |bits| {
        let (time, high) = (time.as_millis(), -1 << bits);
        (Timestamp::from_millis(time & high), Timestamp::from_millis(time | !high))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    type Lists = Table<u8, Vec<u32>>;

    fn append(total: &mut Lists, later: &Lists) {
        for (key, list) in later.iter() {
            extend(total, *key, list);
        }
    }

    fn extend(lists: &mut Lists, key: u8, more: &[u32]) {
        match lists.peek(&key) {
            Some(list) => list.extend(more),
            None => lists.insert_new(key, more.to_vec()),
        }
    }

    /// Appending lists is not commutative, so this also checks the order of the merges.
    #[test]
    fn a_sum_is_that_of_its_panes_in_order_whatever_has_changed() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut cache, mut panes) = (PaneCache::default(), Buckets::default());
            let (length, offset) = (random.i64(1..20), random.i64(-500..100));
            for step in 0..150 {
                let mut any_time = || Timestamp::from_millis(offset + length * random.i64(0..60));
                let (pane, other) = (any_time(), any_time());
                if step % 3 > 0 {
                    cache.forget(pane);
                    extend(panes.entry(pane).or_default(), random.u8(..3), &[step]);
                    continue;
                }
                let (span, mut total) = ((pane.min(other), pane.max(other)), Lists::default());
                let merge = &mut |total: &mut Lists, later: &Lists| {
                    append(total, later);
                    Ok(())
                };
                cache.sum(&panes, span, &mut total, merge).unwrap();
                let mut expected = Lists::default();
                panes.range(span.0..=span.1).for_each(|(_, pane)| append(&mut expected, pane));
                assert_eq!(
                    BTreeMap::from_iter(total),
                    BTreeMap::from_iter(expected),
                    "seed {seed}"
                );
            }
        }
    }
}
