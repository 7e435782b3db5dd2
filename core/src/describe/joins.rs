//! The joins of two connected, keyed streams.

use std::ops::{Bound, RangeBounds};

use derive_where::derive_where;

use super::Stream;
use super::connected::{Connected, Joined, StreamTuple};
use super::node::{Node, Runs};
use super::windowed::KeyOf;
use crate::chain::Logic;
use crate::check::{Described, Step};
use crate::key::{HasKey, KeyedBy, Selector};
use crate::operator::join::{CoGroup, Either, EitherKey, IntervalJoin};
use crate::operator::window::{
    Assigner, Domain, InvalidWindow, Whole, Window, WindowOperator, WindowOptions,
};
use crate::plan::Sensitivity;
use crate::{Parameter, Record};

type Item<S> = <S as Stream>::Item;
type Keying<S> = <S as super::Fuse>::Keying;
type Both<A, B> = Either<Item<A>, Item<B>>;
type Paired<A, B, L> = Node<Joined<(A, B), (Item<A>, Item<B>)>, Runs<L>>;
type Tagged<A, B, W, F> = WindowOperator<Both<A, B>, Whole<F>, EitherKey<Keying<A>, Keying<B>>, W>;

#[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
impl<A: Stream, B: Stream> Connected<(A, B)> {
    /// Puts the records of both streams into the same windows, by their common key.
    pub fn window<W: Assigner<Both<A, B>>>(self, windows: W) -> ConnectedWindows<A, B, W>
    where
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>>,
    {
        ConnectedWindows { streams: self, windows }
    }

    /// Pairs the records of one key whose timestamps are `gap` milliseconds apart, counted from the
    /// first stream's record to the second's. A pair has the later timestamp.
    ///
    /// Records are kept until the watermark has passed their interval. One that is behind the
    /// watermark is late: see [`split_late`](Node::split_late).
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// type Event = (u64, Timestamp);
    ///
    /// /// The ads that were clicked within ten seconds of being shown.
    /// fn clicked(shown: impl Stream<Item = Event>, clicks: impl Stream<Item = Event>) -> impl Stream<Item = u64> {
    ///     shown.key_by(|e| &e.0).connect(clicks.key_by(|e| &e.0)).interval_join(0..=10_000, |ad, _| ad.0)
    /// }
    /// ```
    #[track_caller]
    pub fn interval_join<U: Record, F>(
        self,
        gap: impl RangeBounds<i64>,
        pair: F,
    ) -> Paired<A, B, IntervalJoin<A::Item, B::Item, A::Keying, B::Keying, F, U>>
    where
        F: FnMut(&A::Item, &B::Item) -> U + Parameter,
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>>,
    {
        let inclusive = |bound: Bound<&i64>, inwards: i64| match bound {
            Bound::Included(&millis) => Some(millis),
            Bound::Excluded(&millis) => Some(millis.saturating_add(inwards)),
            Bound::Unbounded => None,
        };
        let ends = |inwards: i64| {
            inclusive(gap.start_bound(), inwards).zip(inclusive(gap.end_bound(), -inwards))
        };
        // As in Flink, a gap may be empty because its ends are excluded.
        let (written, gap) = (ends(0), ends(1));
        let bounded = match written {
            None => Err(InvalidWindow::UnboundedGap),
            Some((least, most)) if least > most => Err(InvalidWindow::ReversedGap(least, most)),
            Some(_) => Ok(Domain::Event),
        };
        self.check("the interval of `interval_join`", bounded);
        let logic = IntervalJoin::new(self.0.keyings(), pair, gap.unwrap_or_default());
        self.join(logic)
            .with_semantics(|semantics| semantics.set_buffering(Sensitivity::Order, true))
    }

    #[track_caller]
    fn check(&self, what: &str, domain: Result<Domain, InvalidWindow>) -> Domain {
        let timed = self.0.env().are_timed(self.0.inputs().iter().flatten());
        // Types cannot tell the key `()` from none.
        let keyed = |it| B::Keying::PARALLEL.then_some(it).ok_or(InvalidWindow::SecondInputUnkeyed);
        match domain.and_then(keyed).and_then(|domain| domain.check(0, timed)) {
            Ok(domain) => return domain,
            Err(problem) => self.0.env().refuse(&format!("{what} is invalid: {problem}")),
        }
        Domain::Neither
    }
}

/// Two keyed streams in the same windows. See [`Connected::window`].
#[must_use = "a window does nothing until it is given a function"]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct ConnectedWindows<A, B, W> {
    streams: Connected<(A, B)>,
    windows: W,
}

#[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
impl<A: Stream, B: Stream, W: Assigner<Both<A, B>>> ConnectedWindows<A, B, W> {
    /// Emits what `pair` makes of every two records that share a key and a window.
    #[track_caller]
    pub fn join<U: Record, F>(self, pair: F) -> Paired<A, B, Tagged<A, B, W, CoGroup<F, U, true>>>
    where
        F: FnMut(&A::Item, &B::Item) -> U + Parameter,
        Tagged<A, B, W, CoGroup<F, U, true>>: Logic,
    {
        self.finish(CoGroup::new(pair))
    }

    /// Emits what `group` makes of each key's records in a window. Either side may have none.
    #[track_caller]
    pub fn co_group<U: Record, I, F>(
        self,
        group: F,
    ) -> Paired<A, B, Tagged<A, B, W, CoGroup<F, U, false>>>
    where
        I: IntoIterator<Item = U>,
        F: FnMut(Window, &[A::Item], &[B::Item]) -> I + Parameter,
        Tagged<A, B, W, CoGroup<F, U, false>>: Logic,
    {
        self.finish(CoGroup::new(group))
    }

    #[track_caller]
    fn finish<F: Logic>(self, function: F) -> Paired<A, B, Tagged<A, B, W, F>>
    where
        Tagged<A, B, W, F>: Logic,
    {
        let Self { streams, windows } = self;
        let domain = streams.check(&format!("the window of `{}`", F::HINTS.name), windows.domain());
        let (left, right) = streams.0.keyings();
        let logic = WindowOperator {
            function: Whole(function),
            selector: EitherKey(left, right),
            windows,
            options: WindowOptions { domain, ..WindowOptions::new(W::COPY) },
        };
        streams.join(logic).with_semantics(|semantics| {
            semantics.set_buffering(Sensitivity::Order, domain == Domain::Event);
        })
    }
}

impl<A: Stream, B: Stream, W> Described for ConnectedWindows<A, B, W> {
    const STEP: &'static Step = Connected::<(A, B)>::STEP;
}
