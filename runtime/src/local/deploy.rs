//! From a `JobGraph` to running threads. What runs is exactly what its execution graph says.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::thread;

use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{Channel, ExecutionGraph, JobVertex};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::{Error, Program, Timestamp};
use parking::Parker;

use super::attempt::{Attempt, Thread};
use super::exchange::Inbox;
use super::task::{OutputSpec, TaskSpec};
use super::worker;
use crate::Config;
use crate::admission::{check_runnable, check_size};
use crate::checkpoint::Lineage;
use crate::recovery::Start;
use crate::subtask::chain::{ChainSpec, stack_size};
use crate::subtask::control::Control;
use crate::subtask::host::JobContext;
use crate::subtask::splits::Lister;
use crate::subtask::view::TaskView;

/// The batches that one channel may have in flight.
const BATCHES: usize = 4;

/// Slots that feed each other stall together, so a writer has this many for all its channels.
const BATCHES_BETWEEN_SLOTS: usize = 32;

pub fn start(
    program: &Program,
    start: Start,
    config: &Config,
    lineage: Lineage,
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
        is_remote: false,
    };
    let seating = seat(&start, &execution);
    let thread_count = seating.iter().max().map_or(0, |last| last + 1);
    let parkers: Vec<_> = std::iter::repeat_with(Parker::new).take(thread_count).collect();
    let heads = graph.vertices.iter().filter_map(|vertex| vertex.operators.last());
    let heads = heads.map(|head| (head.node, Arc::new(head.clone()))).collect();
    let list: &mut Lister<'_> = &mut |_, source, subtasks| source.splits(subtasks);
    let mut specs = Vec::new();
    for vertex in &graph.vertices {
        let views = TaskView::all(vertex, specs.len(), &heads);
        let chains = ChainSpec::all(program, &start, vertex, views, &job, list)?;
        specs.extend(chains.into_iter().map(|chain| TaskSpec {
            inbox: Inbox::new(parkers[seating[chain.view.number]].unparker()),
            chain,
            outputs: BTreeMap::new(),
            config: config.clone(),
        }));
    }
    add_channels(&start, &execution, &mut specs);

    let wakers = specs.iter().map(|spec| spec.inbox.waker()).collect();
    let control = Arc::new(Control::new(wakers, thread_count));
    let mut crews: Vec<_> = parkers.into_iter().map(|parker| (parker, Vec::new())).collect();
    for (spec, subtask) in specs.into_iter().zip(&execution.subtasks) {
        crews[seating[spec.chain.view.number]].1.push((spec, &graph.vertices[subtask.vertex]));
    }
    let threads = (crews.into_iter().enumerate())
        .map(|(number, (parker, crew))| spawn(number, parker, crew, &control))
        .collect();
    Ok(Attempt { graph: start.graph, control, threads })
}

/// The number of each subtask's thread.
fn seat(start: &Start, execution: &ExecutionGraph) -> Vec<usize> {
    let index = |task: usize| execution.subtasks[task].index;
    let hosts: HashMap<_, _> = (execution.channels.iter())
        .filter(|it| start.shared_edges.contains(&it.edge.edge) && index(it.from) == index(it.to))
        .map(|channel| (channel.to, channel.from))
        .collect();
    let (mut seating, mut unused) = (Vec::new(), 0..);
    for task in 0..execution.subtasks.len() {
        seating.extend(hosts.get(&task).map(|&host| seating[host]).or_else(|| unused.next()));
    }
    seating
}

/// Producers come first, so one pass also finds the tasks whose input had all ended.
fn add_channels(start: &Start, execution: &ExecutionGraph, specs: &mut [TaskSpec]) {
    let vertex = |task: usize| &start.graph.vertices[execution.subtasks[task].vertex];
    for &Channel { from, to, edge, .. } in &execution.channels {
        specs[to].chain.inheritance.note_input(specs[from].chain.inheritance.had_finished.get());
        let writer = specs[from].inbox.thread();
        let slack = BATCHES_BETWEEN_SLOTS / vertex(to).parallelism.max(2);
        let batches =
            if start.shared_edges.contains(&edge.edge) { slack.max(BATCHES) } else { BATCHES };
        let outgoing = specs[to].inbox.connect(writer, to, edge.input, batches);
        let output = specs[from].outputs.entry(edge.edge).or_insert_with(|| {
            let stored = start.claims.by_node.get(&edge.edge.to);
            let is_parallel = vertex(from).parallelism.max(vertex(to).parallelism) > 1;
            OutputSpec {
                partitioner: edge.partitioner,
                key_groups: KeyGroups::new(vertex(to).key_groups()),
                combine_after: is_parallel
                    .then(|| stored.map_or(Timestamp::MIN, StoredOperator::watermark)),
                channels: Vec::new(),
            }
        });
        output.channels.push(outgoing);
    }
}

fn spawn(
    number: usize,
    parker: Parker,
    crew: Vec<(TaskSpec, &JobVertex)>,
    control: &Arc<Control>,
) -> Thread {
    let (specs, vertices): (Vec<_>, Vec<_>) = crew.into_iter().unzip();
    let tasks: Vec<_> = specs.iter().map(|spec| Arc::clone(&spec.chain.view)).collect();
    let chain: String = vertices[0].name.chars().filter(|c| !c.is_control()).take(80).collect();
    let thread = thread::Builder::new()
        .name(format!("{chain} #{}", tasks[0].subtask.index()))
        .stack_size(stack_size(vertices));
    let own_control = Arc::clone(control);
    let spawned = thread.spawn(move || {
        worker::run(specs, parker, &own_control);
        own_control.thread_ended(number);
    });
    let handle = spawned.map_err(|error| {
        control.fail(Error::setup(format!("cannot start a thread for `{chain}`: {error}")));
        control.thread_ended(number);
    });
    Thread { tasks, handle: handle.ok() }
}
