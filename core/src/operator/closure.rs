//! Closures as operators.

use crate::chain::{Call, Process, Stage, bulk};
use crate::record::{Chunk, Emit};
use crate::{Parameter, Record, Result};

/// Defines operators that are nothing but a closure `F`, emit `Out`, and have the name given.
macro_rules! closure_operators {
    ($($(#[$doc:meta])* $operator:ident $(<const $flag:ident: $type:ty>)? = $name:expr;)*) => {$(
        $(#[$doc])*
        #[derive_where::derive_where(Clone; F)]
        pub struct $operator<F, Out $(, const $flag: $type)?>(F, std::marker::PhantomData<fn() -> Out>);

        impl<F, Out $(, const $flag: $type)?> $operator<F, Out $(, $flag)?> {
            pub(crate) fn new(function: F) -> Self {
                Self(function, std::marker::PhantomData)
            }
        }

        impl<F: $crate::Parameter, Out: $crate::Record $(, const $flag: $type)?> $crate::chain::Logic
            for $operator<F, Out $(, $flag)?>
        {
            type Out = Out;
            type Sides = ();
            type Instance = F;
            const HINTS: $crate::rules::Hints<'static> = $crate::rules::Hints::named($name);
            const HAS_HOOKS: bool = false;

            fn open(self, _: &$crate::Setup) -> $crate::Result<F> {
                Ok(self.0)
            }
        }
    )*};
}

pub(crate) use closure_operators;

closure_operators! {
    /// The operator of `map`.
    Map = "map";
    /// The operator of `filter`.
    Filter = "filter";
    /// The closure of `flat_map`, or of `filter_map` if it `FILTERS`: an `Option` is an iterator too.
    FlatMap<const FILTERS: bool> = if FILTERS { "filter_map" } else { "flat_map" };
}

impl<T, U: Record, F: FnMut(T) -> U + Parameter> Process<T> for Map<F, U> {
    #[inline]
    fn process<N: Stage<In = U>>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        bulk::map(chunk, call.out, call.instance);
        Ok(())
    }
}

impl<T: Record, F: FnMut(&T) -> bool + Parameter> Process<T> for Filter<F, T> {
    #[inline]
    fn process<N>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        bulk::filter(chunk, call.out, call.instance);
        Ok(())
    }
}

impl<T, U: Record, I, F, const FILTERS: bool> Process<T> for FlatMap<F, U, FILTERS>
where
    I: IntoIterator<Item = U>,
    F: FnMut(T) -> I + Parameter,
{
    #[inline]
    fn process<N: Stage<In = U>>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        let Call { instance: function, out, .. } = call;
        bulk::flat_map::<(), _, _, _, _>(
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
