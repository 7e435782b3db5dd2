//! Streams whose edges have a partitioner, or are united.

use std::marker::PhantomData;

use super::boxed::BoxStream;
use super::edge::Taps;
use super::env::Tail;
use super::fuse::Fuse;
use crate::chain::{Factory, Fanout, Stage};
use crate::check::{Described, Step};
use crate::exchange::Route;
use crate::key::{Selector, Unkeyed};
use crate::plan::{Location, Partitioner};

/// The partitioners that always cut, and the union, as types.
pub mod by {
    use super::{Described, Exchanged, Fuse, Partitioner, Step};

    macro_rules! partitioners {
        ($($name:ident),*) => {$(
            #[doc = concat!("[`Partitioner::", stringify!($name), "`].")]
            #[derive(Debug)]
            pub struct $name;

            impl<Up: Fuse, K> Described for Exchanged<Up, $name, K> {
                const STEP: &'static Step = &Step::Partition(Partitioner::$name, Up::STEP);
            }
        )*};
    }

    partitioners!(Rebalance, Rescale, Hash, Broadcast, Shuffle, Global, Custom);

    /// A union with the stream `Other`.
    #[derive(Debug)]
    pub struct Union<Other>(Other);
}

/// The stream `Up` behind a cut, made `By` a partitioner or a union.
///
/// Nothing is fused across it, so `Up` is erased and stays in the type only to be checked.
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
pub struct Exchanged<Up: Fuse, By, K = Unkeyed> {
    erased: BoxStream<Up::Record>,
    selector: K,
    by: PhantomData<fn(By)>,
}

impl<Up: Fuse, By, K> Exchanged<Up, By, K>
where
    Self: Described,
{
    #[track_caller]
    pub(super) fn partition(upstream: Up, route: &Route<Up::Record>, selector: K) -> Self {
        let Step::Partition(by, _) = *Self::STEP else {
            unreachable!("a union is made by `unite`")
        };
        let erased = BoxStream::of(upstream, by.method()).partitioned(by, route);
        Self { erased, selector, by: PhantomData }
    }
}

impl<Up: Fuse, Other: Fuse<Record = Up::Record>> Exchanged<Up, by::Union<Other>> {
    #[track_caller]
    pub(super) fn unite(first: Up, second: Other) -> Self {
        let erased = BoxStream::of(first, "union").united(BoxStream::of(second, "union"));
        Self { erased, selector: Unkeyed, by: PhantomData }
    }
}

impl<Up: Fuse, Other: Described> Described for Exchanged<Up, by::Union<Other>> {
    const STEP: &'static Step = &Step::Union(Up::STEP, Other::STEP);
}

impl<Up: Fuse, By, K: Selector<Up::Record>> Fuse for Exchanged<Up, By, K>
where
    Self: Described,
{
    type Record = Up::Record;
    type Keying = K;
    type Folded<N: Stage<In = Up::Record>> = Up::Folded<Fanout<Up::Record>>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        let mut tail = Fuse::tail(&this.erased).keyed_by(this.selector.clone());
        for edge in &mut tail.edges {
            edge.input.is_keyed = matches!(*Self::STEP, Step::Partition(Partitioner::Hash, _));
        }
        tail
    }

    fn fold<N: Stage<In = Up::Record>>(this: Self, next: Factory<N>) {
        Fuse::fold(this.erased, next);
    }

    fn erase(this: Self, method: &'static str) -> Taps<Up::Record> {
        Fuse::erase(this.erased, method)
    }
}

/// The stream `Up` with an explicit forward edge, which may still be fused.
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
pub struct Forwarded<Up> {
    pub(super) upstream: Up,
    pub(super) location: Location,
}

impl<Up: Described> Described for Forwarded<Up> {
    const STEP: &'static Step = &Step::Partition(Partitioner::Forward, Up::STEP);
}

impl<Up: Fuse> Fuse for Forwarded<Up> {
    type Record = Up::Record;
    type Keying = Unkeyed;
    type Folded<N: Stage<In = Up::Record>> = Up::Folded<N>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        let mut tail = Up::tail(&this.upstream);
        for edge in &mut tail.edges {
            edge.partition(Partitioner::Forward, Route::BLIND, this.location);
        }
        tail.keyed_by(Unkeyed)
    }

    fn fold<N: Stage<In = Up::Record>>(this: Self, next: Factory<N>) {
        Up::fold(this.upstream, next);
    }
}
