//! What an operator is. `#[operator]` implements these traits, and nothing else should.

mod closure;
mod event_time;
mod failed;
mod kind;
mod reduce;
mod setup;
mod sink;

pub use closure::{Filter, FilterMap, FlatMap, ForEach, Map, ReduceWith};
pub use event_time::{Restamp, SourceExt, Timed};
pub use failed::{Attempt, Catching, Failed, Fallible};
pub use kind::{
    Bind, BindMany, BindWindow, HasState, ManyInputs, PerRecord, Reducing, WholeWindow,
};
pub use reduce::{Reduce, Rolling};
pub use setup::{Setup, Subtask};
pub use sink::{Consume, Consuming, Sinking};

use crate::fusion::{Batch, Chunk, Exit, Outlet, Output, SideOutputs, Sides, Signal, Stage};
use crate::rules::Hints;
use crate::snapshot::Declared;
use crate::{Record, Result};

/// Takes the records that an operator emits.
///
/// `Vec` implements it too, so that code which emits can be tested by itself.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// fn count_from(start: u64, out: &mut impl Emit<u64>) {
///     for n in start.. {
///         if out.is_closed() {
///             break;
///         }
///         out.emit(n);
///     }
/// }
/// ```
pub trait Emit<T> {
    /// Emits one record. A full chunk is passed on at once, so any number may be emitted.
    fn emit(&mut self, record: T);

    /// Whether the job has failed, so that whatever is emitted now is dropped.
    fn is_closed(&self) -> bool {
        false
    }
}

impl<T> Emit<T> for Vec<T> {
    fn emit(&mut self, record: T) {
        self.push(record);
    }
}

/// What `apply` takes: an `#[operator]` whose input is `In`, or a tuple for several inputs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operator for records of type `{In}`",
    label = "this is given `{In}`",
    note = "`apply` takes a call of an `#[operator]` with that input, such as `.apply(parse())`",
    note = "convert the records with `.map(..)` first; give closures to `map`, `filter` and their kin, and sinks to `sink`"
)]
pub trait Operator<In> {
    /// Decides which streams it can be applied to.
    type Kind;
    /// What runs.
    type Logic;

    /// Makes it ready to be copied for each subtask.
    fn logic(self) -> Self::Logic;
}

pub(crate) type KindOf<Op, In> = <Op as Operator<In>>::Kind;
pub(crate) type LogicOf<Op, In> = <Op as Operator<In>>::Logic;

/// An operator's life in one subtask, apart from its inputs.
pub trait Logic: Clone + Send + 'static {
    /// The records of its main output.
    type Out: Record;
    /// The records of its side outputs.
    type Sides: Sides;
    /// What one subtask holds while it is open.
    type Instance: 'static;

    /// The options of its attribute.
    const HINTS: Hints<'static>;
    /// The name of each side output.
    const SIDE_NAMES: &'static [&'static str] = &[];
    /// The positions of the inputs that have to be broadcast.
    const BROADCAST_INPUTS: &'static [usize] = &[];
    /// Whether it passes signals about event time on by itself, later.
    const DELAYS_TIME: bool = false;
    /// Whether it has a [combiner](Process::combiner).
    const COMBINES: bool = false;

    /// What it stores under its operator id.
    fn states(&self) -> Vec<Declared> {
        Vec::new()
    }

    /// Opens one subtask, on that subtask's thread.
    fn open(self, setup: &Setup) -> Result<Self::Instance>;

    /// Acts on a signal between open and close, before the next operator does.
    fn signal<N: Stage<In = Self::Out>>(
        _instance: &mut Self::Instance,
        _signal: Signal,
        _out: &mut Output<Self::Out, N>,
        _sides: &mut SideOutputs<Self>,
    ) -> Result<()> {
        Ok(())
    }

    /// Takes `count` of the values that its combiner sent.
    fn absorb(_instance: &mut Self::Instance, _batch: &mut dyn Batch, _count: usize) -> Result<()> {
        Ok(())
    }

    /// The number of entries in its state, and of its timers.
    fn census(_instance: &mut Self::Instance) -> (usize, usize) {
        (0, 0)
    }

    /// Closes one subtask, however the job ends.
    fn close(_instance: Self::Instance) -> Result<()> {
        Ok(())
    }
}

/// The input at one position of an operator.
pub trait Process<In, const INPUT: usize = 0>: Logic {
    /// Empties `chunk`, or fails at some record and leaves the later ones unprocessed.
    fn process<N: Stage<In = Self::Out>>(
        instance: &mut Self::Instance,
        chunk: &mut Chunk<In>,
        out: &mut Output<Self::Out, N>,
        sides: &mut SideOutputs<Self>,
    ) -> Result<()>;

    /// What does a part of its work in the subtasks that write to it.
    fn combiner(self, outlet: Outlet<'_, In>) -> Box<dyn Exit<In>>
    where
        In: Send + 'static,
    {
        outlet.into_writer()
    }
}
