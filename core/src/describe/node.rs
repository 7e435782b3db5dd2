//! Streams that end in a source, an operator or a sink.

use std::fmt;
use std::marker::PhantomData;

use super::env::Env;
use super::fuse::{self, Fuse, OpenEdge};
use crate::chain::{Blueprint, Edges, Entry, Link, Rejected};
use crate::check::{Described, Overrides, Step};
use crate::connector::{Sink, Sinking, Source};
use crate::fusion::{Discard, Factory, Fork, Recipe, Route, Sides, Stage};
use crate::key::Unkeyed;
use crate::operator::{Logic, Needs, Process};
use crate::plan::{Input, NodeId, NodeKind, Role, Semantics, Transformation};
use crate::record::Original;
use crate::rules::Hints;
use crate::snapshot::DeclaredState;

/// A node of the job that is being described.
pub struct Handle {
    pub(super) env: Env,
    pub(super) node: NodeId,
    /// The scope that it was created in.
    pub(super) uid_prefix: String,
}

impl Handle {
    /// Adds a node with one input.
    #[track_caller]
    #[inline(never)]
    fn reading<T>(
        env: &Env,
        edges: Vec<OpenEdge<T>>,
        kind: NodeKind,
        hints: &Hints<'_>,
        needs: Needs,
        states: Vec<DeclaredState>,
    ) -> Self {
        env.add(kind, hints, needs, states, vec![fuse::split(edges).0])
    }

    /// Puts the operator in front of `next`, and notes how to start a chain with it.
    #[inline(never)]
    pub(super) fn enter(
        self,
        operator: Blueprint,
        next: Recipe,
        entry: fn(Recipe) -> Entry,
    ) -> (NodeId, Recipe) {
        let recipe = operator.followed_by(next);
        self.env.set_entry(self.node, entry(recipe.clone()));
        (self.node, recipe)
    }

    pub(super) fn edit(&self, edit: impl FnOnce(&mut Transformation)) {
        self.env.edit(self.node, edit);
    }

    pub(super) fn set_uid(&self, uid: &str) {
        // A prefix must not hide an empty uid from the planner.
        let prefix = if uid.is_empty() { "" } else { &self.uid_prefix };
        self.edit(|node| node.options.uid = Some(format!("{prefix}{uid}")));
    }

    pub(super) fn edges<T: 'static>(&self) -> Vec<OpenEdge<T>> {
        vec![OpenEdge { input: Input::new(self.node), route: Route::BLIND }]
    }
}

/// The stream out of a source or an operator, whose options can still be [set](super::Configure).
///
/// `Up` is the stream before it, `Body` what it runs, and `Set` the options set so far. They may
/// change in any release, so write `impl Stream` for it.
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
pub struct Node<Up, Body, Set = ()> {
    pub(super) upstream: Up,
    pub(super) body: Body,
    pub(super) handle: Handle,
    set: PhantomData<Set>,
}

/// What comes before a source.
#[derive(Default)]
pub struct Start {
    /// The readers of what the source rejects, once that has been split off.
    pub(super) rejected: Option<Fork<Rejected>>,
}

/// The stream out of the operator `L`.
pub type Applied<Up, L> = Node<Up, Runs<L>>;

/// The operator `L`, of which only the type is here.
pub struct Runs<L>(pub(super) Blueprint, PhantomData<fn(L)>);

impl<L: Logic> Runs<L> {
    pub(super) fn new(node: NodeId, logic: L) -> Self {
        Self(
            Blueprint {
                node,
                logic: Original::new(Box::new(logic)),
                sides: Recipe::new(L::Sides::forks()),
            },
            PhantomData,
        )
    }
}

impl<Up, Body, Set> Node<Up, Body, Set> {
    pub(super) fn new(handle: Handle, upstream: Up, body: Body) -> Self {
        Self { upstream, body, handle, set: PhantomData }
    }

    pub(super) fn with_semantics(self, edit: impl FnOnce(&mut Semantics)) -> Self {
        self.handle.edit(|node| edit(&mut node.semantics));
        self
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
        let handle = Handle::reading(
            Up::env(&upstream),
            Up::edges(&upstream),
            kind,
            &L::HINTS,
            L::NEEDS,
            logic.states(),
        );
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

    fn env(this: &Self) -> &Env {
        &this.handle.env
    }

    fn keying(_: &Self) -> Unkeyed {
        Unkeyed
    }

    fn edges(this: &Self) -> Vec<OpenEdge<S::Item>> {
        this.handle.edges()
    }

    fn fold<N: Stage<In = S::Item>>(this: Self, next: Factory<N>) {
        let Handle { env, node, .. } = this.handle;
        env.set_entry(node, Entry::source(node, this.body, this.upstream.rejected, next));
    }
}

impl<Up: Described, L: Logic, Set: Overrides> Described for Node<Up, Runs<L>, Set> {
    const STEP: &'static Step = &Step::Node(Set::SET.applied_to(L::HINTS), &[Up::STEP]);
}

impl<Up: Fuse, L: Process<Up::Record>, Set: Overrides> Fuse for Node<Up, Runs<L>, Set> {
    type Record = L::Out;
    type Keying = Unkeyed;
    type Folded<N: Stage<In = L::Out>> = Up::Folded<Link<Up::Record, L, N>>;

    fn env(this: &Self) -> &Env {
        &this.handle.env
    }

    fn keying(_: &Self) -> Unkeyed {
        Unkeyed
    }

    fn edges(this: &Self) -> Vec<OpenEdge<L::Out>> {
        this.handle.edges()
    }

    #[inline(never)]
    fn fold<N: Stage<In = L::Out>>(this: Self, next: Factory<N>) {
        let Self { upstream, body, handle, .. } = this;
        let operator = handle.enter(body.0, next.0, Entry::operator::<(Up::Record,), L, N>);
        let link = link(Up::edges(&upstream), operator);
        Up::fold::<Link<Up::Record, L, N>>(upstream, Factory::of(link));
    }
}

/// The recipe of the links from `edges` to an operator.
#[inline(never)]
fn link<T: 'static>(edges: Vec<OpenEdge<T>>, (to, operator): (NodeId, Recipe)) -> Recipe {
    Recipe::new(Edges { to, routes: fuse::split(edges).1, operator })
}

/// A stream that has ended in the sink `S`, whose options can still be [set](super::Configure).
pub struct Ended<Up, S, Set = ()> {
    pub(super) handle: Handle,
    pub(super) types: PhantomData<fn(Up, S, Set)>,
}

impl<Up: Fuse, S: Sink<Up::Record>> Ended<Up, S> {
    #[track_caller]
    pub(super) fn after(upstream: Up, sink: S) -> Self {
        Up::env(&upstream).note_path("write to", sink.path());
        let node = Applied::of_kind(NodeKind::Sink, upstream, Sinking(sink, PhantomData));
        let Handle { env, node: id, uid_prefix } = &node.handle;
        let handle = Handle { env: env.share(), node: *id, uid_prefix: uid_prefix.clone() };
        Fuse::fold(node, Discard::factory());
        Self { handle, types: PhantomData }
    }
}

impl<Up: Fuse, S: Sink<Up::Record>, Set: Overrides> Described for Ended<Up, S, Set> {
    const STEP: &'static Step = &Step::Node(Set::SET.applied_to(S::HINTS), &[Up::STEP]);
}

impl<Up, Body, Set> fmt::Debug for Node<Up, Body, Set> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").finish_non_exhaustive()
    }
}
