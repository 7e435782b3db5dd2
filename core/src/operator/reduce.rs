//! Totals per key.

use std::mem::needs_drop;

use super::closure_operators;
use crate::chain::{Call, Logic, Process, Stage, bulk};
use crate::key::Selector;
use crate::record::{Chunk, Emit};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, RestoredState, Snapshot, StateDescriptor};
use crate::state::{Binding, KeyedStore, Lookup, Retention};
use crate::task::{Execution, StateSize};
use crate::{Key, Parameter, Record, Result, Setup, Timestamp};

/// A function that folds one record into another.
pub trait Reduce<T>: Logic<Out = T, Sides = ()> {
    /// Folds `next` into `total`.
    fn reduce(instance: &mut Self::Instance, total: &mut T, next: T) -> Result<()>;
}

closure_operators! {
    /// The closure of `reduce`.
    ReduceWith = "reduce";
}

impl<T: Record, F: FnMut(&mut T, T) + Parameter> Reduce<T> for ReduceWith<F, T> {
    #[inline]
    fn reduce(function: &mut F, total: &mut T, next: T) -> Result<()> {
        function(total, next);
        Ok(())
    }
}

/// The function `R` as an operator that emits the key's total after every record, or in batch mode after its last.
#[derive(Clone)]
pub struct RollingReduce<R, S> {
    pub(crate) reduce: R,
    pub(crate) selector: S,
}

/// One subtask of a [`RollingReduce`].
pub struct OpenReduce<R: Logic, S: Selector<R::Out>> {
    reduce: R::Instance,
    selector: S,
    totals: KeyedStore<S::Key, R::Out>,
    /// False in a backfill, where no record is the last.
    emits_only_last: bool,
}

#[inline(never)]
fn add_silently<T: Record, R: Reduce<T>, S: Selector<T>>(
    this: &mut OpenReduce<R, S>,
    chunk: &mut Chunk<T>,
) -> Result<()> {
    chunk.drain().try_for_each(|(_, record)| {
        this.totals.rows.by_key.with_record(record, &this.selector, |lookup, record| {
            match lookup {
                Lookup::Occupied(_, total) => R::reduce(&mut this.reduce, total, record)?,
                Lookup::Vacant(entry) => _ = entry.insert(record),
            }
            Ok(Retention::Keep)
        })
    })
}

fn bindings<K: Key, T: Record>() -> Vec<Binding<K, T>> {
    vec![Binding::whole_rows(&StateDescriptor::new(
        "total",
        "rolling totals",
        Redistribution::Keyed,
    ))]
}

impl<R: Logic<Sides = ()>, S: Selector<R::Out>> Logic for RollingReduce<R, S> {
    type Out = R::Out;
    type Sides = ();
    type Instance = OpenReduce<R, S>;
    const HINTS: Hints<'static> = R::HINTS;

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(bindings::<S::Key, R::Out>())
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let totals = KeyedStore::new(bindings(), setup);
        let emits_only_last = setup.context.host.job().execution == Execution::Batch;
        Ok(OpenReduce {
            reduce: self.reduce.open(setup)?,
            selector: self.selector,
            totals,
            emits_only_last,
        })
    }

    fn restore<N>(call: Call<'_, Self, N>, state: &RestoredState) -> Result<()> {
        call.instance.totals.restore(state)
    }

    fn end_key<N: Stage<In = R::Out>>(
        Call { instance, out, .. }: Call<'_, Self, N>,
        _: Timestamp,
    ) -> Result<()> {
        if instance.emits_only_last {
            out.at(Timestamp::MAX);
            std::mem::take(&mut instance.totals.rows.by_key)
                .into_iter()
                .for_each(|(_, total)| out.emit(total));
        }
        instance.totals.end_key()
    }

    fn on_tick<N>(call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
        call.instance.totals.balance(0)
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        this.totals.snapshot(snapshot)
    }

    fn state_size(this: &mut Self::Instance) -> StateSize {
        StateSize { entries: this.totals.row_count(), timers: 0 }
    }

    fn finish<N: Stage<In = R::Out>>(
        Call { instance, out, sides }: Call<'_, Self, N>,
    ) -> Result<()> {
        R::finish(Call { instance: &mut instance.reduce, out, sides })
    }

    fn close(this: Self::Instance) -> Result<()> {
        R::close(this.reduce)
    }
}

impl<T: Record + Clone, R: Reduce<T>, S: Selector<T>> Process<T> for RollingReduce<R, S> {
    #[inline]
    fn process<N: Stage<In = T>>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        if call.instance.emits_only_last {
            return add_silently(call.instance, chunk);
        }
        let Call { instance: OpenReduce { reduce, selector, totals, .. }, out, .. } = call;
        let length = chunk.len();
        bulk::one_for_one(chunk, out, |records, results| {
            let count = records.len();
            totals.rows.by_key.visit(
                records,
                count,
                selector,
                #[inline(always)]
                |lookup, record| {
                    match lookup {
                        // Copying a total that has just been written field by field stalls the processor.
                        // So a small one is reduced in registers, and copied from there.
                        Lookup::Occupied(_, total)
                            if size_of::<T>() <= 64 && !needs_drop::<T>() =>
                        {
                            let mut new = total.clone();
                            R::reduce(reduce, &mut new, record)?;
                            total.clone_from(&new);
                            results.push(new);
                        }
                        Lookup::Occupied(_, total) => {
                            R::reduce(reduce, total, record)?;
                            results.push(total.clone());
                        }
                        Lookup::Vacant(entry) => results.push(entry.insert(record).clone()),
                    }
                    Ok(Retention::Keep)
                },
            )?;
            Ok(())
        })?;
        totals.balance(length)
    }
}
