//! A stream that takes no part in event time.

use super::env::Tail;
use super::fuse::Fuse;
use crate::chain::{ChainBuilder, Factory, Recipe, Stage};
use crate::check::{Described, Step};
use crate::record::Chunk;
use crate::task::{Flow, Signal};
use crate::time::Mark;

/// The stream `Up` without its watermarks. See [`Stream::ignore_time`](super::Stream::ignore_time).
#[must_use = "a stream does nothing until it reaches `.sink(..)`"]
pub struct Timeless<Up>(pub(super) Up);

impl<Up: Described> Described for Timeless<Up> {
    const STEP: &'static Step = Up::STEP;
}

impl<Up: Fuse> Fuse for Timeless<Up> {
    type Record = Up::Record;
    type Keying = Up::Keying;
    type Folded<N: Stage<In = Up::Record>> = Up::Folded<ForeverIdle<N>>;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        let mut tail = Up::tail(&this.0);
        for edge in &mut tail.edges {
            edge.input.ignores_time = true;
        }
        tail
    }

    fn fold<N: Stage<In = Up::Record>>(this: Self, next: Factory<N>) {
        Up::fold::<ForeverIdle<N>>(this.0, Factory::of(next.0));
    }
}

/// Tells the stage `N` once that its stream is idle, and nothing more of time.
pub struct ForeverIdle<N>(N);

impl<N: Stage> Stage for ForeverIdle<N> {
    type In = N::In;

    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self {
        Self(N::build(recipe, position, builder))
    }

    fn push(&mut self, chunk: &mut Chunk<N::In>) -> Flow {
        self.0.push(chunk)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match signal {
            Signal::Restore => {
                self.0.signal(signal).and_then(|()| self.0.signal(Signal::Mark(Mark::Idle)))
            }
            Signal::Mark(mark) if !matches!(mark, Mark::Split(_)) => Ok(()),
            _ => self.0.signal(signal),
        }
    }
}
