//! From a [`JobGraph`] to running threads. What runs is exactly what its execution graph says.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::{fs, thread};

use chainfuse_core::fusion::{Entry, Focus};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::operator::Subtask;
use chainfuse_core::plan::{ExecutionGraph, JobGraph, JobVertex, NodeKind, OperatorConfig};
use chainfuse_core::{Error, Program};

use crate::Config;
use crate::attempt::Attempt;
use crate::control::Control;
use crate::exchange::Inbox;
use crate::host::{Inheritance, OperatorView, TaskView};
use crate::recovery::Start;
use crate::splits::deal_splits;
use crate::task::{OutputSpec, SourceSpec, TaskSpec};

/// Each subtask is a thread.
const MOST_SUBTASKS: usize = 10_000;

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
    let mut specs = Vec::new();
    for vertex in &graph.vertices {
        let first = specs.len();
        let stored: Vec<_> = (vertex.members().filter(|each| each.kind != NodeKind::Source))
            .filter_map(|each| start.claims.by_node.get_key_value(&each.node))
            .collect();
        specs.extend(views(vertex, first).map(|view| TaskSpec {
            inheritance: Inheritance {
                stored: RefCell::new(
                    stored.iter().map(|(node, all)| (**node, all.share(view.subtask))).collect(),
                ),
                had_finished: true,
                key_groups: KeyGroups::new(vertex.key_groups()),
                lineage,
                is_checkpointed: config.is_checkpointed(),
            },
            view: Arc::new(view),
            head: None,
            sources: Vec::new(),
            inbox: Inbox::new(),
            outputs: BTreeMap::new(),
            user_files: Arc::clone(&user_files),
            config: config.clone(),
        }));
        add_chains(program, &start, vertex, &mut specs[first..])?;
    }
    add_channels(graph, &execution, &mut specs);

    let control = Arc::new(Control::new(specs.iter().map(|spec| spec.inbox.waker()).collect()));
    let tasks = specs.iter().map(|spec| Arc::clone(&spec.view)).collect();
    let vertices = execution.subtasks.iter().map(|subtask| &graph.vertices[subtask.vertex]);
    let threads = specs
        .into_iter()
        .zip(vertices)
        .map(|(spec, vertex)| spawn(spec, vertex, &control))
        .collect();
    Ok(Attempt { graph: start.graph, control, tasks, threads })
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

fn views(vertex: &JobVertex, first: usize) -> impl Iterator<Item = TaskView> {
    let members: Vec<_> = vertex.members().cloned().map(Arc::new).collect();
    (0..vertex.parallelism).map(move |index| {
        let view = |config: &Arc<OperatorConfig>| {
            (config.node, OperatorView { config: Arc::clone(config), meter: Arc::default() })
        };
        TaskView {
            number: first + index,
            subtask: Subtask::new(index, vertex.parallelism),
            focus: Arc::new(Focus::new(members[vertex.chained_sources.len()].node)),
            operators: members.iter().map(view).collect::<HashMap<_, _>>(),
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
fn add_channels(graph: &JobGraph, execution: &ExecutionGraph, specs: &mut [TaskSpec]) {
    for channel in &execution.channels {
        specs[channel.to].inheritance.had_finished &= specs[channel.from].inheritance.had_finished;
        let outgoing = specs[channel.to].inbox.connect(channel.edge.input);
        let reader = &graph.vertices[execution.subtasks[channel.to].vertex];
        let output =
            specs[channel.from].outputs.entry(channel.edge.edge).or_insert_with(|| OutputSpec {
                partitioner: channel.edge.partitioner,
                key_groups: KeyGroups::new(reader.key_groups()),
                channels: Vec::new(),
            });
        output.channels.push(outgoing);
    }
}

fn spawn(
    spec: TaskSpec,
    vertex: &JobVertex,
    control: &Arc<Control>,
) -> Option<thread::JoinHandle<()>> {
    let (number, index) = (spec.view.number, spec.view.subtask.index());
    let chain: String = vertex.name.chars().filter(|c| !c.is_control()).take(80).collect();
    let depth = vertex.operators.iter().map(|operator| operator.chain_index).max().unwrap_or(1);
    let thread = thread::Builder::new()
        .name(format!("{chain} #{index}"))
        .stack_size(BASE_STACK + depth * STACK_PER_OPERATOR);
    let task_control = Arc::clone(control);
    let spawned = thread.spawn(move || {
        spec.run(&task_control);
        task_control.task_ended(number);
    });
    spawned
        .map_err(|error| {
            control.fail(Error::setup(format!("cannot start a thread for `{chain}`: {error}")));
            control.task_ended(number);
        })
        .ok()
}
