//! Describing a job: the typed streams that its body builds, and the [`Program`] that they leave behind.
//!
//! A stream is a nested type, like an iterator. Each call registers its transformation at once,
//! because operator ids depend on the order of creation. The code is put together later, when the
//! stream reaches a sink or an exchange and folds into a chain.

pub mod bind;
mod boxed;
mod branch;
mod configure;
mod connected;
mod edge;
mod env;
mod fuse;
mod gap;
mod joins;
mod late;
mod node;
mod ordered;
mod partition;
mod program;
pub mod registry;
mod split;
mod timeless;
mod versions;
mod windowed;
mod yields;

use std::marker::PhantomData;
use std::time::Duration;

use crate::chain::{BranchStage, Discard, Fanout};
use crate::connector::Sink;
use crate::exchange::Route;
use crate::key::{Borrowed, Computed, HasKey, IsKey, KeyedBy, Selector, Unkeyed};
use crate::operator::window::Assigner;
use crate::operator::{
    AssignTimestamps, Filter, FlatMap, ForEach, KindOf, LogicOf, Map, Operator, ReduceWith,
    RollingReduce,
};
use crate::plan::{Location, Role};
use crate::time::{Timestamp, WatermarkGenerator, Watermarks};
use crate::{Copied, Key, Parameter, Record};
use bind::Bind;
use branch::{Branch, BranchEnd, Forked};
use fuse::Fuse;
use node::{Applied, Ended};
use ordered::Ordered;
use partition::{Exchanged, Forwarded, by};
use timeless::Timeless;
use yields::Yields;

pub use boxed::BoxStream;
pub use configure::Configure;
pub use connected::Connected;
pub use env::Env;
pub use gap::GapEnd;
pub use joins::ConnectedWindows;
pub use node::{Node, Runs};
pub use program::{JobOutcome, Program};
pub use windowed::WindowedStream;

type Bound<Op, T, K> = <KindOf<Op, T> as Bind<LogicOf<Op, T>, T, K>>::Logic;

/// Records on their way through a job. It is sealed: only Chainfuse's own types are streams.
///
/// Write helpers over `impl Stream`, and they are fused with their callers:
///
/// ```
/// # use chainfuse::prelude::*;
/// fn tidy(lines: impl Stream<Item = String>) -> impl Stream<Item = String> {
///     lines.map(|line| line.trim().to_owned()).filter(|line| !line.is_empty())
/// }
///
/// #[job]
/// fn echo(env: &Env) {
///     tidy(env.source(stdin_text())).sink(print());
/// }
/// ```
///
/// Every subtask gets its own clone of a closure, so closures are `Clone + Send + 'static`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a stream",
    note = "streams start at `env.source(..)`"
)]
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
#[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
pub trait Stream: Fuse<Record = <Self as Stream>::Item> {
    /// The records.
    type Item: Record;

    /// Applies an `#[operator]`. A reduce needs a keyed stream, and emits its key's total for
    /// every record.
    #[track_caller]
    fn apply<Op>(self, operator: Op) -> Applied<Self, Bound<Op, Self::Item, Self::Keying>>
    where
        Op: Operator<Self::Item>,
        Op::Kind: Bind<Op::Logic, Self::Item, Self::Keying>,
    {
        let logic = Op::Kind::bind(operator.logic(), Self::tail(&self).into_keying());
        Applied::after(self, logic)
    }

    /// Turns each record into another. A `Result` is data here; an `#[operator]` can fail the job.
    #[track_caller]
    fn map<U, F, Proof>(self, function: F) -> F::Checked<Applied<Self, Map<F, U>>>
    where
        F: FnMut(Self::Item) -> U + Parameter + Yields<U, Proof>,
    {
        F::checked(Applied::after(self, Map::new(function)))
    }

    /// Keeps the records that `keep` accepts.
    #[track_caller]
    fn filter<F>(self, keep: F) -> Applied<Self, Filter<F, Self::Item>>
    where
        F: FnMut(&Self::Item) -> bool + Parameter,
    {
        Applied::after(self, Filter::new(keep))
    }

    /// Turns each record into another, or into none.
    #[track_caller]
    fn filter_map<U, F, Proof>(self, function: F) -> F::Checked<Applied<Self, FlatMap<F, U, true>>>
    where
        F: FnMut(Self::Item) -> Option<U> + Parameter + Yields<U, Proof>,
    {
        F::checked(Applied::after(self, FlatMap::new(function)))
    }

    /// Turns each record into any number of others.
    #[track_caller]
    fn flat_map<U, I, F, Proof>(
        self,
        function: F,
    ) -> F::Checked<Applied<Self, FlatMap<F, U, false>>>
    where
        I: IntoIterator<Item = U>,
        F: FnMut(Self::Item) -> I + Parameter + Yields<U, Proof>,
    {
        F::checked(Applied::after(self, FlatMap::new(function)))
    }

    /// Sends all records with one key to one subtask. The [`Key`] is borrowed from the record; for
    /// any other, see [`key_with`](Self::key_with).
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let totals = collect();
    /// Job::build("totals", |env| {
    ///     env.source(iter([('a', 1), ('a', 2), ('a', 3)]))
    ///         .key_by(|(letter, _)| letter)
    ///         .reduce(|total, next| total.1 += next.1)
    ///         .sink(totals.clone());
    /// })?
    /// .run(Config::new())?;
    /// assert_eq!(totals.take(), [('a', 1), ('a', 3), ('a', 6)]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    #[track_caller]
    fn key_by<K, F, Proof>(self, key: F) -> Exchanged<Self, by::Hash, K::Selector>
    where
        K: IsKey<Borrowed<F, K>, Self::Item, Proof>,
        F: Fn(&Self::Item) -> &K + Parameter,
    {
        let selector = K::admit(Borrowed(key, PhantomData));
        Exchanged::partition(self, &Route::by_key(selector.clone()), selector)
    }

    /// Like [`key_by`](Self::key_by), for a key that is computed. Equal records must give equal keys.
    #[track_caller]
    fn key_with<K, F, Proof>(self, key: F) -> Exchanged<Self, by::Hash, K::Selector>
    where
        K: IsKey<Computed<F, K>, Self::Item, Proof>,
        F: Fn(&Self::Item) -> K + Parameter,
    {
        let selector = K::admit(Computed(key, PhantomData));
        Exchanged::partition(self, &Route::by_key(selector.clone()), selector)
    }

    /// Folds each record into the total of its key, and emits that total.
    #[track_caller]
    fn reduce<F>(
        self,
        function: F,
    ) -> Applied<Self, RollingReduce<ReduceWith<F, Self::Item>, Self::Keying>>
    where
        F: FnMut(&mut Self::Item, Self::Item) + Parameter,
        Self::Keying: HasKey,
        Self::Item: Copied,
    {
        let logic = RollingReduce {
            reduce: ReduceWith::new(function),
            selector: Self::tail(&self).into_keying(),
        };
        Applied::after(self, logic)
    }

    /// Holds each record until the watermark has passed it, and so emits a key's records in the order of their
    /// timestamps. The stream stays keyed.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut sorted = Harness::new(|steps: BoxStream<(u32, char)>| steps.key_by(|(user, _)| user).sort_by_time())?;
    /// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    /// sorted.push(noon + SECOND, (7, 'b'))?;
    /// sorted.push(noon, (7, 'a'))?;
    /// sorted.watermark(noon + MINUTE)?;
    /// assert_eq!(sorted.take_output(), [(7, 'a'), (7, 'b')]);
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    #[track_caller]
    fn sort_by_time(self) -> Ordered<Self, false>
    where
        Self::Keying: HasKey,
    {
        Ordered::in_order(self, Duration::ZERO)
    }

    /// Like [`sort_by_time`](Self::sort_by_time), and drops each record that comes less than `span` of event time
    /// after the last one of its key that has passed.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut unique = Harness::new(|ids: BoxStream<u64>| ids.key_by(|id| id).deduplicate(HOUR))?;
    /// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    /// [0, 59, 60].into_iter().try_for_each(|minutes| unique.push(noon + minutes * MINUTE, 7))?;
    /// unique.finish()?;
    /// assert_eq!(unique.take_output(), [7, 7]);
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    #[track_caller]
    fn deduplicate(self, span: Duration) -> Ordered<Self, true>
    where
        Self::Keying: HasKey,
    {
        Ordered::in_order(self, span)
    }

    /// Cuts each key's records into windows.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let clicks = iter([('a', 1), ('a', 59), ('a', 61)])
    ///     .event_time(|(_, second)| Timestamp::from_millis(1000 * second), Watermarks::bounded(SECOND));
    /// let counts = collect();
    /// Job::build("clicks", |env| {
    ///     env.source(clicks)
    ///         .key_by(|(page, _)| page)
    ///         .window(Tumbling::event_time(MINUTE))
    ///         .count()
    ///         .map(|count| count.value)
    ///         .sink(counts.clone());
    /// })?
    /// .run(Config::new())?;
    /// assert_eq!(counts.take(), [2, 1]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    fn window<W: Assigner<Self::Item>>(self, windows: W) -> WindowedStream<Self, W>
    where
        Self::Keying: HasKey,
    {
        WindowedStream::new(self, windows)
    }

    /// Cuts all the records into windows, in one subtask.
    #[track_caller]
    fn window_all<W: Assigner<Self::Item>>(
        self,
        windows: W,
    ) -> WindowedStream<Exchanged<Self, by::Hash>, W> {
        WindowedStream::new(Exchanged::partition(self, &Route::by_key(Unkeyed), Unkeyed), windows)
    }

    /// Reads each record's timestamp with `time_of`, and derives `watermarks` in place of any so far.
    ///
    /// Each split of the source, such as a file or a partition, has a watermark of its own, as with
    /// [`event_time`](crate::connector::SourceExt::event_time) on the source.
    #[track_caller]
    fn event_time<F, G>(
        self,
        time_of: F,
        watermarks: Watermarks<G>,
    ) -> Applied<Self, AssignTimestamps<Self::Item, F, G>>
    where
        F: FnMut(&Self::Item) -> Timestamp + Parameter,
        G: WatermarkGenerator<Self::Item>,
    {
        let logic = AssignTimestamps::new(time_of, watermarks);
        let timestamps = logic.clone().timestamps();
        Applied::after(self, logic).with_role(Role::EventTime, Some(timestamps))
    }

    /// Keeps this stream from holding back the event time of those that it is connected or united
    /// with. That suits rules and other data that seldom change.
    fn ignore_time(self) -> Timeless<Self> {
        Timeless(self)
    }

    /// Keeps each record in the subtask of the same index, and refuses unequal parallelisms.
    #[track_caller]
    fn forward(self) -> Forwarded<Self> {
        Forwarded { upstream: self, location: Location::caller() }
    }

    /// Deals records out in turn to all subtasks of the next operator, which gives up their order.
    #[track_caller]
    fn rebalance(self) -> Exchanged<Self, by::Rebalance> {
        Exchanged::partition(self, &Route::BLIND, Unkeyed)
    }

    /// Deals records out in turn to this subtask's share of the next operator's subtasks.
    #[track_caller]
    fn rescale(self) -> Exchanged<Self, by::Rescale> {
        Exchanged::partition(self, &Route::BLIND, Unkeyed)
    }

    /// Sends each record to a random subtask.
    #[track_caller]
    fn shuffle(self) -> Exchanged<Self, by::Shuffle> {
        Exchanged::partition(self, &Route::BLIND, Unkeyed)
    }

    /// Sends every record to the first subtask.
    #[track_caller]
    fn global(self) -> Exchanged<Self, by::Global> {
        Exchanged::partition(self, &Route::BLIND, Unkeyed)
    }

    /// Sends a copy of each record to every subtask.
    #[track_caller]
    fn broadcast(self) -> Exchanged<Self, by::Broadcast>
    where
        Self::Item: Copied,
    {
        Exchanged::partition(self, &Route::broadcast(), Unkeyed)
    }

    /// Sends each record to the subtask that `pick` returns for it and the number of subtasks.
    #[track_caller]
    fn partition_custom<F>(self, pick: F) -> Exchanged<Self, by::Custom>
    where
        F: FnMut(&Self::Item, usize) -> usize + Parameter,
    {
        Exchanged::partition(self, &Route::custom(pick), Unkeyed)
    }

    /// Merges two streams of one record type, in no fixed order between them.
    #[track_caller]
    fn union<S: Stream<Item = Self::Item>>(self, other: S) -> Exchanged<Self, by::Union<S>> {
        Exchanged::unite(self, other)
    }

    /// Pairs two streams for an operator with two inputs. Call it again for each further input.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[derive(Clone)]
    /// struct Describe;
    ///
    /// #[operator]
    /// impl Describe {
    ///     #[input]
    ///     fn number(n: u64) -> String {
    ///         format!("the number {n}")
    ///     }
    ///
    ///     #[input]
    ///     fn letter(c: char) -> String {
    ///         format!("the letter {c}")
    ///     }
    /// }
    ///
    /// #[job]
    /// fn describe(env: &Env) {
    ///     env.source(iter(1..=3)).connect(env.source(iter('a'..='c'))).apply(Describe).sink(print());
    /// }
    /// ```
    fn connect<S: Stream>(self, other: S) -> Connected<(Self, S)> {
        Connected((self, other))
    }

    /// Gives `build` a copy of this stream to end in a sink, and goes on with the original.
    ///
    /// If `build` returns the sink, both ways are called directly.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn audit(env: &Env) {
    ///     env.source(iter(0..100_u64))
    ///         .branch(|all| all.filter(|n| n % 10 == 0).for_each(|n| eprintln!("at {n}")))
    ///         .map(|n| n * n)
    ///         .sink(print());
    /// }
    /// ```
    #[track_caller]
    fn branch<End, F>(self, build: F) -> Forked<Self, BranchStage<Self::Item, End::Folded>>
    where
        F: FnOnce(Branch<Self>) -> End,
        End: BranchEnd,
        Self::Item: Copied,
    {
        Forked::branch(self, build)
    }

    /// Returns this stream, which stays fused, and a boxed copy of it.
    #[track_caller]
    fn tee(self) -> (Forked<Self, Fanout<Self::Item>>, BoxStream<Self::Item>)
    where
        Self::Item: Copied,
    {
        Forked::tee(self)
    }

    /// Erases the stream's type, so that it can be chosen by an `if`, grown in a loop, or cloned.
    ///
    /// The plan does not change. A chain costs one indirect call per chunk here, and the compiler
    /// leaves the next edge for the planner to check.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// fn doubled(numbers: impl Stream<Item = u64>, times: usize) -> BoxStream<u64> {
    ///     let mut numbers = numbers.boxed();
    ///     for _ in 0..times {
    ///         numbers = numbers.map(|n| 2 * n).boxed();
    ///     }
    ///     numbers
    /// }
    /// ```
    #[track_caller]
    fn boxed(self) -> BoxStream<Self::Item> {
        BoxStream::of(self, "boxed")
    }

    /// Ends the stream in a connector, or in an `#[operator]` that returns nothing.
    #[track_caller]
    fn sink<S: Sink<Self::Item>>(self, sink: S) -> Ended<Self, S> {
        Ended::after(self, sink)
    }

    /// Ends the stream in a closure.
    #[track_caller]
    fn for_each<F: FnMut(Self::Item) + Parameter>(self, function: F) -> Ended<Self, ForEach<F>> {
        Ended::after(self, ForEach(function))
    }

    /// Ends the stream with no sink. Its operators still run, as they do in Flink.
    fn discard(self) {
        Self::fold(self, Discard::factory());
    }
}

#[diagnostic::do_not_recommend]
impl<S: Fuse> Stream for S {
    type Item = S::Record;
}

/// A stream straight after [`key_by`](Stream::key_by), for the signatures of helpers.
///
/// ```
/// # use chainfuse::prelude::*;
/// fn by_letter(pairs: impl Stream<Item = (char, u64)>) -> impl KeyedStream<Item = (char, u64), Key = char> {
///     pairs.key_by(|(letter, _)| letter)
/// }
///
/// fn totals(pairs: impl KeyedStream<Item = (char, u64)>) -> impl Stream<Item = (char, u64)> {
///     pairs.reduce(|total, next| total.1 += next.1)
/// }
/// ```
pub trait KeyedStream:
    Stream<Keying: HasKey + KeyedBy<<Self as Stream>::Item, <Self as KeyedStream>::Key>>
{
    /// The key.
    type Key: Key;
}

impl<S: Stream, K: Key> KeyedStream for S
where
    S::Keying: HasKey + Selector<S::Item, Key = K> + KeyedBy<S::Item, K>,
{
    type Key = K;
}
