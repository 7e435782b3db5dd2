//! What the rules look at: strategies, partitioners and the options of a node.

use serde::{Deserialize, Serialize};

/// Which of its neighbours an operator may share a chain with. The names are Flink's.
///
/// A strategy permits fusion and never demands it; `must_chain` does that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(non_camel_case_types, clippy::upper_case_acronyms)]
#[non_exhaustive]
pub enum ChainingStrategy {
    /// Joins its input's chain when it can. The default, except on a source.
    ALWAYS,
    /// Starts a chain, which later operators may join. The default on a source.
    HEAD,
    /// Shares a chain with nothing.
    NEVER,
    /// Starts a chain, and runs the sources that it reads directly in its own task.
    HEAD_WITH_SOURCES,
}

impl ChainingStrategy {
    /// The strategy as it is written in an attribute.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ALWAYS => "ALWAYS",
            Self::HEAD => "HEAD",
            Self::NEVER => "NEVER",
            Self::HEAD_WITH_SOURCES => "HEAD_WITH_SOURCES",
        }
    }
}

/// How an edge distributes records among the subtasks of its consumer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Partitioner {
    /// To the subtask of the same index.
    Forward,
    /// To each subtask in turn.
    Rebalance,
    /// To each of a few nearby subtasks in turn.
    Rescale,
    /// To the subtask that owns the record's key.
    Hash,
    /// To every subtask.
    Broadcast,
    /// To a random subtask.
    Shuffle,
    /// To the first subtask.
    Global,
    /// To the subtask that a function picks.
    Custom,
}

impl Partitioner {
    /// The name that Flink gives it as a ship strategy.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Forward => "FORWARD",
            Self::Rebalance => "REBALANCE",
            Self::Rescale => "RESCALE",
            Self::Hash => "HASH",
            Self::Broadcast => "BROADCAST",
            Self::Shuffle => "SHUFFLE",
            Self::Global => "GLOBAL",
            Self::Custom => "CUSTOM",
        }
    }

    /// The stream method that asks for it.
    pub(crate) const fn method(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Rebalance => "rebalance",
            Self::Rescale => "rescale",
            Self::Hash => "key_by",
            Self::Broadcast => "broadcast",
            Self::Shuffle => "shuffle",
            Self::Global => "global",
            Self::Custom => "partition_custom",
        }
    }
}

/// What is known of one setting.
#[derive(Debug, Clone, Copy)]
pub enum Fact<T> {
    /// The job does not set it.
    Unset,
    /// The compiler cannot see its value, which is decided when the job starts.
    Unknown,
    /// It has this value.
    Is(T),
}

impl<T: Copy> Fact<T> {
    /// This fact, or `default` if it was not given.
    #[must_use]
    pub const fn or(self, default: Self) -> Self {
        match self {
            Self::Unset => default,
            given => given,
        }
    }

    pub(crate) const fn value(self) -> Option<T> {
        match self {
            Self::Is(value) => Some(value),
            Self::Unset | Self::Unknown => None,
        }
    }
}

impl<T> From<Option<T>> for Fact<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unset, Self::Is)
    }
}

/// The options of an `#[operator]`, such as its uid. It is opaque: a wrapper only passes it on.
#[derive(Debug, Clone, Copy)]
pub struct Hints<'a> {
    #[doc(hidden)]
    pub name: &'a str,
    #[doc(hidden)]
    pub source: Fact<bool>,
    /// False for a node that only one subtask can run.
    #[doc(hidden)]
    pub parallel: bool,
    #[doc(hidden)]
    pub uid: Fact<&'a str>,
    #[doc(hidden)]
    pub uid_hash: Fact<&'a str>,
    #[doc(hidden)]
    pub chain: Fact<ChainingStrategy>,
    #[doc(hidden)]
    pub must_chain: bool,
    #[doc(hidden)]
    pub parallelism: Fact<usize>,
    #[doc(hidden)]
    pub max_parallelism: Fact<usize>,
    #[doc(hidden)]
    pub slot_sharing_group: Fact<&'a str>,
}

impl<'a> Hints<'a> {
    /// Stands for the producer of a boxed stream, of which the compiler knows nothing.
    pub(crate) const UNKNOWN: Self = Self {
        source: Fact::Unknown,
        chain: Fact::Unknown,
        parallelism: Fact::Unknown,
        max_parallelism: Fact::Unknown,
        slot_sharing_group: Fact::Unknown,
        ..Self::named("its input")
    };

    /// An operator or a sink with no option set.
    pub const fn named(name: &'a str) -> Self {
        Self {
            name,
            source: Fact::Is(false),
            parallel: true,
            uid: Fact::Unset,
            uid_hash: Fact::Unset,
            chain: Fact::Unset,
            must_chain: false,
            parallelism: Fact::Unset,
            max_parallelism: Fact::Unset,
            slot_sharing_group: Fact::Unset,
        }
    }

    /// Marks the node as a source. Unless it is `parallel`, its parallelism defaults to 1.
    #[doc(hidden)]
    #[must_use]
    pub const fn of_source(self, parallel: bool) -> Self {
        Self { source: Fact::Is(true), ..self.in_parallel(parallel) }
    }

    /// Says whether the node can run in parallel. If not, its parallelism defaults to 1.
    pub(crate) const fn in_parallel(self, parallel: bool) -> Self {
        let parallelism = self.parallelism.or(if parallel { Fact::Unset } else { Fact::Is(1) });
        Self { parallel, parallelism, ..self }
    }

    pub(crate) const fn is_source(&self) -> bool {
        matches!(self.source, Fact::Is(true))
    }

    pub(crate) const fn takes_sources(&self) -> bool {
        matches!(self.chain, Fact::Is(ChainingStrategy::HEAD_WITH_SOURCES))
    }
}
