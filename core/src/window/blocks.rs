//! Runs of panes that have been merged already.
//!
//! A window of 600 panes shares all but one with the window before it. So the panes that start
//! within an aligned power of two of milliseconds are merged once, from the blocks below, and a
//! window is put together from about a dozen such blocks. Blocks are a cache, and are never stored.

use std::collections::BTreeMap;

use crate::key::Table;
use crate::{Result, Timestamp};

/// Merging this many panes again costs too little to be worth the memory of a block.
const FEW: usize = 3;

/// The first and the last millisecond in which panes may start.
type Span = (Timestamp, Timestamp);

pub struct Blocks<K, V>(BTreeMap<Span, Table<K, V>>);

impl<K, V> Blocks<K, V> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Has `merge` add the `panes` that start within `span` to `total`, oldest first.
    pub fn sum(
        &mut self,
        panes: &BTreeMap<Timestamp, Table<K, V>>,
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

    /// Drops the blocks of a pane that changes.
    pub fn forget(&mut self, pane: Timestamp) {
        if !self.0.is_empty() {
            around(pane).for_each(|block| _ = self.0.remove(&block));
        }
    }

    pub fn forget_until(&mut self, start: Timestamp) {
        while let Some(block) = self.0.first_entry().filter(|block| block.key().0 <= start) {
            block.remove();
        }
    }
}

/// The blocks that hold `time`, smallest first.
fn around(time: Timestamp) -> impl Iterator<Item = Span> {
    (1..i64::BITS).map(move |bits| {
        let (time, high) = (time.as_millis(), -1 << bits);
        (Timestamp::from_millis(time & high), Timestamp::from_millis(time | !high))
    })
}
