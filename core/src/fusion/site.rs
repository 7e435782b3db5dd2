//! What one subtask of any operator has, whatever its types.

use std::rc::Rc;

use tracing::Span;

use super::{Flow, Meter, Setup, Signal, SplitEvent, Task};
use crate::plan::{NodeId, Role};
use crate::{Result, Timestamp};

/// An operator's place in its task.
#[derive(Clone)]
pub struct Site {
    node: NodeId,
    /// Nothing if nobody listens, or the log goes by the focus.
    span: Option<Rc<Span>>,
    pub(crate) setup: Setup,
}

impl Site {
    pub(crate) fn new(node: NodeId, side_names: &'static [&'static str], task: &Task) -> Self {
        let meter = task.meter(node);
        meter.name_sides(side_names);
        let span = Some(task.span(node)).filter(|span| !span.is_disabled()).map(Rc::new);
        Self { node, span, setup: Setup::new(node, task, meter) }
    }

    #[inline]
    pub(crate) fn meter(&self) -> &Meter {
        &self.setup.meter
    }

    pub(crate) fn task(&self) -> &Task {
        &self.setup.task
    }

    /// Whether `signal` concerns neither the operator nor those after it.
    #[inline]
    pub(crate) fn ignores(&self, signal: Signal) -> bool {
        let policy = &self.setup.policy;
        match policy.semantics.role {
            Role::EventTime => signal.is_about_event_time(),
            _ => matches!(signal, Signal::Split(_)) && !policy.forwards_splits(),
        }
    }

    /// What the operator says of its output when it starts.
    pub(crate) fn opening(&self) -> impl Iterator<Item = Signal> + use<> {
        self.setup.policy.starts_sequence().then(SplitEvent::one_sequence).into_iter().flatten()
    }

    /// What `signal` means for the operator itself, which hears of the end of its input only once.
    pub(crate) fn own_signal(&self, signal: Signal) -> Signal {
        match signal {
            Signal::Finish if self.task().had_finished() => Signal::Watermark(Timestamp::MAX),
            _ => signal,
        }
    }

    /// Takes the focus to work on `records`, and returns where it was.
    #[inline]
    pub(crate) fn enter(&self, records: usize) -> NodeId {
        self.meter().count_in(records);
        if let Some(span) = &self.span {
            enter_span(span);
        }
        self.task().enter(self.node)
    }

    /// Fails the job if the operator's own `outcome` is an error, and gives the focus back.
    #[inline]
    pub(crate) fn leave(&self, outer: NodeId, outcome: Result<()>, downstream: Flow) -> Flow {
        let own = outcome.map_err(|error| self.task().fail(error));
        self.task().leave(outer);
        if let Some(span) = &self.span {
            exit_span(span);
        }
        own.and(downstream)
    }
}

/// A guard would keep the operator borrowed.
#[inline(never)]
fn enter_span(span: &Span) {
    span.with_subscriber(|(id, subscriber)| subscriber.enter(id));
}

#[inline(never)]
fn exit_span(span: &Span) {
    span.with_subscriber(|(id, subscriber)| subscriber.exit(id));
}
