//! What a window holds for a key, and what it emits from that.

use std::cmp::Ordering;

use super::{Window, Windowed};
use crate::chain::{Call, Logic, Stage};
use crate::operator::{Reduce, closure_operators};
use crate::record::Emit;
use crate::rules::Hints;
use crate::snapshot::{Step, ValuePaths};
use crate::{Key, Parameter, Record, Result, Setup};

/// The function of a window over records `T` with keys `K`.
pub trait WindowFunction<T, K>: Logic<Sides = ()> {
    /// What a window holds for one key.
    type Value: Record;
    /// Whether the user has vouched that merging parts gives what adding all their records would.
    const MERGES: bool = false;

    /// Where in a record the user's values are, for migrations.
    fn record_paths() -> ValuePaths {
        ValuePaths::whole::<T>()
    }
    /// The same for a [`Value`](Self::Value).
    fn value_paths() -> ValuePaths {
        ValuePaths::whole::<Self::Value>()
    }
    /// The value of a first record.
    fn start(this: &mut Self::Instance, record: T) -> Self::Value;
    /// Adds a further record.
    fn add(this: &mut Self::Instance, value: &mut Self::Value, record: T) -> Result<()>;
    /// Adds the value of a later window or pane.
    fn merge(this: &mut Self::Instance, value: &mut Self::Value, later: Self::Value) -> Result<()>;
    /// A copy, for a window that fires and stays.
    fn copy(value: &Self::Value, copy_record: fn(&T) -> T) -> Self::Value;
    /// Emits the result.
    fn emit(
        this: &mut Self::Instance,
        key: K,
        window: Window,
        value: Self::Value,
        out: &mut impl Emit<Self::Out>,
    ) -> Result<()>;
}

/// Implements [`Logic`] for a wrapper around an annotated function, which keeps its options and hooks.
macro_rules! wrappers {
    ($($(#[$doc:meta])* $wrapper:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $wrapper<F>(pub(crate) F);

        impl<F: Logic<Sides = ()>> Logic for $wrapper<F> {
            type Out = F::Out;
            type Sides = ();
            type Instance = F::Instance;
            const HINTS: Hints<'static> = F::HINTS;

            fn open(self, setup: &Setup) -> Result<F::Instance> {
                self.0.open(setup)
            }

            fn finish<N: Stage<In = F::Out>>(Call { instance, out, sides }: Call<'_, Self, N>) -> Result<()> {
                F::finish(Call { instance, out, sides })
            }

            fn close(this: F::Instance) -> Result<()> {
                F::close(this)
            }
        }
    )*};
}

wrappers! {
    /// A reduce: the window holds a record.
    Reduced;
    /// A function of all the records, which the window holds.
    Whole;
}

impl<T: Record, K, R: Reduce<T>> WindowFunction<T, K> for Reduced<R> {
    type Value = T;

    #[inline(always)]
    fn start(_: &mut R::Instance, record: T) -> T {
        record
    }

    #[inline(always)]
    fn add(this: &mut R::Instance, total: &mut T, record: T) -> Result<()> {
        R::reduce(this, total, record)
    }

    fn merge(this: &mut R::Instance, total: &mut T, later: T) -> Result<()> {
        R::reduce(this, total, later)
    }

    fn copy(total: &T, copy_record: fn(&T) -> T) -> T {
        copy_record(total)
    }

    fn emit(_: &mut R::Instance, _: K, _: Window, total: T, out: &mut impl Emit<T>) -> Result<()> {
        out.emit(total);
        Ok(())
    }
}

/// A function of a key, a window and all their records.
pub trait WholeWindowFn<T, K>: Logic<Sides = ()> {
    /// Where in a record the user's values are, for migrations.
    fn record_paths() -> ValuePaths {
        ValuePaths::whole::<T>()
    }

    /// Emits the results of one window.
    fn call(
        this: &mut Self::Instance,
        key: &K,
        window: Window,
        records: Vec<T>,
        out: &mut impl Emit<Self::Out>,
    ) -> Result<()>;
}

impl<T: Record, K, F: WholeWindowFn<T, K>> WindowFunction<T, K> for Whole<F> {
    type Value = Vec<T>;

    fn record_paths() -> ValuePaths {
        F::record_paths()
    }

    fn value_paths() -> ValuePaths {
        F::record_paths().within(Step::Elements)
    }

    fn start(_: &mut F::Instance, record: T) -> Vec<T> {
        vec![record]
    }

    #[inline]
    fn add(_: &mut F::Instance, records: &mut Vec<T>, record: T) -> Result<()> {
        records.push(record);
        Ok(())
    }

    fn merge(_: &mut F::Instance, records: &mut Vec<T>, later: Vec<T>) -> Result<()> {
        records.extend(later);
        Ok(())
    }

    fn copy(records: &Vec<T>, copy_record: fn(&T) -> T) -> Vec<T> {
        records.iter().map(copy_record).collect()
    }

    fn emit(
        this: &mut F::Instance,
        key: K,
        window: Window,
        records: Vec<T>,
        out: &mut impl Emit<F::Out>,
    ) -> Result<()> {
        F::call(this, &key, window, records, out)
    }
}

/// The methods that make an [`Aggregate`], as its const argument.
pub(crate) const FOLD: u8 = 0;
pub(crate) const AGGREGATE: u8 = 1;
pub(crate) const COUNT: u8 = 2;

closure_operators! {
    /// A start value with closures to add and to merge, as given to `METHOD`.
    Aggregate<const METHOD: u8> = match METHOD {
        FOLD => "fold",
        AGGREGATE => "aggregate",
        _ => "count",
    };
    /// The closure of `process`.
    WindowWith = "process";
    /// The closure of `max_set_by_key`.
    MaxSet = "max_set_by_key";
}

impl<T, K, V, Add, Merge, const METHOD: u8> WindowFunction<T, K>
    for Aggregate<(V, Add, Merge), Windowed<K, V>, METHOD>
where
    K: Key,
    V: Record + Clone,
    Add: FnMut(&mut V, T) + Parameter,
    Merge: FnMut(&mut V, V) + Parameter,
{
    type Value = V;
    const MERGES: bool = METHOD != FOLD;

    #[inline]
    fn start((initial, add, _): &mut (V, Add, Merge), record: T) -> V {
        let mut value = initial.clone();
        add(&mut value, record);
        value
    }

    #[inline(always)]
    fn add((_, add, _): &mut (V, Add, Merge), value: &mut V, record: T) -> Result<()> {
        add(value, record);
        Ok(())
    }

    #[inline]
    fn merge((_, _, merge): &mut (V, Add, Merge), value: &mut V, later: V) -> Result<()> {
        merge(value, later);
        Ok(())
    }

    #[inline]
    fn copy(value: &V, _: fn(&T) -> T) -> V {
        value.clone()
    }

    fn emit(
        _: &mut (V, Add, Merge),
        key: K,
        window: Window,
        value: V,
        out: &mut impl Emit<Windowed<K, V>>,
    ) -> Result<()> {
        out.emit(Windowed { key, window, value });
        Ok(())
    }
}

impl<T, K, U: Record, I, F> WholeWindowFn<T, K> for WindowWith<F, U>
where
    I: IntoIterator<Item = U>,
    F: FnMut(&K, Window, Vec<T>) -> I + Parameter,
{
    fn call(
        function: &mut F,
        key: &K,
        window: Window,
        records: Vec<T>,
        out: &mut impl Emit<U>,
    ) -> Result<()> {
        function(key, window, records).into_iter().for_each(|result| out.emit(result));
        Ok(())
    }
}

/// The window holds the records that rank highest so far, of which there is at least one.
impl<T: Record, K, Rank: Ord, F: FnMut(&T) -> Rank + Parameter> WindowFunction<T, K>
    for MaxSet<F, T>
{
    type Value = Vec<T>;

    fn value_paths() -> ValuePaths {
        ValuePaths::whole::<T>().within(Step::Elements)
    }

    fn start(_: &mut F, record: T) -> Vec<T> {
        vec![record]
    }

    fn add(rank: &mut F, best: &mut Vec<T>, record: T) -> Result<()> {
        match rank(&record).cmp(&rank(&best[0])) {
            Ordering::Less => return Ok(()),
            Ordering::Equal => {}
            Ordering::Greater => best.clear(),
        }
        best.push(record);
        Ok(())
    }

    fn merge(rank: &mut F, best: &mut Vec<T>, later: Vec<T>) -> Result<()> {
        later
            .into_iter()
            .try_for_each(|record| <Self as WindowFunction<T, K>>::add(rank, best, record))
    }

    fn copy(best: &Vec<T>, copy_record: fn(&T) -> T) -> Vec<T> {
        best.iter().map(copy_record).collect()
    }

    fn emit(_: &mut F, _: K, _: Window, best: Vec<T>, out: &mut impl Emit<T>) -> Result<()> {
        for record in best {
            out.emit(record);
        }
        Ok(())
    }
}
