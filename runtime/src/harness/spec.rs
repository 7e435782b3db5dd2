//! All the operators of a job under test, as one task.

use std::sync::Arc;

use chainfuse_core::chain::HeadFactory;
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{EdgeId, NodeId, NodeKind, Subtask, Transformation};
use chainfuse_core::spill::Spill;
use chainfuse_core::task::JobContext;
use chainfuse_core::{Error, Program};

use crate::task::spec::{HeadSpec, TaskSpec};
use crate::task::view::{OperatorInfo, TaskView};

/// A view with one subtask of each operator. The job is not planned, so their ids are made up.
pub fn view(program: &Program) -> Arc<TaskView> {
    let info = |(node, it): (NodeId, &Transformation)| {
        Arc::new(OperatorInfo {
            node,
            kind: it.kind,
            name: it.name.clone(),
            uid: it.options.uid.clone(),
            id: format!("{:032x}", node.index()).parse().expect("it has 32 hex digits"),
            key_groups: KeyGroups::new(it.options.max_parallelism.unwrap_or(128)),
        })
    };
    let operators: Vec<_> = program.topology.iter().map(info).collect();
    Arc::new(TaskView::new((0, Subtask::new(0, 1)), operators[0].node, &operators, &[]))
}

/// A task in which every edge is fused that can be. Its first heads are the operators behind the
/// sources, which are never built. Where streams meet, their chains call the next one at once.
pub fn task(program: &Program, view: Arc<TaskView>, spill: &Spill) -> Result<TaskSpec, Error> {
    let job =
        JobContext { is_checkpointed: true, spill: Some(spill.clone()), ..JobContext::default() };
    let mut spec = TaskSpec::new(view, &program.policies, &job);
    // Newest first, so that of a dropped stream the last operator is named.
    for (node, operator) in program.topology.iter().rev() {
        let HeadFactory::Operator(factory) = program.head(node)?.clone() else { continue };
        let edges = operator.inputs.iter().enumerate();
        let edges: Vec<_> =
            edges.flat_map(|(input, all)| all.iter().map(move |it| (input, it.from))).collect();
        let handoff = |(position, &(input, _))| (EdgeId { to: node, position }, input);
        let handoffs = match edges[..] {
            [(_, from)] if program.topology[from].kind == NodeKind::Source => Vec::new(),
            [_] => continue,
            _ => edges.iter().enumerate().map(handoff).collect(),
        };
        spec.heads.insert(0, HeadSpec { node, factory, handoffs });
    }
    Ok(spec)
}
