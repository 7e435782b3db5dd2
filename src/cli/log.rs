//! The log on standard error.

use std::cell::RefCell;
use std::io;

use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_core::span::Current;

/// A program that has installed a subscriber keeps its own.
pub fn log_to_stderr(level: LevelFilter) {
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(io::stderr)
        .without_time()
        .with_target(false);
    _ = tracing::subscriber::set_global_default(Deferred(log.log_internal_errors(false).finish()));
}

/// Enters a span in `S` only when that has something to do there.
///
/// Each operator enters its span for each chunk, which would cost a chain of cheap ones a tenth.
struct Deferred<S>(S);

thread_local! {
    static ENTERED: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

/// A thread that is ending may have lost its list, and is then in no span.
fn entered<R>(change: impl FnOnce(&mut Vec<Id>) -> R) -> Option<R> {
    ENTERED.try_with(|entered| change(&mut entered.borrow_mut())).ok()
}

impl<S: Subscriber> Deferred<S> {
    fn in_current_span<R>(&self, call: impl FnOnce(&S) -> R) -> R {
        let Some(span) = entered(|all| all.last().cloned()).flatten() else { return call(&self.0) };
        self.0.enter(&span);
        let result = call(&self.0);
        self.0.exit(&span);
        result
    }
}

impl<S: Subscriber> Subscriber for Deferred<S> {
    fn enter(&self, span: &Id) {
        entered(|all| all.push(span.clone()));
    }

    fn exit(&self, span: &Id) {
        entered(|all| {
            if all.pop_if(|last| last == span).is_none()
                && let Some(place) = all.iter().rposition(|it| it == span)
            {
                all.remove(place);
            }
        });
    }

    /// An operator that has panicked never left its span.
    fn try_close(&self, span: Id) -> bool {
        let is_closed = self.0.try_close(span.clone());
        entered(|all| all.retain(|it| !is_closed || *it != span));
        is_closed
    }

    fn event(&self, event: &Event<'_>) {
        self.in_current_span(|inner| inner.event(event));
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        self.in_current_span(|inner| inner.new_span(attributes))
    }

    fn current_span(&self) -> Current {
        self.in_current_span(S::current_span)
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
