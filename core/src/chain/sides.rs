//! An operator's side outputs, as a tuple of their record types.

use std::rc::Rc;

use super::{ChainBuilder, Fanout, Fork, Output};
use crate::task::{Flow, OperatorContext, Signal};
use crate::tuples::for_each_tuple;
use crate::{Record, Timestamp};

/// Where one subtask emits to a side output. One that nothing reads is discarded.
pub type SideOutput<T> = Output<T, Fanout<T>>;

/// The record types of an operator's side outputs.
pub trait Sides: 'static {
    /// A tuple of [`Fork`]s, where the readers of each are collected.
    type Forks: Send + Sync + 'static;
    /// A tuple of [`SideOutput`]s.
    type Outputs: 'static;

    /// Forks with no readers yet.
    fn forks() -> Self::Forks;
    /// Builds the readers for one subtask.
    fn build(
        forks: &Self::Forks,
        of: &Rc<OperatorContext>,
        with: &mut ChainBuilder,
    ) -> Self::Outputs;
    /// Gives the records that are emitted from now on the timestamp `time`.
    fn at(outputs: &mut Self::Outputs, time: Timestamp);
    /// Pushes what has been emitted to the readers.
    fn pass_on(outputs: &mut Self::Outputs) -> Flow;
    /// Passes `signal` to the readers.
    fn signal(outputs: &mut Self::Outputs, signal: Signal) -> Flow;
}

macro_rules! sides {
    ($($side:ident $index:tt),*) => {
        #[allow(unused_variables, clippy::unused_unit, reason = "the tuple may be empty")]
        impl<$($side: Record),*> Sides for ($($side,)*) {
            type Forks = ($(Fork<$side>,)*);
            type Outputs = ($(SideOutput<$side>,)*);

            fn forks() -> Self::Forks {
                ($(Fork::<$side>::new(),)*)
            }

            fn build(forks: &Self::Forks, of: &Rc<OperatorContext>, with: &mut ChainBuilder) -> Self::Outputs {
                ($(Output::new(forks.$index.build(with), of, 1 + $index),)*)
            }

            #[inline(always)]
            fn at(outputs: &mut Self::Outputs, time: Timestamp) {
                $(outputs.$index.at(time);)*
            }

            #[inline]
            fn pass_on(outputs: &mut Self::Outputs) -> Flow {
                $(outputs.$index.pass_on()?;)*
                Ok(())
            }

            #[inline]
            fn signal(outputs: &mut Self::Outputs, signal: Signal) -> Flow {
                $(outputs.$index.signal(signal)?;)*
                Ok(())
            }
        }
    };
}

sides!();
for_each_tuple!(sides);
