//! One window for each key, which fires when the input ends.

use std::vec::Drain;

use super::combiner::{Partial, merge_run};
use super::slicing::Slicing;
use super::values::add_run;
use super::windowing::window_state;
use super::{Window, WindowContext, WindowFunction, Windowing};
use crate::chain::Stage;
use crate::key::Selector;
use crate::record::Chunk;
use crate::state::{Binding, KeyedStore};
use crate::{Key, Record, Result, Timestamp};

pub struct UntilEnd;

impl<T: Record, K: Key, F: WindowFunction<T, K>> Windowing<T, K, F> for UntilEnd {
    type Row = F::Value;

    fn binding(&self, clock: &str, _: i64) -> Binding<K, F::Value> {
        let state = window_state(format!("{clock}windows until the end of the input"));
        Binding::whole_rows(&state.with_user_values(F::value_paths()))
    }

    #[inline]
    fn add<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let (count, records) = (chunk.len(), chunk.records.drain(..));
        add_run::<T, K, F>(context.function, &mut store.rows.by_key, selector, records, count)
            .map(drop)
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        _: Timestamp,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        if context.watermark < Timestamp::MAX {
            return Ok(());
        }
        store.drain(|key, value| context.fire(key, Window::ALL_TIME, value))
    }

    fn slicing(&self) -> Option<Slicing> {
        Some(Slicing::Whole)
    }

    fn merge(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        partials: Drain<'_, Partial<K, F::Value>>,
        function: &mut F::Instance,
    ) -> Result<()> {
        let count = partials.len();
        merge_run::<T, K, F>(function, &mut store.rows.by_key, partials, count).map(drop)
    }
}
