//! The spans that say whose a log line is, and the log on standard error.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use chainfuse_core::plan::NodeId;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Dispatch, Event, Metadata, Span, Subscriber, dispatcher};
use tracing_core::span::Current;
use tracing_subscriber::layer::{Layered, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry, fmt};

use super::view::TaskView;

const TARGET: &str = "chainfuse";

/// A span for each operator of a task.
pub struct Spans {
    task: Arc<TaskView>,
    by_operator: HashMap<NodeId, Span>,
}

thread_local! {
    /// One for each of the tasks that take turns on this thread.
    static OF_THIS_THREAD: RefCell<Vec<Weak<Spans>>> = const { RefCell::new(Vec::new()) };
}

impl Spans {
    /// The spans of a `task` that this thread runs.
    pub fn new(task: &Arc<TaskView>) -> Rc<Self> {
        let subtask = task.subtask.index();
        let spans = task.operators.iter().chain(&task.readers).map(|(&node, it)| {
            // At the level of errors, so that no filter keeps a line and drops its operator's name.
            let operator = &it.info.name;
            (node, tracing::error_span!(target: TARGET, parent: None, "in", operator, subtask))
        });
        let spans = Rc::new(Self { task: Arc::clone(task), by_operator: spans.collect() });
        OF_THIS_THREAD.with_borrow_mut(|all| {
            all.retain(|other| other.strong_count() > 0);
            all.push(Rc::downgrade(&spans));
        });
        spans
    }

    /// The span that `node` has to enter for each chunk. [`Log`] finds it by itself, and needs none.
    pub fn to_enter(&self, node: NodeId) -> Span {
        let is_own_log = dispatcher::get_default(Dispatch::is::<Log>);
        if is_own_log { Span::none() } else { self.by_operator[&node].clone() }
    }

    /// The span of the operator whose code this thread is running.
    fn of_current_operator() -> Option<Id> {
        // A task that waits runs later ones meanwhile, so the last of those at work is the innermost.
        let innermost = |all: &RefCell<Vec<Weak<Self>>>| {
            let all = all.borrow();
            let running = all.iter().filter_map(Weak::upgrade).filter(|it| it.task.is_running());
            running.max_by_key(|it| it.task.number)
        };
        // A thread that is ending may have lost the variable.
        let spans = OF_THIS_THREAD.try_with(innermost).ok()??;
        spans.by_operator.get(&spans.task.current.get())?.id()
    }
}

/// How the lines of the log are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One JSON object a line, with its time.
    Json,
}

/// Installs the log on standard error, unless the program has installed a subscriber of its own.
pub fn log_to_stderr(level: LevelFilter, format: LogFormat) {
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.without_time().boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).boxed(),
    };
    _ = tracing::subscriber::set_global_default(Log(Registry::default().with(lines).with(level)));
}

type Lines = Layered<LevelFilter, Layered<Box<dyn Layer<Registry> + Send + Sync>, Registry>>;

/// The log on standard error, which enters the current operator's span only when that is needed.
///
/// Entering it for each chunk would cost a chain of cheap operators a tenth of its speed. A formatter
/// would not do, since `Span::current()` has to carry the operator to any thread that it starts.
struct Log(Lines);

impl Log {
    fn in_operator<R>(&self, call: impl FnOnce(&Lines) -> R) -> R {
        let operator = Spans::of_current_operator().filter(|it| !self.has_entered_a_span(it));
        let Some(operator) = operator else { return call(&self.0) };
        self.0.enter(&operator);
        let result = call(&self.0);
        self.0.exit(&operator);
        result
    }

    /// Whether the user's code is inside a span. One that an operator upstream has entered does not count.
    fn has_entered_a_span(&self, operator: &Id) -> bool {
        let current = self.0.current_span().id().and_then(|id| self.0.span(id));
        let root = current.and_then(|span| span.scope().last());
        root.is_some_and(|root| root.id() == *operator || root.metadata().target() != TARGET)
    }
}

impl Subscriber for Log {
    fn event(&self, event: &Event<'_>) {
        self.in_operator(|lines| lines.event(event));
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        self.in_operator(|lines| lines.new_span(attributes))
    }

    fn current_span(&self) -> Current {
        self.in_operator(Lines::current_span)
    }

    fn enter(&self, span: &Id) {
        self.0.enter(span);
    }

    fn exit(&self, span: &Id) {
        self.0.exit(span);
    }

    fn try_close(&self, span: Id) -> bool {
        self.0.try_close(span)
    }

    fn clone_span(&self, span: &Id) -> Id {
        self.0.clone_span(span)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        self.0.record(span, values);
    }

    fn record_follows_from(&self, span: &Id, follows: &Id) {
        self.0.record_follows_from(span, follows);
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        self.0.enabled(metadata)
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.0.register_callsite(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.max_level_hint()
    }
}
