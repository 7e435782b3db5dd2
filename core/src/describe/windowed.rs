//! A keyed stream that is cut into windows.

use std::time::Duration;

use derive_where::derive_where;

use super::bind::BindWindow;
use super::env::Tail;
use super::node::Applied;
use super::yields::Yields;
use super::{Stream, edge, fuse};
use crate::check::{Described, Step};
use crate::key::Selector;
use crate::operator::window::{
    AGGREGATE, Aggregate, Assigner, COUNT, Domain, FOLD, InvalidWindow, MaxSet, NotMerging,
    Reduced, TimeWindows, TopN, Trigger, Triggered, Whole, Window, WindowFunction, WindowOperator,
    WindowOptions, WindowWith, Windowed,
};
use crate::operator::{KindOf, LogicOf, Operator, ReduceWith};
use crate::plan::Sensitivity;
use crate::time::millis;
use crate::{Copied, Parameter, Record};

/// A keyed stream in windows. It becomes one operator together with its function.
/// See [`Stream::window`].
#[must_use = "a window does nothing until it is given a function"]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct WindowedStream<Up: Stream, W> {
    upstream: Up,
    windows: W,
    options: WindowOptions<Up::Item>,
}

pub(super) type KeyOf<Up> = <<Up as fuse::Fuse>::Keying as Selector<<Up as Stream>::Item>>::Key;

/// The stream out of the function `F` in the windows `W`.
pub(super) type InWindows<Up, W, F> =
    Applied<Up, WindowOperator<<Up as Stream>::Item, F, <Up as fuse::Fuse>::Keying, W>>;

type Bound<Op, Up> = <KindOf<Op, <Up as Stream>::Item> as BindWindow<
    LogicOf<Op, <Up as Stream>::Item>,
    <Up as Stream>::Item,
    KeyOf<Up>,
>>::Function;

type Aggregated<Up, V, Add, Merge, const METHOD: u8> =
    Aggregate<(V, Add, Merge), Windowed<KeyOf<Up>, V>, METHOD>;

#[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
impl<Up: Stream, W: Assigner<Up::Item>> WindowedStream<Up, W> {
    pub(super) fn new(upstream: Up, windows: W) -> Self {
        Self { upstream, windows, options: WindowOptions::new(W::COPY) }
    }

    /// Keeps event-time windows for `lateness` after they fire. Each record that comes in that time
    /// fires its window again, with all its records.
    pub fn allowed_lateness(self, lateness: Duration) -> Self
    where
        Up::Item: Copied,
    {
        Self {
            options: WindowOptions {
                lateness: millis(lateness),
                copy: Up::Item::clone,
                ..self.options
            },
            ..self
        }
    }

    /// Also fires each window whenever `trigger` says so.
    pub fn trigger<Tr: Trigger<Up::Item>>(self, trigger: Tr) -> WindowedStream<Up, Triggered<W, Tr>>
    where
        W: TimeWindows,
        Up::Item: Copied,
    {
        let options = WindowOptions { copy: Up::Item::clone, ..self.options };
        WindowedStream {
            upstream: self.upstream,
            windows: Triggered(self.windows, trigger),
            options,
        }
    }

    /// Applies an annotated reduce or whole-window function to each key's records in each window.
    #[track_caller]
    pub fn apply<Op>(self, operator: Op) -> InWindows<Up, W, Bound<Op, Up>>
    where
        Op: Operator<Up::Item>,
        Op::Kind: BindWindow<Op::Logic, Up::Item, KeyOf<Up>>,
    {
        self.finish(Op::Kind::bind(operator.logic()))
    }

    /// Folds each key's records in each window into the first of them.
    #[track_caller]
    pub fn reduce<F>(self, function: F) -> InWindows<Up, W, Reduced<ReduceWith<F, Up::Item>>>
    where
        F: FnMut(&mut Up::Item, Up::Item) + Parameter,
    {
        self.finish(Reduced(ReduceWith::new(function)))
    }

    /// Adds each record to a value that starts as `initial`, and emits a [`Windowed`].
    #[track_caller]
    pub fn fold<V, Add>(
        self,
        initial: V,
        add: Add,
    ) -> InWindows<Up, W, Aggregated<Up, V, Add, fn(&mut V, V), FOLD>>
    where
        V: Record + Clone,
        Add: FnMut(&mut V, Up::Item) + Parameter,
        W: NotMerging,
    {
        let merge: fn(&mut V, V) = |_, _| unreachable!("these windows never merge");
        self.finish(Aggregate::new((initial, add, merge)))
    }

    /// Like [`fold`](Self::fold), with a way to `merge` two values.
    ///
    /// That suits sessions, and lets sliding windows add each record once rather than to each of its
    /// windows. Records are also added up before they cross to another subtask.
    ///
    /// Merging must give what adding all the records of both would, in any order. For a result that
    /// depends on their order, use [`fold`](Self::fold) or [`reduce`](Self::reduce).
    #[track_caller]
    pub fn aggregate<V, Add, Merge>(
        self,
        initial: V,
        add: Add,
        merge: Merge,
    ) -> InWindows<Up, W, Aggregated<Up, V, Add, Merge, AGGREGATE>>
    where
        V: Record + Clone,
        Add: FnMut(&mut V, Up::Item) + Parameter,
        Merge: FnMut(&mut V, V) + Parameter,
    {
        self.finish(Aggregate::new((initial, add, merge)))
    }

    /// Emits the number of records, as a [`Windowed`].
    #[track_caller]
    pub fn count(
        self,
    ) -> InWindows<
        Up,
        W,
        Aggregated<
            Up,
            u64,
            impl FnMut(&mut u64, Up::Item) + Parameter,
            impl FnMut(&mut u64, u64) + Parameter,
            COUNT,
        >,
    > {
        self.finish(Aggregate::new((
            0,
            |count: &mut u64, _| *count += 1,
            |count: &mut u64, more| *count += more,
        )))
    }

    /// Emits every record for which `rank` is highest.
    #[track_caller]
    pub fn max_set_by_key<Rank: Ord, F>(self, rank: F) -> InWindows<Up, W, MaxSet<F, Up::Item>>
    where
        F: FnMut(&Up::Item) -> Rank + Parameter,
    {
        self.finish(MaxSet::new(rank))
    }

    /// Emits the `count` records for which `rank` is highest, highest first, as one [`Windowed`]. Of records that rank
    /// alike, the first to arrive wins, so let the rank settle ties.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut longest = Harness::new(|words: BoxStream<String>| {
    ///     words.window_all(EndOfInput).top_n(2, String::len).map(|top| top.value.join(" "))
    /// })?;
    /// ["to", "a", "stream"].into_iter().try_for_each(|word| longest.push(Timestamp::MIN, word.into()))?;
    /// longest.finish()?;
    /// assert_eq!(longest.take_output(), ["stream to"]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    #[track_caller]
    pub fn top_n<Rank: Ord, F>(
        self,
        count: usize,
        rank: F,
    ) -> InWindows<Up, W, TopN<(usize, F), Windowed<KeyOf<Up>, Vec<Up::Item>>>>
    where
        F: FnMut(&Up::Item) -> Rank + Parameter,
    {
        if count == 0 {
            let problem = InvalidWindow::EmptyTop;
            Up::tail(&self.upstream)
                .env
                .refuse(&format!("the call of `top_n` is invalid: {problem}"));
        }
        self.finish(TopN::new((count, rank)))
    }

    /// Keeps all the records, and emits what `function` makes of a key, a window and those.
    #[track_caller]
    pub fn process<U, I, F, Proof>(
        self,
        function: F,
    ) -> F::Checked<InWindows<Up, W, Whole<WindowWith<F, U>>>>
    where
        I: IntoIterator<Item = U>,
        F: FnMut(&KeyOf<Up>, Window, Vec<Up::Item>) -> I + Parameter + Yields<U, Proof>,
    {
        F::checked(self.finish(Whole(WindowWith::new(function))))
    }

    #[track_caller]
    fn finish<F: WindowFunction<Up::Item, KeyOf<Up>>>(self, function: F) -> InWindows<Up, W, F> {
        let Self { upstream, windows, mut options } = self;
        let Tail { env, edges, keying: selector } = Up::tail(&upstream);
        let timed = env.are_timed(&edge::split(edges).0);
        match windows.domain().and_then(|domain| domain.check(options.lateness, timed)) {
            Ok(domain) => options.domain = domain,
            Err(problem) => {
                env.refuse(&format!("the window of `{}` is invalid: {problem}", F::HINTS.name));
            }
        }
        let sensitivity = W::SENSITIVITY
            .max(if F::MERGES { Sensitivity::None } else { Sensitivity::Order })
            .max(if options.lateness == 0 { Sensitivity::None } else { Sensitivity::Watermarks });
        Applied::after(upstream, WindowOperator { function, selector, windows, options })
            .with_semantics(|semantics| {
                semantics.set_buffering(sensitivity, options.domain == Domain::Event);
            })
    }
}

impl<Up: Stream, W> Described for WindowedStream<Up, W> {
    const STEP: &'static Step = Up::STEP;
}
