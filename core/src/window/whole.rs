//! The store of [`EndOfInput`](super::EndOfInput).

use super::{Store, Window, WindowFunction, Work};
use crate::fusion::Stage;
use crate::key::Selector;
use crate::operator::Table;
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

    fn save(&self, entries: &mut Entries<K>) -> Result<()> {
        self.0.iter().try_for_each(|(key, value)| entries.put(key, &(), value))
    }

    fn load(&mut self, key: K, (): (), value: F::Value, _: i64) {
        self.0.insert(key, value);
    }

    #[inline]
    fn add<N: Stage<In = F::Out>>(
        &mut self,
        mut records: impl Iterator<Item = (Timestamp, T)>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        records.try_for_each(|(_, record)| work.add_to(&mut self.0, selector, record))
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        _: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        if work.watermark < Timestamp::MAX {
            return Ok(());
        }
        self.0.drain().try_for_each(|(key, value)| work.fire(key, Window::ALL_TIME, value))
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}
