//! The store of [`EndOfInput`](super::EndOfInput).

use super::slicing::Slicing;
use super::values::add_run;
use super::{Store, Window, WindowFunction, Work};
use crate::fusion::{Chunk, Stage};
use crate::key::{Selector, Table};
use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

pub struct UntilEnd<K, V>(Table<K, V>);

impl<K, V> Default for UntilEnd<K, V> {
    fn default() -> Self {
        Self(Table::default())
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>> Store<T, K, F> for UntilEnd<K, F::Value> {
    type Index = ();
    type Held = F::Value;

    fn describe(&self) -> String {
        "windows until the end of the input".to_owned()
    }

    fn save(&self, entries: &mut Entries<K, Self::Index, Self::Held>) -> Result<()> {
        self.0.iter().try_for_each(|(key, value)| entries.put(key, &(), value))
    }

    fn load(&mut self, key: K, (): (), value: F::Value, _: i64) {
        self.0.insert_new(key, value);
    }

    fn slicing(&self) -> Option<Slicing> {
        Some(Slicing::Whole)
    }

    fn bucket(&mut self, _: Timestamp) -> Option<&mut Table<K, F::Value>> {
        Some(&mut self.0)
    }

    #[inline]
    fn add<N: Stage<In = F::Out>>(
        &mut self,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        let count = chunk.len();
        add_run::<T, K, F>(work.function, &mut self.0, selector, chunk.records.drain(..), count)
            .map(drop)
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        _: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        if work.watermark < Timestamp::MAX {
            return Ok(());
        }
        let mut values = std::mem::take(&mut self.0).into_iter();
        values.try_for_each(|(key, value)| work.fire(key, Window::ALL_TIME, value))
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}
