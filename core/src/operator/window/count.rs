//! Windows of a number of records.

use std::collections::VecDeque;

use derive_where::derive_where;
use serde::{Deserialize, Serialize};

use super::windowing::window_state;
use super::{Window, WindowContext, WindowFunction, Windowing};
use crate::chain::Stage;
use crate::key::Selector;
use crate::record::Chunk;
use crate::snapshot::Step;
use crate::state::{Binding, KeyedStore, Row};
use crate::{Key, Record, Result, Timestamp};

/// Windows by the order in which a key's records arrive.
///
/// When the input ends, a key that has had records since its last firing fires once more.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub(super) size: usize,
    pub(super) slide: usize,
}

impl Count {
    /// Fires for each `size` records.
    pub fn tumbling(size: usize) -> Self {
        Self::sliding(size, size)
    }

    /// Fires at every `slide`-th record, with the last `size` or as many as there are.
    pub fn sliding(size: usize, slide: usize) -> Self {
        Self { size, slide }
    }
}

/// The current window of one key.
#[derive(Serialize, Deserialize)]
#[derive_where(Default)]
pub struct Tally<T, V> {
    since_firing: usize,
    /// What the records so far come to. Only tumbling windows use it, since they need no record twice.
    value: Option<V>,
    /// The records of a sliding window.
    latest: VecDeque<T>,
}

impl<T: 'static, V: 'static> Row for Tally<T, V> {
    fn is_empty(&self) -> bool {
        self.since_firing == 0 && self.latest.is_empty()
    }
}

impl<T: Record, V> Tally<T, V> {
    fn fire<K: Key, F: WindowFunction<T, K, Value = V>, N: Stage<In = F::Out>>(
        &mut self,
        key: K,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let mut value = self.value.take();
        for record in &self.latest {
            context.add_or_start(&mut value, (context.options.copy)(record))?;
        }
        value.map_or(Ok(()), |value| context.fire(key, Window::ALL_TIME, value))
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>> Windowing<T, K, F> for Count {
    type Row = Tally<T, F::Value>;

    fn binding(&self, clock: &str, _: i64) -> Binding<K, Self::Row> {
        let Self { size, slide } = *self;
        let state = window_state(format!("{clock}windows of {size} records every {slide}"));
        Binding::whole_rows(&if size == slide {
            let values = F::value_paths().within(Step::Some).within(Step::Member("value"));
            state.with_user_values(values).with_vacant::<F::Value>("latest")
        } else {
            let records = F::record_paths().within(Step::Elements).within(Step::Member("latest"));
            state.with_user_values(records).with_vacant::<T>("value")
        })
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let Self { size, slide } = *self;
        store.visit(chunk.records.drain(..), selector, |key, tally, (), record| {
            if size == slide {
                context.add_or_start(&mut tally.value, record)?;
            } else {
                if tally.latest.len() == size {
                    tally.latest.pop_front();
                }
                tally.latest.push_back(record);
            }
            tally.since_firing = (tally.since_firing + 1) % slide;
            if tally.since_firing == 0 {
                tally.fire(key.clone(), context)?;
                if size <= slide {
                    tally.latest.clear();
                }
            }
            Ok(())
        })
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        _: Timestamp,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        if !context.fires_pending() {
            return Ok(());
        }
        store.drain(
            |key, mut tally| if tally.since_firing > 0 { tally.fire(key, context) } else { Ok(()) },
        )
    }
}
