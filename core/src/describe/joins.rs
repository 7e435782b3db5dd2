//! The joins of two connected, keyed streams.

use std::ops::RangeBounds;

use derive_where::derive_where;

use super::Stream;
use super::connected::{Connected, Joined, StreamTuple};
use super::gap::{self, GapEnd};
use super::node::{Node, Runs};
use super::windowed::KeyOf;
use super::yields::Yields;
use crate::chain::Logic;
use crate::check::{Described, Step};
use crate::key::{HasKey, KeyedBy, Selector};
use crate::operator::join::{AsOfJoin, CoGroup, Either, EitherKey, IntervalJoin, Pairing};
use crate::operator::window::{
    Assigner, Domain, InvalidWindow, Whole, Window, WindowOperator, WindowOptions,
};
use crate::plan::Sensitivity;
use crate::{Parameter, Record};

type Item<S> = <S as Stream>::Item;
type Keying<S> = <S as super::Fuse>::Keying;
type Both<A, B> = Either<Item<A>, Item<B>>;
type Paired<A, B, L> = Node<Joined<(A, B), (Item<A>, Item<B>)>, Runs<L>>;
type Tagged<A, B, S, W, F> = WindowOperator<Both<A, B>, Whole<F>, EitherKey<Keying<A>, S>, W>;
type InInterval<A, B, S, F, U, const LEFT: bool, const RIGHT: bool> =
    Paired<A, B, IntervalJoin<Item<A>, Item<B>, Keying<A>, S, F, U, LEFT, RIGHT>>;

fn name_of<L: Logic>(_: &L) -> &'static str {
    L::HINTS.name
}

#[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
impl<A: Stream, B: Stream> Connected<(A, B)> {
    /// Puts the records of both streams into the same windows, by their common key.
    pub fn window<W: Assigner<Both<A, B>>, S>(self, windows: W) -> ConnectedWindows<A, B, W, S>
    where
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        ConnectedWindows { second: self.selectors().1, streams: self, windows }
    }

    /// Pairs the records of one key whose timestamps are `gap` apart, counted from the first stream's record to the
    /// second's, in `Duration`s or milliseconds. A pair has the later timestamp.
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
    pub fn interval_join<U, End: GapEnd, F, S, Proof>(
        self,
        gap: impl RangeBounds<End>,
        pair: F,
    ) -> F::Checked<InInterval<A, B, S, F, U, false, false>>
    where
        F: FnMut(&A::Item, &B::Item) -> U + Parameter + Yields<U, Proof>,
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        F::checked(self.in_interval(&gap, pair))
    }

    /// Like [`interval_join`](Self::interval_join), and also emits each record of the first stream that has had no partner.
    /// That comes when the watermark has passed its interval, and has the end of the interval as its timestamp.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut paid = Harness::with_two_inputs(|orders: BoxStream<u64>, payments: BoxStream<u64>| {
    ///     let both = orders.key_by(|id| id).connect(payments.key_by(|id| id));
    ///     both.left_interval_join(Duration::ZERO..=HOUR, |id, payment| (*id, payment.is_some()))
    /// })?;
    /// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    /// paid.push(noon, 1)?;
    /// paid.push(noon, 2)?;
    /// paid.push_second(noon + MINUTE, 2)?;
    /// paid.watermark(noon + HOUR)?;
    /// assert_eq!(paid.take_output(), [(2, true), (1, false)]);
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    #[track_caller]
    pub fn left_interval_join<U, End: GapEnd, F, S, Proof>(
        self,
        gap: impl RangeBounds<End>,
        pair: F,
    ) -> F::Checked<InInterval<A, B, S, F, U, true, false>>
    where
        F: FnMut(&A::Item, Option<&B::Item>) -> U + Parameter + Yields<U, Proof>,
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        F::checked(self.in_interval(&gap, pair))
    }

    /// Like [`left_interval_join`](Self::left_interval_join), for the second stream's records without a partner.
    #[track_caller]
    pub fn right_interval_join<U, End: GapEnd, F, S, Proof>(
        self,
        gap: impl RangeBounds<End>,
        pair: F,
    ) -> F::Checked<InInterval<A, B, S, F, U, false, true>>
    where
        F: FnMut(Option<&A::Item>, &B::Item) -> U + Parameter + Yields<U, Proof>,
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        F::checked(self.in_interval(&gap, pair))
    }

    /// Like [`left_interval_join`](Self::left_interval_join), for the records of either stream without a partner.
    #[track_caller]
    pub fn full_interval_join<U, End: GapEnd, F, S, Proof>(
        self,
        gap: impl RangeBounds<End>,
        pair: F,
    ) -> F::Checked<InInterval<A, B, S, F, U, true, true>>
    where
        F: FnMut(Option<&A::Item>, Option<&B::Item>) -> U + Parameter + Yields<U, Proof>,
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        F::checked(self.in_interval(&gap, pair))
    }

    /// Pairs each record of the first stream with the latest of the second that has its key and is not later, if there is
    /// one. That comes when the watermark has passed the record, and has its timestamp.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut priced = Harness::with_two_inputs(|sales: BoxStream<char>, prices: BoxStream<(char, u64)>| {
    ///     let both = sales.key_by(|item| item).connect(prices.key_by(|(item, _)| item));
    ///     both.as_of_join(|_, price| price.map(|(_, cents)| *cents))
    /// })?;
    /// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    /// priced.push(noon - SECOND, 'a')?;
    /// priced.push(noon + SECOND, 'a')?;
    /// priced.push_second(noon, ('a', 250))?;
    /// priced.finish()?;
    /// assert_eq!(priced.take_output(), [None, Some(250)]);
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    #[track_caller]
    pub fn as_of_join<U, F, S, Proof>(
        self,
        pair: F,
    ) -> F::Checked<Paired<A, B, AsOfJoin<A::Item, B::Item, A::Keying, S, F, U>>>
    where
        F: FnMut(&A::Item, Option<&B::Item>) -> U + Parameter + Yields<U, Proof>,
        A::Keying: HasKey,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        self.check("the call of `as_of_join`", Ok(Domain::Event));
        let logic = AsOfJoin::new(self.selectors(), pair);
        F::checked(self.in_event_time(logic))
    }

    #[track_caller]
    fn in_interval<U: Record, End: GapEnd, F, S, const LEFT: bool, const RIGHT: bool>(
        self,
        gap: &impl RangeBounds<End>,
        pair: F,
    ) -> InInterval<A, B, S, F, U, LEFT, RIGHT>
    where
        F: Pairing<A::Item, B::Item, U, LEFT, RIGHT>,
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        let gap = gap::inclusive(gap);
        let logic = IntervalJoin::new(self.selectors(), pair, *gap.as_ref().unwrap_or(&(0, 0)));
        self.check(&format!("the interval of `{}`", name_of(&logic)), gap.map(|_| Domain::Event));
        self.in_event_time(logic)
    }

    fn selectors<S>(&self) -> (A::Keying, S)
    where
        B::Keying: KeyedBy<B::Item, KeyOf<A>, Matched = S>,
        S: Selector<B::Item, Key = KeyOf<A>>,
    {
        let (first, second) = self.0.keyings();
        (first, second.matched())
    }

    #[track_caller]
    fn in_event_time<L: Logic>(self, logic: L) -> Paired<A, B, L> {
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
pub struct ConnectedWindows<A, B: Stream, W, S = Keying<B>> {
    streams: Connected<(A, B)>,
    /// The selector of the second.
    second: S,
    windows: W,
}

#[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
impl<A: Stream, B: Stream, W: Assigner<Both<A, B>>, S: Selector<B::Item, Key = KeyOf<A>>>
    ConnectedWindows<A, B, W, S>
{
    /// Emits what `pair` makes of every two records that share a key and a window.
    #[track_caller]
    pub fn join<U, F, Proof>(
        self,
        pair: F,
    ) -> F::Checked<Paired<A, B, Tagged<A, B, S, W, CoGroup<F, U, true>>>>
    where
        F: FnMut(&A::Item, &B::Item) -> U + Parameter + Yields<U, Proof>,
    {
        F::checked(self.finish(CoGroup::new(pair)))
    }

    /// Emits what `group` makes of each key's records in a window. Either side may have none.
    #[track_caller]
    pub fn co_group<U, I, F, Proof>(
        self,
        group: F,
    ) -> F::Checked<Paired<A, B, Tagged<A, B, S, W, CoGroup<F, U, false>>>>
    where
        I: IntoIterator<Item = U>,
        F: FnMut(Window, &[A::Item], &[B::Item]) -> I + Parameter + Yields<U, Proof>,
    {
        F::checked(self.finish(CoGroup::new(group)))
    }

    #[track_caller]
    fn finish<F: Logic>(self, function: F) -> Paired<A, B, Tagged<A, B, S, W, F>>
    where
        Tagged<A, B, S, W, F>: Logic,
    {
        let Self { streams, second, windows } = self;
        let domain = streams.check(&format!("the window of `{}`", F::HINTS.name), windows.domain());
        let logic = WindowOperator {
            function: Whole(function),
            selector: EitherKey(streams.0.keyings().0, second),
            windows,
            options: WindowOptions { domain, ..WindowOptions::new(W::COPY) },
        };
        streams.join(logic).with_semantics(|semantics| {
            semantics.set_buffering(Sensitivity::Order, domain == Domain::Event);
        })
    }
}

impl<A: Stream, B: Stream, W, S> Described for ConnectedWindows<A, B, W, S> {
    const STEP: &'static Step = Connected::<(A, B)>::STEP;
}
