//! A keyed stream that is cut into windows.

use super::Stream;
use super::node::Applied;
use crate::Parameter;
use crate::check::{Described, Step};
use crate::operator::{BindWindow, KindOf, LogicOf, Operator, Process, ReduceWith};
use crate::window::{Assigner, WindowReduce};

/// A keyed stream in windows. It becomes one operator together with its function.
/// See [`Stream::window`].
#[must_use = "a window does nothing until it is given a function"]
pub struct WindowedStream<Up, W> {
    pub(super) upstream: Up,
    pub(super) windows: W,
}

type Bound<Op, T, K, W> = <KindOf<Op, T> as BindWindow<LogicOf<Op, T>, T, K, W>>::Logic;

impl<Up: Stream, W: Assigner<Up::Item>> WindowedStream<Up, W> {
    /// Applies an annotated reduce to each key's records in each window.
    #[track_caller]
    pub fn apply<Op>(self, operator: Op) -> Applied<Up, Bound<Op, Up::Item, Up::Keying, W>>
    where
        Op: Operator<Up::Item>,
        Op::Kind: BindWindow<Op::Logic, Up::Item, Up::Keying, W>,
    {
        self.finish(|selector, windows| Op::Kind::bind(operator.logic(), selector, windows))
    }

    /// Folds each key's records in each window into the first of them.
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn reduce<F>(
        self,
        function: F,
    ) -> Applied<Up, WindowReduce<ReduceWith<F, Up::Item>, Up::Keying, W>>
    where
        F: FnMut(&mut Up::Item, Up::Item) + Parameter,
    {
        self.finish(|selector, windows| WindowReduce {
            reduce: ReduceWith::new(function),
            selector,
            windows,
        })
    }

    #[track_caller]
    fn finish<L: Process<Up::Item>>(
        self,
        logic: impl FnOnce(Up::Keying, W) -> L,
    ) -> Applied<Up, L> {
        if let Err(problem) = self.windows.check() {
            Up::env(&self.upstream)
                .refuse(&format!("the window of `{}` is invalid: {problem}", L::HINTS.name));
        }
        let logic = logic(Up::keying(&self.upstream), self.windows);
        Applied::after(self.upstream, logic)
    }
}

impl<Up: Described, W> Described for WindowedStream<Up, W> {
    const STEP: &'static Step = Up::STEP;
}
