//! Totals per key.

use std::mem::needs_drop;

use super::{Logic, Process};
use crate::fusion::{Chunk, Output, Setup, Signal, Stage, Task, bulk};
use crate::key::{Place, Selector, Table};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, Slot};
use crate::{Key, Record, Result};

/// A function that folds one record into another.
pub trait Reduce<T>: Logic<Out = T, Sides = ()> {
    /// Folds `next` into `total`.
    fn reduce(instance: &mut Self::Instance, total: &mut T, next: T) -> Result<()>;
}

/// A reduce that emits the key's total after every record.
#[derive(Clone)]
pub struct Rolling<R, K> {
    pub(crate) reduce: R,
    pub(crate) selector: K,
}

/// One subtask of a [`Rolling`] reduce.
pub struct RollingTotals<R: Logic, K: Selector<R::Out>> {
    reduce: R::Instance,
    selector: K,
    totals: Table<K::Key, R::Out>,
    task: Task,
}

fn slot<K: Key, T: Record>() -> Slot<K, (), T> {
    Slot::new("total", "rolling totals", Redistribution::Keyed)
}

impl<R: Logic<Sides = ()>, K: Selector<R::Out>> Logic for Rolling<R, K> {
    type Out = R::Out;
    type Sides = ();
    type Instance = RollingTotals<R, K>;
    const HINTS: Hints<'static> = R::HINTS;

    fn states(&self) -> Vec<DeclaredState> {
        vec![slot::<K::Key, R::Out>().declare()]
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let reduce = self.reduce.open(setup)?;
        Ok(RollingTotals {
            reduce,
            selector: self.selector,
            totals: Table::default(),
            task: setup.task.clone(),
        })
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        out: &mut Output<R::Out, N>,
        (): &mut (),
    ) -> Result<()>
    where
        N: Stage<In = R::Out>,
    {
        let RollingTotals { totals, task, .. } = this;
        match signal {
            Signal::Restore => {
                if let Some(stored) = task.restored() {
                    totals.reserve(slot::<K::Key, R::Out>().count(&stored));
                    slot().read(&stored, |key, (), total| totals.insert_new(key, total))?;
                }
            }
            Signal::Barrier(barrier) => task.snapshot(barrier, |snapshot| {
                slot::<_, R::Out>().write(snapshot, |entries| {
                    totals.iter().try_for_each(|(key, total)| entries.put(key, &(), total))
                })
            })?,
            _ => {}
        }
        R::signal(&mut this.reduce, signal, out, &mut ())
    }

    fn census(this: &mut Self::Instance) -> (usize, usize) {
        (this.totals.len(), 0)
    }

    fn close(this: Self::Instance) -> Result<()> {
        R::close(this.reduce)
    }
}

impl<T: Record + Clone, R: Reduce<T>, K: Selector<T>> Process<T> for Rolling<R, K> {
    #[inline]
    fn process<N>(
        this: &mut Self::Instance,
        chunk: &mut Chunk<T>,
        out: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()>
    where
        N: Stage<In = T>,
    {
        let RollingTotals { reduce, selector, totals, .. } = this;
        bulk::one_for_one(chunk, out, |records, results| {
            let count = records.len();
            totals.visit(
                records,
                count,
                selector,
                #[inline(always)]
                |place, record| {
                    match place {
                        // Copying a value that has just been written in parts stalls the processor.
                        Place::Known(entry) if size_of::<T>() <= 64 && !needs_drop::<T>() => {
                            let (_, total) = entry.into_mut();
                            let mut new = total.clone();
                            R::reduce(reduce, &mut new, record)?;
                            total.clone_from(&new);
                            results.push(new);
                        }
                        Place::Known(entry) => {
                            let (_, total) = entry.into_mut();
                            R::reduce(reduce, total, record)?;
                            results.push(total.clone());
                        }
                        Place::New(vacancy) => results.push(vacancy.fill(record).clone()),
                    }
                    Ok(())
                },
            )?;
            Ok(())
        })
    }
}
