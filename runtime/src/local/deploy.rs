//! From a `JobGraph` to running threads. What runs is exactly what its execution graph says.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread;

use chainfuse_core::exchange::OutputEdge;
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{Channel, EdgeId, ExecutionGraph, JobVertex, Partitioner};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::spill::Spill;
use chainfuse_core::task::JobContext;
use chainfuse_core::{Error, Program, Timestamp};
use parking::Parker;

use super::attempt::{Attempt, Thread};
use super::inbox::{Inbox, Outgoing};
use super::sender::ChannelSender;
use super::worker::{self, WorkerHandle};
use crate::Config;
use crate::admission::{check_runnable, check_size};
use crate::checkpoint::{Lineage, Writer};
use crate::recovery::Start;
use crate::task::control::Control;
use crate::task::driver::Task;
use crate::task::pace::Pacer;
use crate::task::spec::{TaskSpec, shared_batch_size, stack_size};
use crate::task::splits::Lister;
use crate::task::view::{OperatorInfo, TaskView};

/// The batches that one channel may have in flight.
const BATCHES: usize = 4;

/// Threads that feed each other stall together, so there a writer has this many for all its channels.
const BATCHES_BETWEEN_SLOTS: usize = 32;

/// A task with its channels, on its way to its thread.
struct Deployment {
    task: TaskSpec,
    inbox: Inbox,
    outputs: BTreeMap<EdgeId, OutputSpec>,
    config: Config,
}

/// An [`OutputEdge`] that can be sent to another thread.
struct OutputSpec {
    partitioner: Partitioner,
    key_groups: KeyGroups,
    combine_after: Timestamp,
    channels: Vec<Outgoing>,
}

impl Deployment {
    fn build(self, control: &Arc<Control>, handle: &WorkerHandle) -> (Task, Inbox) {
        let Self { task, inbox, outputs, config } = self;
        let task = task.build(control, Pacer::new(&config), &[inbox.channel_count()], |host| {
            let edge = |OutputSpec { partitioner, key_groups, combine_after, channels }| {
                let batch_size = shared_batch_size(config.batch_size, channels.len());
                let open = |end| Box::new(ChannelSender::new(end, handle, host)) as _;
                let channels = channels.into_iter().map(open).collect();
                let combine_after = Some(combine_after);
                OutputEdge { partitioner, key_groups, batch_size, combine_after, channels }
            };
            outputs.into_iter().map(|(id, output)| (id, edge(output))).collect()
        });
        (task, inbox)
    }
}

/// Starts the tasks of `start.graph`.
pub fn start(
    program: &Program,
    start: Start,
    config: &Config,
    lineage: Lineage,
    spill: &Spill,
) -> Result<Attempt, Error> {
    let graph = &start.graph;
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
    let thread_of = assign_threads(&start, &execution);
    let thread_count = thread_of.iter().max().map_or(0, |last| last + 1);
    let parkers: Vec<_> = std::iter::repeat_with(Parker::new).take(thread_count).collect();
    let heads = graph
        .vertices
        .iter()
        .filter_map(|it| Some(OperatorInfo::planned(it, it.operators.last()?)));
    let heads = heads.map(|head| (head.node, head)).collect();
    let list: &mut Lister<'_> = &mut |_, source, parts| source.splits(parts);
    let mut specs = Vec::new();
    for vertex in &graph.vertices {
        let views = TaskView::all(vertex, specs.len(), &heads);
        let tasks = TaskSpec::all(program, &start, vertex, views, &job, list)?;
        specs.extend(tasks.into_iter().map(|task| Deployment {
            inbox: Inbox::new(parkers[thread_of[task.view.number]].unparker()),
            task,
            outputs: BTreeMap::new(),
            config: config.clone(),
        }));
    }
    add_channels(&start, &execution, &mut specs);

    let wakers = specs.iter().map(|spec| spec.inbox.waker()).collect();
    let control = Arc::new(Control::new(wakers, thread_count));
    let mut by_thread: Vec<_> = parkers.into_iter().map(|parker| (parker, Vec::new())).collect();
    for (spec, subtask) in specs.into_iter().zip(&execution.subtasks) {
        by_thread[thread_of[spec.task.view.number]].1.push((spec, &graph.vertices[subtask.vertex]));
    }
    let threads = (by_thread.into_iter().enumerate())
        .map(|(number, (parker, members))| spawn(number, parker, members, &control))
        .collect();
    Ok(Attempt { graph: start.graph, control, threads })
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
                channels: Vec::new(),
            }
        });
        output.channels.push(outgoing);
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
