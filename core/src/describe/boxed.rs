//! A stream whose type says nothing but its records.

use super::edge::{self, OpenEdge, Taps};
use super::env::{Env, Tail};
use super::fuse::Fuse;
use crate::Record;
use crate::chain::{Discard, Factory, Fanout, Fork, Stage};
use crate::check::{Described, Step};
use crate::exchange::Route;
use crate::key::Unkeyed;
use crate::plan::{Indirection, Input, Location, NodeId, Partitioner};

/// A stream of one plain type, for `if`, loops and fan-out. See [`Stream::boxed`](super::Stream::boxed).
///
/// Each clone reads all the records. A boxed stream that is dropped unused discards its own.
#[derive(derive_more::Debug)]
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
#[debug("BoxStream {{ .. }}")]
pub struct BoxStream<T> {
    env: Env,
    taps: Taps<T>,
}

impl<T: Record> BoxStream<T> {
    /// A stream with the edges of `stream`, and the stage that has to feed it.
    #[track_caller]
    pub(super) fn beside<S>(stream: &S, method: &'static str) -> (Self, Factory<Fanout<T>>)
    where
        S: Fuse<Record = T>,
    {
        let Tail { env, edges, .. } = S::tail(stream);
        let (taps, fanout) = edge::tap(edges, method);
        (Self { env, taps }, fanout)
    }

    /// Erases the type of `stream`, for a call of `method`.
    #[track_caller]
    pub(super) fn of<S: Fuse<Record = T>>(stream: S, method: &'static str) -> Self {
        Self { env: S::tail(&stream).env, taps: S::erase(stream, method) }
    }

    #[track_caller]
    pub(super) fn side(env: &Env, from: NodeId, name: &str, fork: Fork<T>) -> Self {
        if !fork.claim() {
            env.refuse(
                "`split_sides` is called twice for one operator\nhelp: clone the first result",
            );
        }
        let input = Input {
            side_output: Some(name.to_owned()),
            indirections: vec![Indirection { method: "split_sides", location: Location::caller() }],
            ..Input::new(from)
        };
        Self { env: env.share(), taps: vec![(OpenEdge { input, route: Route::BLIND }, fork)] }
    }

    #[track_caller]
    pub(super) fn partitioned(mut self, partitioner: Partitioner, route: &Route<T>) -> Self {
        for (edge, _) in &mut self.taps {
            edge.partition(partitioner, route.clone(), Location::caller());
        }
        self
    }

    #[track_caller]
    pub(super) fn united(mut self, other: Self) -> Self {
        self.env.require_same(&other.env);
        self.taps.extend(other.taps);
        self
    }
}

impl<T> Described for BoxStream<T> {
    const STEP: &'static Step = &Step::Boxed;
}

impl<T: Record> Fuse for BoxStream<T> {
    type Record = T;
    type Keying = Unkeyed;
    type Folded<N: Stage<In = T>> = Discard<T>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        let edges = this.taps.iter().map(|(edge, _)| edge.clone()).collect();
        Tail { env: this.env.share(), edges, keying: Unkeyed }
    }

    fn fold<N: Stage<In = T>>(this: Self, next: Factory<N>) {
        for (position, (_, fork)) in this.taps.iter().enumerate() {
            fork.add_reader(&next, position);
        }
    }

    fn erase(this: Self, _: &'static str) -> Taps<T> {
        this.taps
    }
}

impl<T: Clone + 'static> Clone for BoxStream<T> {
    fn clone(&self) -> Self {
        self.taps.iter().for_each(|(_, fork)| fork.allow_copies());
        Self { env: self.env.share(), taps: self.taps.clone() }
    }
}
