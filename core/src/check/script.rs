//! What `#[job]` can read from a job's source code.

use crate::plan::JobOptions;
use crate::rules::ChainingStrategy;

/// A job's body, reduced to its stream calls.
#[derive(Debug)]
pub struct Script {
    /// The options of its attribute.
    pub options: JobOptions,
    /// Whether the job opens a scope, or hands its `Env` to a helper that might. The uids of
    /// operators that are created outside its body may then have any prefix.
    pub env_escapes: bool,
    /// Its method chains, in the order in which they end.
    pub runs: &'static [Run],
}

/// Consecutive stream calls in one method chain.
#[derive(Debug)]
pub struct Run {
    /// The earlier run whose result the first call is made on.
    pub root: Option<usize>,
    /// The site to blame for a fault in the stream that the first call is made on.
    pub root_site: usize,
    /// The calls.
    pub calls: &'static [MethodCall],
    /// What becomes of the result.
    pub end: End,
    /// Whether it is inside `env.scope`.
    pub scoped: bool,
    /// The range of the runs in the innermost block or match arm around this one.
    pub block: (usize, usize),
    /// How many `return`s and other jumps are written before it.
    pub jumps: usize,
}

/// What becomes of the result of a [`Run`].
#[derive(Debug, Clone, Copy)]
pub enum End {
    /// A later run goes on from it, and checks both.
    Continued,
    /// The stream is kept or handed on, so the options of its last operator may still change.
    Open,
    /// The stream's options are final, but its operators will appear again in a later type, as
    /// after `tee`.
    Settled,
    /// The stream is consumed or boxed, so its operators appear in no later type.
    Closed,
}

/// One stream call.
#[derive(Debug)]
pub struct MethodCall {
    /// What it does to the description.
    pub kind: CallKind,
    /// The site to blame for a fault in this call. A site is the number of a span in the job's
    /// body, counted in source order.
    pub site: usize,
}

/// The stream methods, by the [`Step`](super::Step) that each adds.
#[derive(Debug, Clone, Copy)]
pub enum CallKind {
    /// A source, an operator or a sink.
    Node,
    /// A partitioner.
    Partition,
    /// `union`, with the run that is its argument.
    Union(Option<usize>),
    /// `connect`, with the run that is its argument.
    Connect(Option<usize>),
    /// `branch`.
    Fork,
    /// One of the [options](super::option), which adds no step.
    Set(u8, Literal),
    /// A method that neither adds a step nor sets an option that the rules read.
    Neutral,
}

/// The argument of an option.
#[derive(Debug, Clone, Copy)]
pub enum Literal {
    /// An expression whose value the macro cannot see.
    Computed,
    /// A string.
    Str(&'static str),
    /// An integer.
    Number(usize),
    /// A strategy.
    Strategy(ChainingStrategy),
}

impl Script {
    /// Whether some path through the job's body certainly executes the run `earlier` and then
    /// `later`. The two arms of an `if` do not, so they may share a uid.
    pub(super) const fn runs_both(&self, earlier: usize, later: usize) -> bool {
        let (first, second) = (&self.runs[earlier], &self.runs[later]);
        later < first.block.1 || (second.block.0 <= earlier && first.jumps == second.jumps)
    }
}
