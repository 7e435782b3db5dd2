//! The store of [`Count`] windows.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Count, Store, Window, WindowFunction, Work};
use crate::fusion::{Chunk, Stage};
use crate::key::{Selector, Table};
use crate::snapshot::{DeclaredState, Entries, Slot, Step};
use crate::{Key, Record, Result, Timestamp};

pub struct Counting<T, K, V> {
    windows: Count,
    keys: Table<K, Tally<T, V>>,
}

#[derive(Serialize, Deserialize)]
pub struct Tally<T, V> {
    since_firing: usize,
    /// Of tumbling windows, which need no record twice.
    value: Option<V>,
    /// Of sliding ones.
    latest: VecDeque<T>,
}

impl<T: Record, V> Tally<T, V> {
    /// What the window that fires now comes to.
    fn contents<K: Key, F, N>(&mut self, work: &mut Work<'_, T, K, F, N>) -> Result<Option<V>>
    where
        F: WindowFunction<T, K, Value = V>,
        N: Stage<In = F::Out>,
    {
        let mut value = self.value.take();
        for record in &self.latest {
            work.add_or_start(&mut value, (work.keeping.copy)(record))?;
        }
        Ok(value)
    }
}

impl<T, K, V> Counting<T, K, V> {
    pub(super) fn new(windows: Count) -> Self {
        Self { windows, keys: Table::default() }
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>> Store<T, K, F> for Counting<T, K, F::Value> {
    type Index = ();
    type Held = Tally<T, F::Value>;

    fn describe(&self) -> String {
        format!("windows of {} records every {}", self.windows.size, self.windows.slide)
    }

    fn declare(&self, slot: Slot<K, (), Self::Held>) -> DeclaredState {
        if self.windows.size == self.windows.slide {
            let places = F::value_places().within(Step::Some).within(Step::Member("value"));
            slot.declare_filling::<F::Value>(places).with_vacant("latest")
        } else {
            let places = F::record_places().within(Step::Elements).within(Step::Member("latest"));
            slot.declare_filling::<T>(places).with_vacant("value")
        }
    }

    fn save(&self, entries: &mut Entries<K, Self::Index, Self::Held>) -> Result<()> {
        self.keys.iter().try_for_each(|(key, tally)| entries.put(key, &(), tally))
    }

    fn load(&mut self, key: K, (): (), tally: Self::Held, _: i64) {
        self.keys.insert_new(key, tally);
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        let Count { size, slide } = self.windows;
        for (_, record) in chunk.drain() {
            let key = selector.key(&record).into_owned();
            let tally = self.keys.place(Cow::Borrowed(&key)).or_insert_with(|| Tally {
                since_firing: 0,
                value: None,
                latest: VecDeque::new(),
            });
            if size == slide {
                work.add_or_start(&mut tally.value, record)?;
            } else {
                if tally.latest.len() == size {
                    tally.latest.pop_front();
                }
                tally.latest.push_back(record);
            }
            tally.since_firing = (tally.since_firing + 1) % slide;
            if tally.since_firing > 0 {
                continue;
            }
            let value = tally.contents(work)?;
            if size <= slide {
                self.keys.remove(&key);
            }
            value.map_or(Ok(()), |value| work.fire(key, Window::ALL_TIME, value))?;
        }
        Ok(())
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        _: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        if !work.is_last_call() {
            return Ok(());
        }
        for (key, mut tally) in std::mem::take(&mut self.keys) {
            if tally.since_firing > 0
                && let Some(value) = tally.contents(work)?
            {
                work.fire(key, Window::ALL_TIME, value)?;
            }
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.keys.len()
    }
}
