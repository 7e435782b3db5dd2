//! A described job: its topology, and the code of each chain that a plan may ask for.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::chain::HeadFactory;
use crate::error::{Culprit, ErrorKind};
use crate::plan::{JobOptions, NodeId, Policies, Topology};
use crate::snapshot::DeclaredState;
use crate::{Error, Result};

/// What running a job's body leaves behind.
#[derive(Clone)]
pub struct Program {
    /// The transformations.
    pub topology: Topology,
    /// What each of them has to do about order and time in streaming mode.
    pub policies: Arc<Policies>,
    /// The options of the job's attribute.
    pub options: JobOptions,
    /// The paths of its sources and sinks, each with what is done to it, such as `read`.
    pub paths: Vec<(&'static str, PathBuf)>,
    /// By node. Each factory also holds the recipes of later nodes, so dropping them in this order never recurses.
    pub(crate) heads: Vec<Option<HeadFactory>>,
    /// By node, in the order of the states in its transformation.
    pub(crate) states: Vec<Vec<DeclaredState>>,
    pub(crate) sink_checks: Vec<(NodeId, SinkCheck)>,
}

/// Calls [`Sink::check`](crate::connector::Sink::check).
pub(crate) type SinkCheck = Arc<Mutex<dyn Fn() -> Result<()> + Send>>;

impl Program {
    /// The states of `node`, in the order in which a plan has them.
    pub fn states(&self, node: NodeId) -> &[DeclaredState] {
        &self.states[node.index()]
    }

    /// Fails for the first sink that can tell that it would not open.
    pub fn check_sinks(&self) -> Result<(), Error> {
        self.sink_checks.iter().try_for_each(|(node, check)| {
            check.lock()().map_err(|cause| {
                let sink = &self.topology[*node];
                let (name, uid) = (sink.name.clone(), sink.options.uid.clone());
                Error::new(ErrorKind::Failed, cause).blame(Culprit { name, uid, subtask: None })
            })
        })
    }

    /// How to build the chain that starts at `node`.
    ///
    /// A stream is compiled when it reaches a sink or an exchange, so there is nothing to build for
    /// one that was dropped before that.
    pub fn head(&self, node: NodeId) -> Result<&HeadFactory, Error> {
        self.heads[node.index()].as_ref().ok_or_else(|| {
            let transformation = &self.topology[node];
            let place = transformation.location.map(|at| format!("\n --> {at}")).unwrap_or_default();
            Error::setup(format!(
                "the stream out of `{}` is dropped before it reaches a sink\n\
                 help: end it with `.sink(..)`, or with `.discard()` to run it for its effects{place}",
                transformation.name
            ))
        })
    }
}

/// What a job's body returns.
#[diagnostic::on_unimplemented(
    message = "a job cannot return `{Self}`",
    label = "a job returns nothing, or `Result<(), E>`",
    note = "end the last stream with a `;`"
)]
pub trait JobOutcome {
    /// The error, if there is one.
    fn into_result(self) -> Result<()>;
}

impl JobOutcome for () {
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl<E: Into<crate::BoxError>> JobOutcome for Result<(), E> {
    fn into_result(self) -> Result<()> {
        self.map_err(Into::into)
    }
}
