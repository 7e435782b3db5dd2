//! Closures as operators.

use std::marker::PhantomData;

use super::{Logic, Process, Reduce};
use crate::fusion::{Chunk, Emit, Output, Setup, Stage, bulk};
use crate::rules::Hints;
use crate::{Parameter, Record, Result};

macro_rules! closures {
    ($($(#[$doc:meta])* $operator:ident = $name:literal;)*) => {$(
        $(#[$doc])*
        pub struct $operator<F, Out>(F, PhantomData<fn() -> Out>);

        impl<F, Out> $operator<F, Out> {
            pub(crate) fn new(function: F) -> Self {
                Self(function, PhantomData)
            }
        }

        impl<F: Clone, Out> Clone for $operator<F, Out> {
            fn clone(&self) -> Self {
                Self::new(self.0.clone())
            }
        }

        impl<F: Parameter, Out: Record> Logic for $operator<F, Out> {
            type Out = Out;
            type Sides = ();
            type Instance = F;
            const HINTS: Hints<'static> = Hints::named($name);

            fn open(self, _: &Setup) -> Result<F> {
                Ok(self.0)
            }
        }
    )*};
}

closures! {
    /// The operator of `map`.
    Map = "map";
    /// The operator of `filter`.
    Filter = "filter";
    /// The operator of `filter_map`.
    FilterMap = "filter_map";
    /// The operator of `flat_map`.
    FlatMap = "flat_map";
    /// The function of `reduce`.
    ReduceWith = "reduce";
}

impl<T, U: Record, F: FnMut(T) -> U + Parameter> Process<T> for Map<F, U> {
    #[inline]
    fn process<N>(
        function: &mut F,
        chunk: &mut Chunk<T>,
        out: &mut Output<U, N>,
        (): &mut (),
    ) -> Result<()> {
        bulk::map(chunk, out, function);
        Ok(())
    }
}

impl<T: Record, F: FnMut(&T) -> bool + Parameter> Process<T> for Filter<F, T> {
    #[inline]
    fn process<N>(
        keep: &mut F,
        chunk: &mut Chunk<T>,
        out: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()> {
        bulk::filter(chunk, out, keep);
        Ok(())
    }
}

impl<T, U: Record, F: FnMut(T) -> Option<U> + Parameter> Process<T> for FilterMap<F, U> {
    #[inline]
    fn process<N>(
        function: &mut F,
        chunk: &mut Chunk<T>,
        out: &mut Output<U, N>,
        (): &mut (),
    ) -> Result<()>
    where
        N: Stage<In = U>,
    {
        bulk::flat_map(
            chunk,
            out,
            &mut (),
            #[inline(always)]
            |record, out, ()| {
                if let Some(result) = function(record) {
                    out.emit(result);
                }
                Ok(())
            },
        )
    }
}

impl<T, U: Record, I, F> Process<T> for FlatMap<F, U>
where
    I: IntoIterator<Item = U>,
    F: FnMut(T) -> I + Parameter,
{
    #[inline]
    fn process<N>(
        function: &mut F,
        chunk: &mut Chunk<T>,
        out: &mut Output<U, N>,
        (): &mut (),
    ) -> Result<()>
    where
        N: Stage<In = U>,
    {
        bulk::flat_map(
            chunk,
            out,
            &mut (),
            #[inline(always)]
            |record, out, ()| {
                for result in function(record) {
                    out.emit(result);
                    if out.is_closed() {
                        break;
                    }
                }
                Ok(())
            },
        )
    }
}

impl<T: Record, F: FnMut(&mut T, T) + Parameter> Reduce<T> for ReduceWith<F, T> {
    #[inline]
    fn reduce(function: &mut F, total: &mut T, next: T) -> Result<()> {
        function(total, next);
        Ok(())
    }
}
