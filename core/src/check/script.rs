//! What `#[job]` can read from a job's source code.

use crate::JobOptions;
use crate::rules::ChainingStrategy;

/// A job's body, reduced to its stream calls.
#[derive(Debug)]
pub struct Script {
    /// The options of its attribute.
    pub options: JobOptions,
    /// Whether it opens a scope or hands its `Env` to a helper, which might. Then the uids of
    /// operators that it does not create itself may have any prefix.
    pub env_escapes: bool,
    /// Its method chains, in the order in which they end.
    pub runs: &'static [Run],
}

/// Consecutive stream calls in one method chain.
#[derive(Debug)]
pub struct Run {
    /// The earlier run whose result the first call is made on.
    pub root: Option<usize>,
    /// Where to point for a fault that lies before the first call.
    pub root_site: usize,
    /// The calls.
    pub calls: &'static [Call],
    /// What becomes of the result.
    pub end: End,
    /// Whether it is inside `env.scope`.
    pub scoped: bool,
    /// The runs of the innermost block or match arm around it.
    pub block: (usize, usize),
    /// How many `return`s and other jumps are written before it.
    pub jumps: usize,
}

/// What becomes of the result of a [`Run`].
#[derive(Debug, Clone, Copy)]
pub enum End {
    /// A later run goes on from it, and checks both.
    Continued,
    /// It is kept or handed on, so its last options may still change.
    Open,
    /// Its options are final, but its operators will be seen again in a later type.
    Settled,
    /// It is never seen again.
    Closed,
}

/// One stream call.
#[derive(Debug)]
pub struct Call {
    /// What it does to the description.
    pub kind: CallKind,
    /// Where to point for a fault in it. Sites are numbered in the order of the source code.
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
    /// Adds no step.
    Neutral,
}

/// The argument of an option.
#[derive(Debug, Clone, Copy)]
pub enum Literal {
    /// It is no literal.
    Computed,
    /// A string.
    Str(&'static str),
    /// An integer.
    Number(usize),
    /// A strategy.
    Strategy(ChainingStrategy),
}

impl Script {
    /// Whether some way through the job certainly takes the run `earlier` and then `later`.
    pub(super) const fn runs_both(&self, earlier: usize, later: usize) -> bool {
        let (first, second) = (&self.runs[earlier], &self.runs[later]);
        later < first.block.1 || (second.block.0 <= earlier && first.jumps == second.jumps)
    }
}
