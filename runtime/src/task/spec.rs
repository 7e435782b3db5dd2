//! The code and the state of a task, on their way to its thread.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use chainfuse_core::chain::{ChainBuilder, HeadFactory, OperatorFactory, SourceFactory, Split};
use chainfuse_core::connector::Share;
use chainfuse_core::exchange::OutputEdge;
use chainfuse_core::plan::{EdgeId, JobVertex, NodeId, NodeKind, Partitioner, Policies, Subtask};
use chainfuse_core::snapshot::RestoredState;
use chainfuse_core::task::JobContext;
use chainfuse_core::{Error, Program};

use super::control::Control;
use super::driver::Task;
use super::ended::EndedOperators;
use super::host::TaskHost;
use super::input_gate::InputGate;
use super::pace::Pacer;
use super::source::DrivenSource;
use super::splits::{Lister, deal_splits};
use super::view::TaskView;
use crate::recovery::Start;

/// The stack that the standard library gives a thread, which is left for the operators' own use.
const BASE_STACK: usize = 2 << 20;

/// A chunk passes down a chain by nested calls. This is ample for one operator, even in a debug build.
const STACK_PER_OPERATOR: usize = 16 << 10;

/// The stack of a thread that runs a subtask of each of `vertices`.
pub fn stack_size<'a>(vertices: impl IntoIterator<Item = &'a JobVertex>) -> usize {
    let depth = |vertex: &JobVertex| {
        1 + vertex.operators.iter().map(|operator| operator.chain_index).max().unwrap_or(1)
    };
    BASE_STACK + vertices.into_iter().map(depth).sum::<usize>() * STACK_PER_OPERATOR
}

/// Batches shrink on a wide edge, whose memory would otherwise grow with the parallelism squared.
pub fn shared_batch_size(batch_size: usize, channels: usize) -> usize {
    (batch_size.saturating_mul(8) / channels).clamp(batch_size.div_ceil(16), batch_size)
}

/// What a [`Task`] is built from.
pub struct TaskSpec {
    /// What other threads may know of the task.
    pub view: Arc<TaskView>,
    /// Each operator's share of the checkpoint.
    pub(crate) restored: HashMap<NodeId, RestoredState>,
    /// Whether all its input had ended before that checkpoint, and its state had seen the end.
    pub(crate) had_finished: bool,
    /// The operators that are fed from outside their chain, producers first. A task of a job has one, or
    /// none if a source builds all its chain. That of a `Harness` has one wherever streams meet.
    pub(crate) heads: Vec<HeadSpec>,
    /// Whether some of the state has yet to see the end of its input.
    owes_finish: bool,
    sources: Vec<SourceSpec>,
    job: JobContext,
    policies: Arc<Policies>,
}

pub(crate) struct HeadSpec {
    pub node: NodeId,
    pub factory: OperatorFactory,
    /// The edges on which chains of the same task call it at once, each with the input that it feeds.
    pub handoffs: Vec<(EdgeId, usize)>,
}

struct SourceSpec {
    node: NodeId,
    factory: Arc<dyn SourceFactory>,
    share: Share<Split>,
}

impl TaskSpec {
    /// A task with no operators and no state yet.
    pub(crate) fn new(view: Arc<TaskView>, policies: &Arc<Policies>, job: &JobContext) -> Self {
        Self {
            view,
            restored: HashMap::new(),
            had_finished: false,
            heads: Vec::new(),
            owes_finish: false,
            sources: Vec::new(),
            job: job.clone(),
            policies: Arc::clone(policies),
        }
    }

    /// One for each of `views`, which are all the subtasks of `vertex`.
    pub(crate) fn all(
        program: &Program,
        start: &Start,
        vertex: &JobVertex,
        views: impl Iterator<Item = TaskView>,
        job: &JobContext,
        list: &mut Lister<'_>,
    ) -> Result<Vec<Self>, Error> {
        let stored: Vec<_> = (vertex.members().filter(|each| each.kind != NodeKind::Source))
            .filter_map(|each| start.claims.by_node.get_key_value(&each.node))
            .collect();
        let ended = LazyCell::new(|| EndedOperators::new(program, start));
        let spec = |view: TaskView| {
            let restored: HashMap<_, _> =
                stored.iter().map(|(node, all)| (**node, all.share(view.subtask))).collect();
            let owes_finish =
                restored.iter().any(|(node, it)| ended.owes_finish(*node, it, vertex.parallelism));
            let empty = Self::new(Arc::new(view), &start.policies, job);
            Self { restored, had_finished: !owes_finish, owes_finish, ..empty }
        };
        let mut specs: Vec<_> = views.map(spec).collect();

        // A sole chained source is linked to the head like any operator, and so builds it.
        let head_is_linked = vertex.chained_sources.len() == 1 && vertex.inputs.is_empty();
        let head = vertex.operators.last().filter(|_| !head_is_linked);
        for operator in vertex.chained_sources.iter().chain(head) {
            let node = operator.node;
            let factory = match program.head(node)? {
                HeadFactory::Source(factory) => factory,
                HeadFactory::Operator(factory) => {
                    let edges =
                        vertex.chained_sources.iter().filter_map(|it| it.chained_outputs.first());
                    for spec in &mut specs {
                        let handoffs = edges.clone().map(|it| (it.edge, it.input)).collect();
                        spec.heads.push(HeadSpec { node, factory: factory.clone(), handoffs });
                    }
                    continue;
                }
            };
            let policy = (&start.policies[node], specs.len());
            // A subtask on a cluster sees the state of no other vertex, and so has to assume that results
            // which count on the source's end are out.
            let is_final = || start.finished || job.is_remote || ended.has_concluded(node);
            let shares = deal_splits(&**factory, operator, start, policy, is_final, list)?;
            for (spec, share) in specs.iter_mut().zip(shares) {
                spec.had_finished &= share.has_ended;
                spec.sources.push(SourceSpec { node, factory: Arc::clone(factory), share });
            }
        }
        Ok(specs)
    }

    /// Builds the task on this thread. `channels` has the number of channels into each of its first heads,
    /// and `cut_edges` makes the ways to other tasks.
    pub fn build(
        self,
        control: &Arc<Control>,
        pacer: Pacer,
        channels: &[usize],
        cut_edges: impl FnOnce(&Rc<TaskHost>) -> HashMap<EdgeId, OutputEdge>,
    ) -> Task {
        let Self { view, restored, had_finished, heads, owes_finish, sources, job, policies } =
            self;
        let earlier = (restored, had_finished);
        let host = Rc::new(TaskHost::new(view, control, pacer, earlier, job, &policies));
        let mut cut_edges = cut_edges(&host);
        for (_, edge) in cut_edges.iter_mut().filter(|(id, _)| policies.pinned(**id).is_some()) {
            pin(edge, host.view.subtask);
        }
        let mut builder = ChainBuilder { host: host.clone(), cut_edges };

        // Consumers first, since the chain of a producer ends in the gate of its consumer.
        let build_head = |(index, HeadSpec { node, factory, handoffs })| {
            let channels = channels.get(index).copied().unwrap_or(0);
            let gate = InputGate::new(
                factory.build(&mut builder),
                channels + handoffs.len(),
                &policies[node],
            );
            for (lane, (edge, input)) in (channels..).zip(handoffs) {
                builder.cut_edges.insert(edge, gate.handoff(lane, input));
            }
            (gate, channels)
        };
        let mut heads: Vec<_> = heads.into_iter().enumerate().rev().map(build_head).collect();
        heads.reverse();
        let build_source = |SourceSpec { node, factory, share }| {
            DrivenSource::new(node, factory.build(share, &mut builder))
        };
        Task::new(host, heads, sources.into_iter().map(build_source).collect(), owes_finish)
    }
}

/// Makes a rebalancing `edge` keep the order of the `writer`'s records, by sending them all to one reader.
/// Neighbouring writers share one, so that stretches of the input stay in order too.
fn pin(edge: &mut OutputEdge, writer: Subtask) {
    if edge.partitioner == Partitioner::Rebalance {
        // `Global` sends to the first channel.
        let own = writer.index() * edge.channels.len() / writer.count();
        edge.channels.swap(0, own);
        edge.partitioner = Partitioner::Global;
    }
}
