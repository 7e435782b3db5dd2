//! The built-in operators, and the adapters that run annotated functions.
//!
//! Each implements [`Logic`](crate::chain::Logic) for its life and [`Process`](crate::chain::Process) for
//! each input. Those with keys keep their state in a [`KeyedStore`](crate::state::KeyedStore).

mod buffered;
mod closure;
mod event_time;
mod failed;
mod in_order;
pub mod join;
mod late;
mod reduce;
mod sink;
mod stateful;
pub mod window;

pub(crate) use closure::closure_operators;
pub use closure::{Filter, FlatMap, Map};
pub use event_time::AssignTimestamps;
pub use failed::{Catching, Fallible, TryProcess};
pub use in_order::InOrder;
pub(crate) use late::LateRecords;
pub use reduce::{Reduce, ReduceWith, RollingReduce};
pub use sink::{Consume, ForEach, FunctionWriter, SinkOperator};
pub use stateful::{Access, ByKey, NoKey, OnRecord, Scope, Stateful, StatefulOperator};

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
