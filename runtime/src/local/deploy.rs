//! From a `JobGraph` to running threads. What runs is exactly what its execution graph says.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;

use chainfuse_core::exchange::{self, OutputEdge};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{Channel, EdgeId, ExecutionGraph, JobGraph, JobVertex, Partitioner};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::spill::Spill;
use chainfuse_core::task::JobContext;
use chainfuse_core::{Error, Program, Timestamp};
use parking::Parker;

use super::attempt::{Attempt, Thread};
use super::inbox::Inbox;
use super::sender::ChannelSender;
use super::worker::{self, WorkerHandle};
use crate::Config;
use crate::admission::{check_runnable, check_size};
use crate::checkpoint::{Lineage, Writer};
use crate::recovery::Start;
use crate::task::control::Control;
use crate::task::driver::Task;
use crate::task::host::TaskHost;
use crate::task::pace::Pacer;
use crate::task::replay::Replay;
use crate::task::spec::{TaskSpec, shared_batch_size, stack_size};
use crate::task::splits::Lister;
use crate::task::view::{OperatorInfo, TaskView};

/// The batches that one channel may have in flight.
const BATCHES: usize = 4;

/// Threads that feed each other stall together, so there a writer has this many for all its channels.
const BATCHES_BETWEEN_SLOTS: usize = 32;

/// A task with its channels, on its way to its thread.
pub(super) struct Deployment {
    pub task: TaskSpec,
    /// The index of its vertex.
    pub vertex: usize,
    inbox: Inbox,
    /// In batch mode, its inputs.
    pub replay: Option<Replay>,
    pub outputs: BTreeMap<EdgeId, OutputSpec>,
    config: Config,
}

/// An [`OutputEdge`] that can be sent to another thread.
pub(super) struct OutputSpec {
    pub partitioner: Partitioner,
    pub key_groups: KeyGroups,
    pub combine_after: Timestamp,
    pub is_sorted: bool,
    pub channels: Vec<OpenChannel>,
}

/// Makes the writing end of a channel, on its writer's thread.
type OpenChannel =
    Box<dyn FnOnce(&WorkerHandle, &Rc<TaskHost>) -> Box<dyn exchange::Channel> + Send>;

impl Deployment {
    fn build(self, control: &Arc<Control>, handle: &WorkerHandle) -> (Task, Inbox) {
        let Self { task, inbox, replay, outputs, config, .. } = self;
        let channels = inbox.channel_count() + usize::from(replay.is_some());
        let mut task = task.build(control, Pacer::new(&config), &[channels], |host| {
            let edge =
                |OutputSpec { partitioner, key_groups, combine_after, is_sorted, channels }| {
                    let batch_size = shared_batch_size(config.batch_size, channels.len());
                    let channels =
                        channels.into_iter().map(|open: OpenChannel| open(handle, host)).collect();
                    let combine_after = Some(combine_after);
                    OutputEdge {
                        partitioner,
                        key_groups,
                        batch_size,
                        combine_after,
                        is_sorted,
                        channels,
                    }
                };
            outputs.into_iter().map(|(id, output)| (id, edge(output))).collect()
        });
        if let Some(replay) = replay {
            task.read(replay);
        }
        (task, inbox)
    }
}

/// Refuses a job that cannot run here, and returns its subtasks and channels, and what its tasks share.
pub(super) fn admit(
    program: &Program,
    graph: &JobGraph,
    config: &Config,
    lineage: Lineage,
    spill: &Spill,
) -> Result<(ExecutionGraph, JobContext), Error> {
    let execution = graph.expand()?;
    check_size(graph, &execution)?;
    check_runnable(program, graph)?;
    let job = JobContext {
        user_files: Arc::new(graph.user_files.clone()),
        lineage: lineage.id,
        earlier_start: lineage.earlier_start,
        is_checkpointed: config.is_checkpointed(),
        spill: Some(spill.clone()),
        fence: config.storage.clone().map(|storage| Arc::new(Writer::new(storage)) as _),
        ..JobContext::default()
    };
    Ok((execution, job))
}

/// Starts all the tasks of `start.graph`.
pub fn start(
    program: &Program,
    start: Start,
    config: &Config,
    lineage: Lineage,
    spill: &Spill,
) -> Result<Attempt, Error> {
    let (execution, job) = admit(program, &start.graph, config, lineage, spill)?;
    let (vertices, thread_of) = (0..start.graph.vertices.len(), assign_threads(&start, &execution));
    let mut tasks = Tasks::new((program, &start, config, &job), vertices, thread_of)?;
    add_channels(&start, &execution, &mut tasks.specs);
    Ok(tasks.launch(start.graph))
}

/// The subtasks of some vertices, before they are connected and started.
pub(super) struct Tasks {
    /// By the number of each task.
    pub specs: Vec<Deployment>,
    thread_of: Vec<usize>,
    parkers: Vec<Parker>,
}

impl Tasks {
    /// Those of the `vertices` with these indexes. `thread_of` has the number of the thread of each.
    pub fn new(
        (program, start, config, job): (&Program, &Start, &Config, &JobContext),
        vertices: impl IntoIterator<Item = usize>,
        thread_of: Vec<usize>,
    ) -> Result<Self, Error> {
        let thread_count = thread_of.iter().max().map_or(0, |last| last + 1);
        let parkers: Vec<_> = std::iter::repeat_with(Parker::new).take(thread_count).collect();
        let heads = OperatorInfo::heads(&start.graph);
        let list: &mut Lister<'_> = &mut |_, source, parts| source.splits(parts);
        let mut specs = Vec::new();
        for vertex in vertices {
            let views = TaskView::all(&start.graph.vertices[vertex], specs.len(), &heads);
            let tasks =
                TaskSpec::all(program, start, &start.graph.vertices[vertex], views, job, list)?;
            specs.extend(tasks.into_iter().map(|task| Deployment {
                inbox: Inbox::new(parkers[thread_of[task.view.number]].unparker()),
                task,
                vertex,
                replay: None,
                outputs: BTreeMap::new(),
                config: config.clone(),
            }));
        }
        Ok(Self { specs, thread_of, parkers })
    }

    /// Starts their threads.
    pub fn launch(self, graph: JobGraph) -> Attempt {
        let Self { specs, thread_of, parkers } = self;
        let wakers = specs.iter().map(|spec| spec.inbox.waker()).collect();
        let control = Arc::new(Control::new(wakers, parkers.len()));
        let mut by_thread: Vec<_> =
            parkers.into_iter().map(|parker| (parker, Vec::new())).collect();
        for spec in specs {
            let vertex = &graph.vertices[spec.vertex];
            by_thread[thread_of[spec.task.view.number]].1.push((spec, vertex));
        }
        let threads = (by_thread.into_iter().enumerate())
            .map(|(number, (parker, members))| spawn(number, parker, members, &control))
            .collect();
        Attempt { graph, control, threads }
    }
}

/// The number of each subtask's thread. Across a shared edge, that is the thread of the producer with
/// the same index.
fn assign_threads(start: &Start, execution: &ExecutionGraph) -> Vec<usize> {
    let index = |task: usize| execution.subtasks[task].index;
    let partners: HashMap<_, _> = (execution.channels.iter())
        .filter(|it| start.shared_edges.contains(&it.edge.edge) && index(it.from) == index(it.to))
        .map(|channel| (channel.to, channel.from))
        .collect();
    let (mut thread_of, mut unused) = (Vec::new(), 0..);
    for task in 0..execution.subtasks.len() {
        thread_of.extend(
            partners.get(&task).map(|&partner| thread_of[partner]).or_else(|| unused.next()),
        );
    }
    thread_of
}

/// Connects the tasks. Producers come first, so the one pass also finds the tasks whose input had all ended.
fn add_channels(start: &Start, execution: &ExecutionGraph, specs: &mut [Deployment]) {
    let vertex = |task: usize| &start.graph.vertices[execution.subtasks[task].vertex];
    for &Channel { from, to, edge, .. } in &execution.channels {
        specs[to].task.had_finished &= specs[from].task.had_finished;
        let writer = specs[from].inbox.thread();
        let slack = BATCHES_BETWEEN_SLOTS / vertex(to).parallelism.max(2);
        let batches =
            if start.shared_edges.contains(&edge.edge) { slack.max(BATCHES) } else { BATCHES };
        let outgoing = specs[to].inbox.connect(writer, to, edge.input, batches);
        let output = specs[from].outputs.entry(edge.edge).or_insert_with(|| {
            let stored = start.claims.by_node.get(&edge.edge.to);
            OutputSpec {
                partitioner: edge.partitioner,
                key_groups: KeyGroups::new(vertex(to).key_groups()),
                combine_after: stored.map_or(Timestamp::MIN, StoredOperator::watermark),
                is_sorted: false,
                channels: Vec::new(),
            }
        });
        output
            .channels
            .push(Box::new(|handle, host| Box::new(ChannelSender::new(outgoing, handle, host))));
    }
}

fn spawn(
    number: usize,
    parker: Parker,
    members: Vec<(Deployment, &JobVertex)>,
    control: &Arc<Control>,
) -> Thread {
    let (specs, vertices): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    let tasks: Vec<_> = specs.iter().map(|spec| Arc::clone(&spec.task.view)).collect();
    let chain: String = vertices[0].name.chars().filter(|c| !c.is_control()).take(80).collect();
    let thread = thread::Builder::new()
        .name(format!("{chain} #{}", tasks[0].subtask.index()))
        .stack_size(stack_size(vertices));
    let own_control = Arc::clone(control);
    let spawned = thread.spawn(move || {
        let task = |spec: Deployment| {
            (Arc::clone(&spec.task.view), |handle: &_| spec.build(&own_control, handle))
        };
        worker::run(specs.into_iter().map(task).collect(), parker, &own_control);
        own_control.thread_ended(number);
    });
    let handle = spawned.map_err(|error| {
        control.fail(Error::setup(format!("cannot start a thread for `{chain}`: {error}")));
        control.thread_ended(number);
    });
    Thread { tasks, handle: handle.ok() }
}
