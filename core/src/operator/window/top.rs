//! The records of a window that rank highest.

use super::{Window, WindowFunction, Windowed};
use crate::operator::closure_operators;
use crate::record::Emit;
use crate::snapshot::{Step, ValuePaths};
use crate::{Key, Parameter, Record, Result};

closure_operators! {
    /// The number and the closure of `top_n`.
    TopN = "top_n";
}

/// The window holds the best records so far, highest first, and among equals the earliest.
impl<T: Record, K: Key, Rank: Ord, F: FnMut(&T) -> Rank + Parameter> WindowFunction<T, K>
    for TopN<(usize, F), Windowed<K, Vec<T>>>
{
    type Value = Vec<T>;

    fn value_paths() -> ValuePaths {
        ValuePaths::whole::<T>().within(Step::Elements)
    }

    fn start(_: &mut (usize, F), record: T) -> Vec<T> {
        vec![record]
    }

    fn add((count, rank): &mut (usize, F), best: &mut Vec<T>, record: T) -> Result<()> {
        let own = rank(&record);
        if best.get(*count - 1).is_none_or(|last| rank(last) < own) {
            best.truncate(*count - 1);
            best.insert(best.partition_point(|other| rank(other) >= own), record);
        }
        Ok(())
    }

    fn merge(this: &mut (usize, F), best: &mut Vec<T>, later: Vec<T>) -> Result<()> {
        later.into_iter().try_for_each(|it| <Self as WindowFunction<T, K>>::add(this, best, it))
    }

    fn copy(best: &Vec<T>, copy_record: fn(&T) -> T) -> Vec<T> {
        best.iter().map(copy_record).collect()
    }

    fn emit(
        (count, _): &mut (usize, F),
        key: K,
        window: Window,
        mut value: Vec<T>,
        out: &mut impl Emit<Self::Out>,
    ) -> Result<()> {
        // A build that asked for more may have stored it.
        value.truncate(*count);
        out.emit(Windowed { key, window, value });
        Ok(())
    }
}
