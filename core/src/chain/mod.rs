//! Operators and sources as the stages of a chain.
//!
//! A chain is a push pipeline in which each [`Stage`] owns the next by its generic type, so every call
//! along it is direct. Records move in small chunks. Each operator runs one tight loop over a chunk,
//! which the compiler can vectorize, and then calls the next.
//!
//! Whether an edge is fused is decided at run time, so the stage on an edge is a [`Link`]: either the
//! next operator itself, or a writer to other tasks. Those tasks build the same operator from its
//! [`HeadFactory`]. Either way its code is instantiated once.

pub mod bulk;
mod fork;
mod head;
mod inline;
mod link;
mod logic;
mod operator;
mod output;
mod sides;
mod source;
mod source_factory;
mod stage;
mod timestamps;

pub use fork::{BranchStage, Discard, Fanout, Fork, Tee};
pub use head::{HeadFactory, Holdings, Inputs, OperatorFactory, OperatorHead};
pub use inline::InlineEmitter;
pub use link::Link;
pub(crate) use link::LinkRecipe;
pub use logic::{Call, Logic, Needs, Process, SideOutputs};
pub(crate) use operator::OperatorRecipe;
pub use operator::OperatorStage;
pub use output::Output;
pub use sides::{SideOutput, Sides};
pub use source::{EndlessReader, SourceHead};
pub(crate) use source::{Rejected, states_of_source};
pub(crate) use source_factory::source_factory;
pub use source_factory::{SourceFactory, Split, Splits};
pub use stage::{ChainBuilder, Factory, Recipe, Stage};
pub use timestamps::TimestampAssigner;
