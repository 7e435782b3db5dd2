//! What an operator is. `#[operator]` and the built-in operators implement these traits; users do not.

mod closure;
mod event_time;
mod failed;
mod late;
mod reduce;
mod runaway;

pub use closure::{Filter, FilterMap, FlatMap, Map, ReduceWith};
pub use event_time::Restamp;
pub use failed::{Attempt, Catching, Fallible};
pub(crate) use late::LateRecords;
pub use reduce::{Reduce, Rolling};
pub(crate) use runaway::{Pending, Runaway};

use crate::fusion::{Batch, Chunk, Exit, Outlet, Output, Setup, Sides, Signal, Stage};
use crate::rules::Hints;
use crate::snapshot::DeclaredState;
use crate::{Record, Result};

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

/// The side outputs of one subtask of `L`.
pub type SideOutputs<L> = <<L as Logic>::Sides as Sides>::Outputs;

pub(crate) type KindOf<Op, In> = <Op as Operator<In>>::Kind;
pub(crate) type LogicOf<Op, In> = <Op as Operator<In>>::Logic;

/// What an operator asks of its inputs, beyond their types.
#[derive(Debug, Clone, Copy)]
pub struct Needs {
    /// The positions of those that have to be broadcast.
    pub broadcast_inputs: &'static [usize],
    /// Whether one of them has to have timestamps.
    pub event_time: bool,
}

impl Needs {
    pub(crate) const NOTHING: Self = Self { broadcast_inputs: &[], event_time: false };
}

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
    /// What it asks of its inputs.
    const NEEDS: Needs = Needs::NOTHING;
    /// Whether it passes [marks](Signal::is_mark) on by itself, when their turn has come.
    const PASSES_MARKS: bool = false;
    /// Whether it has a [combiner](Process::combiner).
    const COMBINES: bool = false;

    /// What it stores under its operator id.
    fn states(&self) -> Vec<DeclaredState> {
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
