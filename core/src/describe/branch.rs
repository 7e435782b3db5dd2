//! Forks that keep the main stream fused.

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::boxed::BoxStream;
use super::env::Tail;
use super::fuse::Fuse;
use super::node::Ended;
use crate::chain::{BranchStage, Discard, Factory, Fanout, Link, Stage, Tee};
use crate::check::{Described, Step};
use crate::connector::Sink;
use crate::operator::SinkOperator;
use crate::plan::Location;

/// The stream `Up`, a copy of which also goes into the stage `Aside`.
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
pub struct Forked<Up, Aside> {
    upstream: Up,
    aside: Factory<Aside>,
}

impl<Up: Fuse> Forked<Up, Fanout<Up::Record>> {
    #[track_caller]
    pub(super) fn tee(upstream: Up) -> (Self, BoxStream<Up::Record>) {
        let (copy, aside) = BoxStream::beside(&upstream, "tee");
        (Self { upstream, aside }, copy)
    }
}

impl<Up: Fuse, Known: Stage> Forked<Up, BranchStage<Up::Record, Known>> {
    /// The type that `build` returns says what its branch folds into. The fold itself happens
    /// inside `build`, so its result comes out as `Any` and gets that type back here.
    #[track_caller]
    pub(super) fn branch<End>(upstream: Up, build: impl FnOnce(Branch<Up>) -> End) -> Self {
        let (Tail { env, keying, .. }, here) = (Up::tail(&upstream), Location::caller());
        let (erased, fanout) = BoxStream::beside(&upstream, "branch");
        let (folded, first_node) = (Rc::default(), env.node_count());
        build(Branch { erased, selector: keying, folded: Rc::clone(&folded), up: PhantomData });

        let known = folded.take().and_then(|folded| folded.downcast::<Factory<Known>>().ok());
        if known.is_some() {
            env.edit_inputs_from(first_node, |input| {
                input.indirections.retain(|erased| erased.location != here);
            });
        }
        let aside = BranchStage::factory(known.map(|known| *known), fanout);
        Self { upstream, aside }
    }
}

impl<Up: Described, Aside> Described for Forked<Up, Aside> {
    const STEP: &'static Step = &Step::Fork(Up::STEP);
}

impl<Up: Fuse<Record: Clone>, Aside: Stage<In = Up::Record>> Fuse for Forked<Up, Aside> {
    type Record = Up::Record;
    type Keying = Up::Keying;
    type Folded<N: Stage<In = Up::Record>> = Up::Folded<Tee<Up::Record, Aside, N>>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        Up::tail(&this.upstream)
    }

    fn fold<N: Stage<In = Up::Record>>(this: Self, next: Factory<N>) {
        Up::fold(this.upstream, Tee::factory(this.aside, next));
    }
}

/// The copy of the stream `Up` that [`Stream::branch`](super::Stream::branch) hands to its closure.
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
pub struct Branch<Up: Fuse> {
    erased: BoxStream<Up::Record>,
    selector: Up::Keying,
    folded: Rc<Cell<Option<Box<dyn Any>>>>,
    up: PhantomData<fn(Up)>,
}

impl<Up: Fuse> Described for Branch<Up> {
    const STEP: &'static Step = &Step::Branch(Up::STEP);
}

impl<Up: Fuse> Fuse for Branch<Up> {
    type Record = Up::Record;
    type Keying = Up::Keying;
    type Folded<N: Stage<In = Up::Record>> = N;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        Fuse::tail(&this.erased).keyed_by(this.selector.clone())
    }

    fn fold<N: Stage<In = Up::Record>>(this: Self, next: Factory<N>) {
        this.folded.set(Some(Box::new(Factory::<N>::of(next.0.clone()))));
        Fuse::fold(this.erased, next);
    }
}

/// What the closure of a branch returns.
#[diagnostic::on_unimplemented(
    message = "a branch must end in a sink",
    label = "this returns `{Self}`",
    note = "end it with `.sink(..)`, or use `.tee()` to go on with both streams"
)]
pub trait BranchEnd {
    /// The stage that the branch folds into.
    type Folded: Stage;
}

impl BranchEnd for () {
    type Folded = Discard<()>;
}

impl<Up: Fuse, S: Sink<Up::Record>, Set> BranchEnd for Ended<Up, S, Set> {
    type Folded = Up::Folded<Link<Up::Record, SinkOperator<S, Up::Record>, Discard<()>>>;
}
