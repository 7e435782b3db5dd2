//! From a job to a jar, and from there to a cluster.

mod bridge;
mod cluster;
mod jar;
mod layout;
mod trace;

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use chainfuse_core::chain::HeadFactory;
use chainfuse_core::plan::{JobGraph, Plan, Resources};
use chainfuse_core::{Program, Result};
use chainfuse_runtime::checkpoint::Checkpoint;
use chainfuse_runtime::{Config, Job, remote};

use crate::launch::Launch;
pub use cluster::{Cluster, Progress};
use jar::Contents;
use layout::Layout;

/// All that `submit` has been told.
#[derive(Debug)]
pub struct Submission {
    /// The job.
    pub job: Job,
    /// How to plan it.
    pub config: Config,
    /// The command line from which each child describes it again.
    pub arguments: Vec<String>,
    /// What to run in place of this executable.
    pub executable: Option<PathBuf>,
    /// The variables that each child gets, beside those of its TaskManager.
    pub environment: BTreeMap<String, String>,
    /// Flink's options.
    pub options: BTreeMap<String, String>,
    /// Where the cluster finds a savepoint, of its own or of a local run, as a URI.
    pub from: Option<String>,
    /// Whether stored state that no operator claims is dropped.
    pub drop_unclaimed_state: bool,
}

impl Submission {
    /// Writes a jar that `flink run` takes.
    pub fn write_jar(&self, path: &Path) -> Result<()> {
        self.pack(&self.plan(None)?, path)
    }

    /// Starts the job, and returns its id.
    pub fn start(&self, cluster: &Cluster) -> Result<String> {
        let slots = cluster.inspect()?;
        let plan = self.plan(slots)?;
        // Slots for declared resources are cut to measure.
        let groups = &plan.job_graph.slot_sharing_groups;
        if slots.is_some() && groups.iter().all(|group| group.resources == Resources::default()) {
            cluster.require_free(plan.job_graph.slots())?;
        }
        let jar = tempfile::Builder::new().prefix("chainfuse-").suffix(".jar").tempfile()?;
        self.pack(&plan, jar.path())?;
        cluster.run(jar.path())
    }

    fn plan(&self, slots: Option<usize>) -> Result<Plan> {
        // One that cannot be opened here is Flink's, or is where only the cluster sees it.
        let local = self.from.as_deref().and_then(|uri| uri.strip_prefix("file://"));
        let savepoint = local.and_then(|path| Some((path, Checkpoint::open(path).ok()?)));
        let savepoint = savepoint.as_ref().map(|(path, savepoint)| (*path, savepoint));
        let (program, config) = (self.job.program(), &self.config);
        let plan = remote::plan(program, config, savepoint, slots)?;
        check_sendable(program, &plan.job_graph)?;
        let storing = ["execution.checkpointing.interval", "execution.checkpointing.savepoint-dir"];
        if storing.iter().any(|option| self.options.contains_key(*option)) {
            remote::check_recoverable(program, &plan.job_graph, config)?;
        }
        Ok(plan)
    }

    fn pack(&self, plan: &Plan, path: &Path) -> Result<()> {
        let executable = self.executable.clone().map_or_else(env::current_exe, Ok)?;
        let contents = Contents::gather(&executable, &plan.job_graph.user_files)?;
        let settings = plan.stream_graph.settings();
        let launch = Launch {
            arguments: self.arguments.clone(),
            directory: env::current_dir()?,
            parallelism: settings.parallelism,
            max_parallelism: settings.max_parallelism,
            chaining: settings.chaining,
            drop_unclaimed_state: self.drop_unclaimed_state,
            user_files: contents.user_files.clone(),
            plan: plan.job_graph.clone(),
        };
        let layout = Layout::new(self, plan, &contents);
        let bridge = bridge::build()?;
        let written = contents.write(path, &bridge, &layout, &launch);
        written.map_err(|error| format!("cannot write {}: {error}", path.display()).into())
    }
}

/// Refuses records whose type alone shows that they would change on their way between processes.
fn check_sendable(program: &Program, graph: &JobGraph) -> Result<()> {
    for edge in graph.vertices.iter().flat_map(|vertex| &vertex.inputs) {
        let HeadFactory::Operator(reader) = program.head(edge.edge.to)? else { continue };
        (reader.packing(edge.input).check)().map_err(|error| {
            let name = &program.topology[edge.edge.to].name;
            format!("the records for `{name}` cannot be sent to another process: {error}")
        })?;
    }
    Ok(())
}
