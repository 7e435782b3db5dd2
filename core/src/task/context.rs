//! What one subtask of any operator has, whatever its types.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use tracing::Span;

use super::{CurrentOperator, Flow, Host, Meter, OperatorSpec};
use crate::Result;
use crate::key::KeyGroups;
use crate::plan::{NodeId, Policy};
use crate::snapshot::{Barrier, RestorePoint, RestoredState, Snapshot};

/// One subtask of an operator, as its task knows it.
pub struct OperatorContext {
    /// The task.
    pub host: Rc<dyn Host>,
    /// What the operator has to do about order and time.
    pub policy: Policy,
    pub(crate) meter: Arc<Meter>,
    pub(super) id_hash: u32,
    pub(super) restore_point: Option<RestorePoint>,
    pub(crate) node: NodeId,
    pub(crate) key_groups: KeyGroups,
    current: Arc<CurrentOperator>,
    span: Option<Span>,
    restored: RefCell<RestoredState>,
}

impl OperatorContext {
    /// The context of `node`, whose side outputs have these names.
    pub(crate) fn new(
        node: NodeId,
        sides: &'static [&'static str],
        host: &Rc<dyn Host>,
    ) -> Rc<Self> {
        let OperatorSpec { policy, key_groups, id_hash, meter, span, current, restored } =
            host.operator(node);
        _ = meter.side_names.set(sides);
        Rc::new(Self {
            host: Rc::clone(host),
            policy,
            meter,
            id_hash,
            restore_point: restored.point,
            node,
            key_groups,
            current,
            span: Some(span).filter(|span| !span.is_disabled()),
            restored: RefCell::new(restored),
        })
    }

    /// Whether the job runs in batch mode, where nothing fires by the clock.
    pub(crate) fn is_batch(&self) -> bool {
        self.host.job().execution.is_batch()
    }

    /// The operator's share of the checkpoint, which a second call finds empty.
    pub(crate) fn take_restored(&self) -> RestoredState {
        self.restored.take()
    }

    /// Lets `fill` write the state of the operator, if `barrier` is one that stores any.
    pub(crate) fn snapshot(
        &self,
        barrier: Barrier,
        fill: &mut dyn FnMut(&mut Snapshot) -> Result<()>,
    ) -> Result<()> {
        let mut snapshot = Snapshot::new(self.key_groups, barrier.whole);
        if barrier.stores {
            fill(&mut snapshot)?;
        }
        if let Some(state) = snapshot.state {
            self.host.save(self.node, state);
        }
        Ok(())
    }

    /// Makes this the current operator, counts the `records` that it is given, and returns its caller.
    pub(crate) fn enter(&self, records: usize) -> NodeId {
        self.meter.records_in.add(records);
        if let Some(span) = &self.span {
            enter_span(span);
        }
        let caller = self.current.get();
        self.current.set(self.node);
        caller
    }

    /// Fails the job if the operator's own `outcome` is an error, and makes `caller` current again.
    /// A panic skips this, and so leaves the culprit current.
    pub(crate) fn leave(&self, caller: NodeId, outcome: Result<()>, downstream: Flow) -> Flow {
        let own = outcome.map_err(|error| self.host.fail(error));
        self.current.set(caller);
        if let Some(span) = &self.span {
            exit_span(span);
        }
        own.and(downstream)
    }
}

/// `Span::enter` would return a guard that keeps the operator's stage borrowed.
#[inline(never)]
fn enter_span(span: &Span) {
    span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
}

#[inline(never)]
fn exit_span(span: &Span) {
    span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
}
