//! Plans a job, packs it into a jar, and starts that on a Flink cluster.

mod bridge;
mod cluster;
mod endpoint;
mod jar;
mod layout;
mod stop;
mod submission;
mod trace;
mod version;

use std::env;
use std::path::{self, Path, PathBuf};

use chainfuse_core::chain::HeadFactory;
use chainfuse_core::plan::{JobGraph, Mode, NodeKind, Plan, Resources};
use chainfuse_core::{Program, Result, location};
use chainfuse_runtime::checkpoint::Checkpoint;
use chainfuse_runtime::remote;

use crate::launch::Launch;
pub use cluster::{Cluster, Progress};
pub use endpoint::Credentials;
use jar::Contents;
use layout::Layout;
pub use stop::Stopped;
pub use submission::Submission;

const INTERVAL: &str = "execution.checkpointing.interval";
const CHECKPOINT_DIR: &str = "execution.checkpointing.dir";

impl Submission {
    /// Writes a jar that `flink run` takes.
    pub fn write_jar(&self, path: &Path) -> Result<()> {
        self.pack(&self.plan(None)?, path)
    }

    /// Where the job goes when it is stopped: its folder for savepoints, or else that for checkpoints.
    pub fn savepoint_folder(&self) -> Option<&str> {
        let options = ["execution.checkpointing.savepoint-dir", CHECKPOINT_DIR];
        options.iter().find_map(|option| self.options.get(*option)).map(String::as_str)
    }

    /// Starts the job, and returns its id.
    pub fn start(&self, cluster: &Cluster) -> Result<String> {
        let slots = cluster.inspect()?;
        let plan = self.plan(slots)?;
        if self.state_location().is_some() {
            cluster.refuse_twin(&self.identity())?;
        }
        // With declared resources Flink sizes slots on demand, so their count says nothing.
        let groups = &plan.job_graph.slot_sharing_groups;
        if slots.is_some() && groups.iter().all(|group| group.resources == Resources::default()) {
            cluster.require_free(plan.job_graph.slots())?;
        }
        let jar = tempfile::Builder::new().prefix("chainfuse-").suffix(".jar").tempfile()?;
        self.pack(&plan, jar.path())?;
        cluster.run(jar.path())
    }

    fn state_location(&self) -> Option<&String> {
        self.options.get(CHECKPOINT_DIR).or(self.from.as_ref())
    }

    /// What two submissions have in common if each would repeat the other's output: the job's name and files, and after
    /// a hyphen where its state is. Both are hashes, since a URI may hold a secret.
    fn identity(&self) -> String {
        let program = self.job.program();
        let paths = program.paths.iter().map(|(_, path)| normalized(path));
        let job: Vec<_> = [program.topology.name.clone()].into_iter().chain(paths).collect();
        let state = self.state_location().map(|uri| normalized(&location::resolve(uri)));
        let [job, state] =
            [job.join("\n"), state.unwrap_or_default()].map(|it| crc32fast::hash(it.as_bytes()));
        format!("{job:08x}-{state:08x}")
    }

    fn plan(&self, slots: Option<usize>) -> Result<Plan> {
        // What cannot be opened here is left to the cluster, which sees more and reads older formats.
        let local = self.from.as_deref().and_then(|uri| uri.strip_prefix("file://"));
        let savepoint = local.and_then(|path| Some((path, Checkpoint::open(path).ok()?)));
        let savepoint = savepoint.as_ref().map(|(path, savepoint)| (*path, savepoint));
        // Flink may keep the checkpoints to restart from in a storage of its own.
        let config = self.config.clone();
        let config = &if self.options.contains_key(INTERVAL) { config.restarts(0) } else { config };
        let program = self.job.program();
        let plan = remote::plan(program, config, savepoint, slots)?;
        check_sendable(program, &plan.job_graph)?;
        let storing = [INTERVAL, "execution.checkpointing.savepoint-dir"];
        let is_storing = storing.iter().any(|option| self.options.contains_key(*option));
        if plan.job_graph.mode() == Mode::Batch {
            check_batch(&plan.job_graph, is_storing)?;
        } else if is_storing {
            remote::check_recoverable(program, &plan.job_graph, config)?;
        }
        Ok(plan)
    }

    fn pack(&self, plan: &Plan, path: &Path) -> Result<()> {
        let executable = self.executable.clone().map_or_else(env::current_exe, Ok)?;
        let contents = Contents::gather(&executable, &plan.job_graph.user_files)?;
        let settings = plan.stream_graph.settings();
        let (state_memory, state_dir) = remote::spill_settings(&self.config);
        let launch = Launch {
            arguments: self.arguments.clone(),
            directory: env::current_dir()?,
            parallelism: settings.parallelism,
            max_parallelism: settings.max_parallelism,
            chaining: settings.chaining,
            chain_different_max_parallelism: settings.chain_different_max_parallelism,
            drop_unclaimed_state: self.drop_unclaimed_state,
            state_memory,
            state_dir: state_dir.map(Path::to_owned),
            checkpoint_dir: self
                .options
                .get(CHECKPOINT_DIR)
                .and_then(|uri| uri.strip_prefix("file://"))
                .map(Into::into),
            user_files: contents.user_files.clone(),
            plan: plan.job_graph.clone(),
        };
        let layout = Layout::new(self, plan, &contents);
        let bridge = bridge::build()?;
        let written = contents.write(path, &bridge, &layout, &launch);
        written.map_err(|error| format!("cannot write {}: {error}", path.display()).into())
    }
}

/// Refuses what Flink cannot do in batch mode, where it stores no state and ends each vertex before its readers start.
fn check_batch(graph: &JobGraph, is_storing: bool) -> Result<()> {
    if is_storing {
        return Err("on a cluster, batch mode takes neither checkpoints nor a savepoint\n\
                    help: do the backfill with `run`, and pass its savepoint to `submit --from`"
            .into());
    }
    let mut early = graph.operators().filter(|(vertex, _)| !vertex.data_sets.is_empty());
    match early.find(|(_, it)| it.kind == NodeKind::Sink && !it.states.is_empty()) {
        Some((vertex, sink)) => Err(format!(
            "on a cluster in batch mode, the sink `{}` would end with the stage `{}`, before the job can publish\n\
             help: give it a chain of its own with `.chain(HEAD)`",
            sink.name, vertex.name
        ).into()),
        None => Ok(()),
    }
}

/// Refuses records whose type alone shows that they would change on their way between processes.
fn check_sendable(program: &Program, graph: &JobGraph) -> Result<()> {
    for edge in graph.vertices.iter().flat_map(|vertex| &vertex.inputs) {
        let HeadFactory::Operator(reader) = program.head(edge.edge.to)? else { continue };
        (reader.holdings(edge.input).0.packing.check)().map_err(|error| {
            let name = &program.topology[edge.edge.to].name;
            format!("the records for `{name}` cannot be sent to another process: {error}")
        })?;
    }
    Ok(())
}

/// One spelling of a path or URI for all that differ in slashes, dots or links, or in being relative. It need not exist yet.
fn normalized(path: &Path) -> String {
    let absolute = location::check(path).ok().and_then(|()| path::absolute(path).ok());
    let resolved =
        absolute.iter().flat_map(|it| it.ancestors().map(move |start| (it, start))).find_map(
            |(whole, start)| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?)),
        );
    resolved.as_deref().unwrap_or(path).components().collect::<PathBuf>().display().to_string()
}
