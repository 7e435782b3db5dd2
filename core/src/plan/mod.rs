//! Planning, in Flink's stages and with Flink's results.
//!
//! ```text
//! Topology -> StreamGraph -> OperatorIds -> JobGraph -> ExecutionGraph
//! ```
//!
//! Each stage is plain data that is computed from the one before. None knows of record types,
//! threads or files.

mod blocking;
mod chains;
mod execution_graph;
mod ids;
mod job_graph;
mod policy;
mod semantics;
mod settings;
mod stream_graph;
mod subtask;
mod topology;
mod validate;

pub use execution_graph::{Channel, ExecutionGraph, ExecutionVertex};
pub use ids::{OperatorId, OperatorIds};
pub use job_graph::{
    DistributionPattern, FormatVersion, IntermediateDataSet, JobEdge, JobGraph, JobType, JobVertex,
    OperatorConfig, OperatorOutput, ResultType, ScheduleMode, SlotSharingGroup,
};
pub use policy::{Demands, Parts, Policies, Policy, Sharing};
pub use semantics::{Role, Semantics, Sensitivity, SplitOrder};
pub use settings::{JobOptions, Mode, Settings};
pub(crate) use stream_graph::DEFAULT_SLOT_SHARING_GROUP;
pub use stream_graph::{Cut, StreamEdge, StreamGraph, StreamNode};
pub use subtask::Subtask;
pub use topology::{
    EdgeId, Exchange, Indirection, Input, Location, NodeId, NodeKind, Options, Resources, Topology,
    Transformation,
};

use crate::Error;
pub use crate::rules::{Partitioner, Rule};
use validate::Rules;

/// The stages of one job's plan.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The job as it was described.
    #[doc(hidden)]
    pub topology: Topology,
    /// Its nodes and edges with every setting decided.
    #[doc(hidden)]
    pub stream_graph: StreamGraph,
    /// What its nodes have to do about order and time.
    #[doc(hidden)]
    pub policies: Policies,
    /// Its chains.
    pub job_graph: JobGraph,
}

impl Plan {
    /// Plans `topology`, and holds it to its hints.
    ///
    /// Beyond what Flink refuses, this refuses a broken `must_chain`, HEAD_WITH_SOURCES with no
    /// source, a repeated `uid_hash`, and a parallelism above its maximum.
    #[doc(hidden)]
    pub fn new(topology: Topology, settings: Settings) -> Result<Self, Error> {
        Self::under(Rules::All, topology, settings)
    }

    /// Plans `topology`, accepting exactly what Flink accepts.
    #[doc(hidden)]
    pub fn as_flink(topology: Topology, settings: Settings) -> Result<Self, Error> {
        Self::under(Rules::Flinks, topology, settings)
    }

    fn under(rules: Rules, topology: Topology, settings: Settings) -> Result<Self, Error> {
        let stream_graph = StreamGraph::new(&topology, settings);
        validate::check(&topology, &stream_graph, rules)?;
        let ids = match settings.mode {
            Mode::Streaming => OperatorIds::new(&stream_graph),
            // Flink's own vary between batch runs, and a savepoint has to fit the streaming job.
            Mode::Batch => OperatorIds::new(&StreamGraph::new(
                &topology,
                Settings { mode: Mode::Streaming, ..settings },
            )),
        };
        let job_graph = JobGraph::new(&topology, &stream_graph, &ids);
        Ok(Self {
            policies: Policies::new(&topology, settings.mode),
            topology,
            stream_graph,
            job_graph,
        })
    }
}
