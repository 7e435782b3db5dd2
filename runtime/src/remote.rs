//! What it takes to run one subtask of a job whose other subtasks run elsewhere.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use chainfuse_core::plan::{JobGraph, Plan, Policies};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::task::JobContext;
use chainfuse_core::{Error, Program, Timestamp};
use chainfuse_objects::require_served;

use crate::Config;
use crate::admission::{check_paths, check_resumable, check_runnable};
use crate::checkpoint::{Checkpoint, Claims};
use crate::recovery::{Start, plan_with_state};
use crate::task::splits::Lister;
use crate::task::view::OperatorInfo;

pub use crate::admission::check_recoverable;
pub use crate::checkpoint::flink::{
    Fetch, Home, JoinError, Staging, assemble as assemble_first_format,
};
pub use crate::late::check_late;
pub use crate::panic::guarded;
pub use crate::spill::open as open_spill;
pub use crate::task::control::Control;
pub use crate::task::driver::{Task, TaskEvent};
pub use crate::task::host::TaskHost;
pub use crate::task::intake::{Intake, SealedIntake};
pub use crate::task::pace::Pacer;
pub use crate::task::replay::{Replay, is_sorted};
pub use crate::task::spec::{TaskSpec, shared_batch_size, stack_size};
pub use crate::task::view::TaskView;

/// Plans a job that is to start elsewhere, from `savepoint` if there is one. A parallelism
/// that nobody has set stays within `slots`.
pub fn plan(
    program: &Program,
    config: &Config,
    savepoint: Option<(&str, &Checkpoint)>,
    slots: Option<usize>,
) -> Result<Plan, Error> {
    config.check(program)?;
    check_paths(program, require_served)?;
    let stored = savepoint.map_or(&[][..], |(_, savepoint)| &savepoint.operators);
    let (plan, claims) = plan_with_state(program, config, stored, slots)?;
    savepoint
        .iter()
        .try_for_each(|(place, _)| claims.check_no_loss(config.drop_unclaimed_state, place))?;
    check_runnable(program, &plan.job_graph).map(|()| plan)
}

/// The memory for state and the folder for the rest, as far as `config` sets them.
pub fn spill_settings(config: &Config) -> (Option<u64>, Option<&Path>) {
    (config.state_memory, config.state_dir.as_deref())
}

/// Subtask `index` of the vertex at that place in `graph`, with its share of `checkpoint`, and the watermark at which
/// its first operator starts.
pub fn subtask(
    program: &Program,
    config: &Config,
    mut graph: JobGraph,
    (vertex, index): (usize, usize),
    (place, checkpoint): (&str, &Checkpoint),
    job: &JobContext,
    list: &mut Lister<'_>,
) -> Result<(TaskSpec, Timestamp), Error> {
    let claims = Claims::new(program, &mut graph, &checkpoint.operators)?;
    claims.check_no_loss(config.drop_unclaimed_state, place)?;
    check_resumable(&graph, &checkpoint.operators, place)?;
    let policies = Arc::new(Policies::new(&program.topology, graph.mode()));
    let start = Start {
        graph,
        policies,
        shared_edges: HashSet::new(),
        claims,
        finished: checkpoint.finished,
    };
    let vertex = &start.graph.vertices[vertex];
    let stored = vertex.operators.last().and_then(|head| start.claims.by_node.get(&head.node));
    let watermark = stored.map_or(Timestamp::MIN, StoredOperator::watermark);
    let heads = OperatorInfo::heads(&start.graph);
    // Alone in its process, it is task 0.
    let views = TaskView::all(vertex, 0, &heads).map(|mut view| {
        view.number = 0;
        view
    });
    Ok((TaskSpec::all(program, &start, vertex, views, job, list)?.swap_remove(index), watermark))
}
