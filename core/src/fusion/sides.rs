//! An operator's side outputs, as a tuple of their record types.

use super::{Fanout, Flow, Fork, Output, Signal, Site};
use crate::{Record, Timestamp};

/// The record types of an operator's side outputs. One that nothing reads is discarded.
pub trait Sides: 'static {
    /// Where the readers of each are collected.
    type Forks: Send + Sync + 'static;
    /// Where one subtask emits to each.
    type Outputs: Stamped + 'static;

    /// Forks with no readers yet.
    fn forks() -> Self::Forks;
    /// Builds the readers for one subtask.
    fn outputs(forks: &Self::Forks, site: &Site) -> Self::Outputs;
    /// Pushes what has been emitted to the readers.
    fn pass_on(outputs: &mut Self::Outputs) -> Flow;
    /// Passes `signal` to the readers.
    fn signal(outputs: &mut Self::Outputs, signal: Signal) -> Flow;
}

/// Side outputs that can be told the time.
pub trait Stamped {
    /// Gives the records that are emitted from now on the timestamp `time`.
    fn at(&mut self, time: Timestamp);
}

macro_rules! sides {
    ($(($($side:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, reason = "the tuple may be empty")]
        impl<$($side),*> Stamped for ($(Output<$side, Fanout<$side>>,)*) {
            #[inline(always)]
            fn at(&mut self, time: Timestamp) {
                $(self.$index.at(time);)*
            }
        }

        #[allow(unused_variables, clippy::unused_unit, reason = "the tuple may be empty")]
        impl<$($side: Record),*> Sides for ($($side,)*) {
            type Forks = ($(Fork<$side>,)*);
            type Outputs = ($(Output<$side, Fanout<$side>>,)*);

            fn forks() -> Self::Forks {
                ($(Fork::<$side>::new(),)*)
            }

            fn outputs(forks: &Self::Forks, site: &Site) -> Self::Outputs {
                ($(Output::new(forks.$index.build(site.task()), site, 1 + $index),)*)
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
    )*};
}

sides! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
