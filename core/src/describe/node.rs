//! Streams that end in a source, an operator or a sink.

use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;

use derive_where::derive_where;

use super::edge;
use super::env::{Env, NodeRef, Tail};
use super::fuse::Fuse;
use crate::chain::{
    Discard, Factory, Fork, HeadFactory, Link, LinkRecipe, Logic, Needs, OperatorFactory,
    OperatorRecipe, Process, Recipe, Rejected, Sides, Stage, source_factory, states_of_source,
};
use crate::check::{Described, Overrides, Step};
use crate::connector::{Sink, Source};
use crate::key::Unkeyed;
use crate::operator::SinkOperator;
use crate::plan::{NodeId, NodeKind, Role, Semantics};
use crate::record::AnyTemplate;
use crate::time::Timestamps;

/// The stream out of a source or an operator, whose options can still be [set](super::Configure).
///
/// `Up` is the stream before it, `Body` what it runs, and `Set` the options set so far. They may
/// change in any release, so write `impl Stream` for it.
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct Node<Up, Body, Set = ()> {
    pub(super) upstream: Up,
    pub(super) body: Body,
    pub(super) handle: NodeRef,
    set: PhantomData<Set>,
}

/// Stands in for the stream before a source.
#[derive(Default)]
pub struct Start {
    /// The readers of what the source rejects, once that has been split off.
    pub(super) rejected: Option<Fork<Rejected>>,
}

/// The stream out of the operator `L`.
pub type Applied<Up, L> = Node<Up, Runs<L>>;

/// The body of a node that runs the operator `L`. Its value is erased, so that less code is generic.
pub struct Runs<L>(pub(super) OperatorRecipe, PhantomData<fn(L)>);

impl<L: Logic> Runs<L> {
    pub(super) fn new(node: NodeId, logic: L) -> Self {
        Self(
            OperatorRecipe {
                node,
                logic: AnyTemplate::new(Box::new(logic)),
                sides: Recipe::new(L::Sides::forks()),
            },
            PhantomData,
        )
    }
}

impl<Up, Body, Set> Node<Up, Body, Set> {
    pub(super) fn new(handle: NodeRef, upstream: Up, body: Body) -> Self {
        Self { upstream, body, handle, set: PhantomData }
    }

    /// For a node in that `role` which may give its records `timestamps`.
    pub(super) fn with_role<T>(self, role: Role, timestamps: Option<Timestamps<T>>) -> Self {
        self.handle.edit(|node| {
            node.timed = timestamps.is_some();
            node.semantics.role = role;
            node.semantics.watermark_lag = timestamps.as_ref().and_then(Timestamps::lag);
            node.semantics.detects_idleness = timestamps.is_some_and(|it| it.detects_idleness());
        });
        self
    }

    pub(super) fn with_semantics(self, edit: impl FnOnce(&mut Semantics)) -> Self {
        self.handle.edit(|node| edit(&mut node.semantics));
        self
    }
}

impl Env {
    /// Starts a stream from a connector or from an `#[operator]` that returns an iterator.
    #[track_caller]
    pub fn source<S: Source>(&self, source: S) -> Node<Start, S> {
        let (hints, states) = (S::HINTS.of_source(S::PARALLEL), states_of_source(&source));
        let handle = self.add(NodeKind::Source, &hints, Needs::NOTHING, states, Vec::new());
        self.note_path("read", source.path());
        let role = Role::Source { splits: source.split_order(), is_ordered: S::ORDERED };
        let (timestamps, is_endless) = (source.timestamps(), source.is_endless());
        let node = Node::new(handle, Start::default(), source).with_role(role, timestamps);
        node.with_semantics(|semantics| semantics.is_endless = is_endless)
    }
}

impl<S: Source, Set> Node<Start, S, Set> {
    /// Does what [`unordered`](crate::connector::SourceExt::unordered) on the source itself does.
    pub fn unordered(self) -> Self {
        let role = Role::Source { splits: self.body.split_order(), is_ordered: false };
        self.with_semantics(|semantics| semantics.role = role)
    }
}

impl<Up: Fuse, L: Process<Up::Record>> Applied<Up, L> {
    #[track_caller]
    pub(super) fn after(upstream: Up, logic: L) -> Self {
        Self::of_kind(NodeKind::Operator, upstream, logic)
    }

    #[track_caller]
    #[inline(never)]
    fn of_kind(kind: NodeKind, upstream: Up, logic: L) -> Self {
        let handle = Up::tail(&upstream).add_reader(kind, &L::HINTS, L::NEEDS, logic.states());
        let body = Runs::new(handle.node, logic);
        Self::new(handle, upstream, body)
    }
}

impl<S: Source, Set: Overrides> Described for Node<Start, S, Set> {
    const STEP: &'static Step =
        &Step::Node(Set::SET.applied_to(S::HINTS.of_source(S::PARALLEL)), &[]);
}

impl<S: Source, Set: Overrides> Fuse for Node<Start, S, Set> {
    type Record = S::Item;
    type Keying = Unkeyed;
    type Folded<N: Stage<In = S::Item>> = N;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        this.handle.tail()
    }

    fn fold<N: Stage<In = S::Item>>(this: Self, next: Factory<N>) {
        let NodeRef { env, node, .. } = this.handle;
        let factory = source_factory(node, this.body, this.upstream.rejected, next);
        env.set_head(node, HeadFactory::Source(factory));
    }
}

impl<Up: Described, L: Logic, Set: Overrides> Described for Node<Up, Runs<L>, Set> {
    const STEP: &'static Step = &Step::Node(Set::SET.applied_to(L::HINTS), &[Up::STEP]);
}

impl<Up: Fuse, L: Process<Up::Record>, Set: Overrides> Fuse for Node<Up, Runs<L>, Set> {
    type Record = L::Out;
    type Keying = Unkeyed;
    type Folded<N: Stage<In = L::Out>> = Up::Folded<Link<Up::Record, L, N>>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        this.handle.tail()
    }

    #[inline(never)]
    fn fold<N: Stage<In = L::Out>>(this: Self, next: Factory<N>) {
        let Self { upstream, body, handle, .. } = this;
        let operator = handle.place(body.0, next.0, OperatorFactory::new::<(Up::Record,), L, N>);
        let link = link(Up::tail(&upstream), operator);
        Up::fold::<Link<Up::Record, L, N>>(upstream, Factory::of(link));
    }
}

/// The recipe of the links from the `tail` of a stream to an operator.
#[inline(never)]
fn link<T: 'static, K>(tail: Tail<T, K>, operator: Recipe) -> Recipe {
    Recipe::new(LinkRecipe { routes: edge::split(tail.edges).1, operator })
}

/// A stream that has ended in the sink `S`, whose options can still be [set](super::Configure).
pub struct Ended<Up, S, Set = ()> {
    pub(super) handle: NodeRef,
    pub(super) types: PhantomData<fn(Up, S, Set)>,
}

impl<Up: Fuse, S: Sink<Up::Record>> Ended<Up, S> {
    #[track_caller]
    pub(super) fn after(upstream: Up, sink: S) -> Self {
        Up::tail(&upstream).env.note_path("write to", sink.path());
        let copy = sink.clone();
        let node = Applied::of_kind(NodeKind::Sink, upstream, SinkOperator(sink, PhantomData));
        let NodeRef { env, node: id, uid_prefix } = &node.handle;
        env.edit(*id, |sink| sink.semantics.depends_on_order = copy.depends_on_order());
        env.note_sink(*id, Arc::new(Mutex::new(move || copy.check())));
        let handle = NodeRef { env: env.share(), node: *id, uid_prefix: uid_prefix.clone() };
        Fuse::fold(node, Discard::factory());
        Self { handle, types: PhantomData }
    }
}

impl<Up: Fuse, S: Sink<Up::Record>, Set: Overrides> Described for Ended<Up, S, Set> {
    const STEP: &'static Step = &Step::Node(Set::SET.applied_to(S::HINTS), &[Up::STEP]);
}
