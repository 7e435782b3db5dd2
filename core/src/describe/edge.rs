//! The edges out of a stream, until its consumer is known.

use derive_where::derive_where;

use crate::chain::{Factory, Fanout, Fork};
use crate::exchange::Route;
use crate::plan::{Indirection, Input, Location, Partitioner};

/// An edge that has a producer and waits for its consumer.
#[derive_where(Clone)]
pub struct OpenEdge<T> {
    pub(super) input: Input,
    pub(super) route: Route<T>,
}

impl<T> OpenEdge<T> {
    /// As in Flink, the last partitioner replaces any earlier one.
    pub(super) fn partition(&mut self, partitioner: Partitioner, route: Route<T>, at: Location) {
        self.input.partitioner = Some(partitioner);
        self.input.partitioned_at = Some(at);
        (self.input.is_keyed, self.input.key_function) = (false, route.identity());
        (self.input.keeps_key, self.route) = (false, route);
    }
}

/// Separates what the planner needs of `edges` from what their writers need.
pub(super) fn split<T>(edges: Vec<OpenEdge<T>>) -> (Vec<Input>, Vec<Route<T>>) {
    edges.into_iter().map(|edge| (edge.input, edge.route)).unzip()
}

/// The edges of a stream whose type has been erased, each with the fork that collects its readers.
pub type Taps<T> = Vec<(OpenEdge<T>, Fork<T>)>;

/// Taps on `edges`, and the stage that has to feed them. `method` is the call that asks for them.
#[track_caller]
pub(super) fn tap<T: 'static>(
    mut edges: Vec<OpenEdge<T>>,
    method: &'static str,
) -> (Taps<T>, Factory<Fanout<T>>) {
    let indirection = Indirection { method, location: Location::caller() };
    for edge in &mut edges {
        edge.input.indirections.push(indirection);
    }
    let forks: Vec<_> = edges.iter().map(|_| Fork::new()).collect();
    (edges.into_iter().zip(forks.clone()).collect(), Fork::factory(forks))
}
