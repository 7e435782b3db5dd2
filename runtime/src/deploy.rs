//! From a [`JobGraph`] to running threads. What runs is exactly what its execution graph says.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{fs, thread};

use chainfuse_core::fusion::{Entry, Focus};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::operator::Subtask;
use chainfuse_core::plan::{
    Channel, ExecutionGraph, JobGraph, JobVertex, NodeId, NodeKind, OperatorConfig,
};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::{Error, Program, Timestamp};
use parking::Parker;

use crate::attempt::{Attempt, Thread};
use crate::control::Control;
use crate::exchange::Inbox;
use crate::host::{Inheritance, OperatorView, TaskView};
use crate::recovery::Start;
use crate::splits::deal_splits;
use crate::task::{OutputSpec, SourceSpec, TaskSpec};
use crate::{Config, worker};

/// Each subtask may be a thread.
const MOST_SUBTASKS: usize = 10_000;

/// The batches that one channel may have in flight.
const BATCHES: usize = 4;

/// Slots that feed each other stall together, so a writer has this many for all its channels.
const BATCHES_BETWEEN_SLOTS: usize = 32;

/// The standard library's default, for the operators' own use.
const BASE_STACK: usize = 2 << 20;

/// A chunk passes down a chain by nested calls. This is ample for one, even in a debug build.
const STACK_PER_OPERATOR: usize = 16 << 10;

pub fn start(
    program: &Program,
    start: Start,
    config: &Config,
    lineage: u32,
) -> Result<Attempt, Error> {
    let graph = &start.graph;
    let execution = graph.expand()?;
    check(program, graph, &execution)?;
    let user_files = Arc::new(graph.user_files.clone());
    let seating = seat(&start, &execution);
    let thread_count = seating.iter().max().map_or(0, |last| last + 1);
    let parkers: Vec<_> = std::iter::repeat_with(Parker::new).take(thread_count).collect();
    let heads = graph.vertices.iter().filter_map(|vertex| vertex.operators.last());
    let heads: HashMap<_, _> = heads.map(|head| (head.node, Arc::new(head.clone()))).collect();
    let mut specs = Vec::new();
    for vertex in &graph.vertices {
        let first = specs.len();
        let stored: Vec<_> = (vertex.members().filter(|each| each.kind != NodeKind::Source))
            .filter_map(|each| start.claims.by_node.get_key_value(&each.node))
            .collect();
        specs.extend(views(vertex, first, &heads).map(|view| TaskSpec {
            inheritance: Inheritance {
                stored: RefCell::new(
                    stored.iter().map(|(node, all)| (**node, all.share(view.subtask))).collect(),
                ),
                had_finished: true,
                key_groups: KeyGroups::new(vertex.key_groups()),
                lineage,
                is_checkpointed: config.is_checkpointed(),
            },
            inbox: Inbox::new(parkers[seating[view.number]].unparker()),
            view: Arc::new(view),
            head: None,
            sources: Vec::new(),
            outputs: BTreeMap::new(),
            user_files: Arc::clone(&user_files),
            config: config.clone(),
        }));
        add_chains(program, &start, vertex, &mut specs[first..])?;
    }
    add_channels(&start, &execution, &mut specs);

    let wakers = specs.iter().map(|spec| spec.inbox.waker()).collect();
    let control = Arc::new(Control::new(wakers, thread_count));
    let tasks = specs.iter().map(|spec| Arc::clone(&spec.view)).collect();
    let mut crews: Vec<_> = parkers.into_iter().map(|parker| (parker, Vec::new())).collect();
    for (spec, subtask) in specs.into_iter().zip(&execution.subtasks) {
        crews[seating[spec.view.number]].1.push((spec, &graph.vertices[subtask.vertex]));
    }
    let threads = (crews.into_iter().enumerate())
        .map(|(number, (parker, crew))| spawn(number, parker, crew, &control))
        .collect();
    Ok(Attempt { graph: start.graph, control, tasks, threads })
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

fn check(program: &Program, graph: &JobGraph, execution: &ExecutionGraph) -> Result<(), Error> {
    if execution.subtasks.len() > MOST_SUBTASKS {
        return Err(Error::setup(format!(
            "the job `{}` has {} subtasks, and one process runs at most {MOST_SUBTASKS}\n\
             help: lower its parallelism",
            graph.name,
            execution.subtasks.len()
        )));
    }
    // Newest first, because a dropped stream takes the operators before it along.
    let mut nodes: Vec<_> = graph.operators().map(|(_, operator)| operator.node).collect();
    nodes.sort_unstable();
    nodes.into_iter().rev().try_for_each(|node| program.entry(node).map(drop))?;
    graph.user_files.iter().try_for_each(|(name, path)| {
        fs::metadata(path).map(drop).map_err(|error| {
            Error::setup(format!(
                "cannot find the user file {name:?} at {}: {error}",
                path.display()
            ))
        })
    })
}

fn views(
    vertex: &JobVertex,
    first: usize,
    heads: &HashMap<NodeId, Arc<OperatorConfig>>,
) -> impl Iterator<Item = TaskView> {
    let readers = vertex.data_sets.iter().map(|set| set.consumer.edge.to);
    let readers: HashMap<_, _> = readers.map(|node| (node, Arc::clone(&heads[&node]))).collect();
    let members: Vec<_> = vertex.members().cloned().map(Arc::new).collect();
    (0..vertex.parallelism).map(move |index| {
        let view = |config: &Arc<OperatorConfig>| {
            (config.node, OperatorView { config: Arc::clone(config), meter: Arc::default() })
        };
        TaskView {
            number: first + index,
            subtask: Subtask::new(index, vertex.parallelism),
            focus: Arc::new(Focus::new(members[vertex.chained_sources.len()].node)),
            operators: members.iter().map(view).collect(),
            readers: readers.clone(),
            running: AtomicBool::new(false),
        }
    })
}

/// Gives each subtask of `vertex` the code of its chain, and the splits of its sources.
fn add_chains(
    program: &Program,
    start: &Start,
    vertex: &JobVertex,
    specs: &mut [TaskSpec],
) -> Result<(), Error> {
    // A sole chained source is linked to the head like any operator, and so builds it.
    let head_is_linked = vertex.chained_sources.len() == 1 && vertex.inputs.is_empty();
    let head = vertex.operators.last().filter(|_| !head_is_linked);
    for operator in vertex.chained_sources.iter().chain(head) {
        match program.entry(operator.node)? {
            Entry::Operator(entry) => {
                for spec in &mut *specs {
                    spec.head = Some(entry.clone());
                }
            }
            Entry::Source(entry) => {
                let handoff =
                    operator.chained_outputs.first().filter(|_| operator.chain_index == 0);
                let shares = deal_splits(&**entry, operator, start, specs.len())?;
                for (spec, splits) in specs.iter_mut().zip(shares) {
                    spec.inheritance.had_finished &= splits.is_none();
                    spec.sources.push(SourceSpec {
                        entry: Arc::clone(entry),
                        splits,
                        handoff: handoff.cloned(),
                    });
                }
            }
        }
    }
    Ok(())
}

/// Producers come first, so one pass also finds the tasks whose input had all ended.
fn add_channels(start: &Start, execution: &ExecutionGraph, specs: &mut [TaskSpec]) {
    let vertex = |task: usize| &start.graph.vertices[execution.subtasks[task].vertex];
    for &Channel { from, to, edge, .. } in &execution.channels {
        specs[to].inheritance.had_finished &= specs[from].inheritance.had_finished;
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
    let tasks: Vec<_> = specs.iter().map(|spec| Arc::clone(&spec.view)).collect();
    let chain: String = vertices[0].name.chars().filter(|c| !c.is_control()).take(80).collect();
    let depth = |vertex: &&JobVertex| {
        1 + vertex.operators.iter().map(|operator| operator.chain_index).max().unwrap_or(1)
    };
    let thread = thread::Builder::new()
        .name(format!("{chain} #{}", tasks[0].subtask.index()))
        .stack_size(BASE_STACK + vertices.iter().map(depth).sum::<usize>() * STACK_PER_OPERATOR);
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
