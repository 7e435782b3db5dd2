//! How one kind of windows is kept in a keyed store, and when it fires.

use std::vec::Drain;

use super::combiner::Partial;
use super::slicing::Slicing;
use super::{WindowContext, WindowFunction};
use crate::chain::Stage;
use crate::key::Selector;
use crate::record::Chunk;
use crate::schema::Redistribution;
use crate::snapshot::StateDescriptor;
use crate::state::{Binding, KeyedStore};
use crate::{Key, Record, Result, Timestamp};

/// The algorithm of one kind of windows, over records `T` with keys `K` and the function `F`.
#[allow(unused_variables, reason = "the names document the methods")]
pub trait Windowing<T, K, F: WindowFunction<T, K>>: 'static {
    /// What the store holds for one key, or for one key in one bucket.
    type Row: 'static;

    /// How the rows are stored. `clock`, such as `event-time `, is the prefix of the state's kind.
    fn binding(&self, clock: &str, lateness: i64) -> Binding<K, Self::Row>;

    /// Drops what it has derived from the rows, since those have been replaced.
    fn forget_rows(&mut self) {}

    /// Adds each record to its windows, and fires those that are due at once. Every record has a time.
    fn add<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()>;

    /// Fires and drops what has come due since the watermark was `previous`.
    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        previous: Timestamp,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()>;

    /// The watermark at which there is next something to do. Processing-time windows ask for a tick then.
    fn next_due(&self, store: &KeyedStore<K, Self::Row>) -> Timestamp {
        Timestamp::MAX
    }

    /// The number of values in open windows.
    fn size(store: &KeyedStore<K, Self::Row>) -> usize {
        store.row_count()
    }

    /// How time is cut into buckets, if those are the same for every key. Writers can then add records up.
    fn slicing(&self) -> Option<Slicing> {
        None
    }

    /// Whether these are sessions that fire only at their end. Writers can then send values for records.
    fn has_plain_sessions(&self) -> bool {
        false
    }

    /// Takes the `partials` that writers have sent. None of them is late.
    fn merge(
        &mut self,
        store: &mut KeyedStore<K, Self::Row>,
        partials: Drain<'_, Partial<K, F::Value>>,
        function: &mut F::Instance,
    ) -> Result<()> {
        unreachable!("only windows with a combiner are sent partial values")
    }
}

/// The only state of a window operator. Its `kind` says which windows these are, since the entries mean
/// nothing in any others.
pub(super) fn window_state<K: Key, I: Record, V: Record>(kind: String) -> StateDescriptor<K, I, V> {
    StateDescriptor::new("windows", kind, Redistribution::Keyed)
}
