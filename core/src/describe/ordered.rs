//! A keyed stream whose records have been put into the order of time, and keep their key.

use std::time::Duration;

use super::edge;
use super::env::Tail;
use super::fuse::Fuse;
use super::node::{Applied, Node, Runs};
use crate::chain::{Factory, Logic, Process, Stage};
use crate::check::{Described, Overrides, Step};
use crate::exchange::Route;
use crate::operator::InOrder;
use crate::operator::window::{Domain, check_length};
use crate::plan::Sensitivity;
use crate::time::millis;

/// The stream `Up`, in front of an operator that passes its records on as they are.
pub struct KeepingKey<Up>(Up);

/// The stream out of `sort_by_time`, or of `deduplicate` if it `DEDUPLICATES`.
pub type Ordered<Up, const DEDUPLICATES: bool> =
    Node<KeepingKey<Up>, Runs<InOrder<<Up as Fuse>::Record, <Up as Fuse>::Keying, DEDUPLICATES>>>;

impl<Up: Fuse, const DEDUPLICATES: bool> Ordered<Up, DEDUPLICATES> {
    #[track_caller]
    pub(super) fn in_order(upstream: Up, span: Duration) -> Self {
        let Tail { env, edges, keying } = Up::tail(&upstream);
        let is_timed = env.are_timed(&edge::split(edges).0);
        let length = if DEDUPLICATES { check_length("span", span) } else { Ok(()) };
        if let Err(problem) = length.and_then(|()| Domain::Event.check(0, is_timed)) {
            let name = InOrder::<Up::Record, Up::Keying, DEDUPLICATES>::HINTS.name;
            env.refuse(&format!("the call of `{name}` is invalid: {problem}"));
        }
        let Node { upstream, body, handle, .. } =
            Applied::after(upstream, InOrder::new(keying, millis(span)));
        Self::new(handle, KeepingKey(upstream), body)
            .with_semantics(|semantics| semantics.set_buffering(Sensitivity::Order, true))
    }
}

impl<Up: Described> Described for KeepingKey<Up> {
    const STEP: &'static Step = Up::STEP;
}

impl<Up: Fuse, L: Process<Up::Record, Out = Up::Record>, Set: Overrides> Fuse
    for Node<KeepingKey<Up>, Runs<L>, Set>
{
    type Record = Up::Record;
    type Keying = Up::Keying;
    type Folded<N: Stage<In = Up::Record>> = <Applied<Up, L> as Fuse>::Folded<N>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        let keying = Up::tail(&this.upstream.0).into_keying();
        let mut tail = this.handle.tail().keyed_by(keying.clone());
        for edge in &mut tail.edges {
            (edge.input.keeps_key, edge.route) = (true, Route::by_key(keying.clone()));
        }
        tail
    }

    fn fold<N: Stage<In = Up::Record>>(this: Self, next: Factory<N>) {
        Fuse::fold(Applied::<Up, L>::new(this.handle, this.upstream.0, this.body), next);
    }
}
