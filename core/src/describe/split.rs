//! Side outputs and failed records as streams of their own.

use std::any::TypeId;

use super::boxed::BoxStream;
use super::env::Env;
use super::fuse::Fuse;
use super::node::{Node, Runs, Start};
use super::timeless::Timeless;
use crate::Record;
use crate::chain::{Fork, Logic, Sides};
use crate::connector::Source;
use crate::operator::Fallible;
use crate::plan::NodeId;
use crate::record::Failed;
use crate::tuples::for_each_tuple;

impl<S: Source, Set> Node<Start, S, Set> {
    /// Returns this stream, and the text that its source cannot make a record of. That then no
    /// longer fails the job. It has no timestamp, and holds no time back.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn numbers(env: &Env) {
    ///     let (numbers, garbled) = env.source(files("in").json_lines::<u64>()).split_failed();
    ///     numbers.sink(print());
    ///     garbled.sink(file_sink("garbled").json_lines());
    /// }
    /// ```
    #[track_caller]
    pub fn split_failed(mut self) -> (Self, Timeless<BoxStream<Failed<String>>>) {
        let fork = self.upstream.rejected.get_or_insert_with(Fork::new).clone();
        let rejected = BoxStream::side(&self.handle.env, self.handle.node, "failed", fork);
        (self, Timeless(rejected))
    }
}

impl<Up, L: Logic, Set> Node<Up, Runs<L>, Set> {
    /// Returns this stream, then one for each `#[side]` argument of its operator, in their order.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[operator]
    /// fn parse(text: String, #[side] garbled: &mut impl Emit<String>) -> Option<u64> {
    ///     text.parse().map_err(|_| garbled.emit(text)).ok()
    /// }
    ///
    /// #[job]
    /// fn numbers(env: &Env) {
    ///     let (numbers, garbled) = env.source(stdin_text()).apply(parse()).split_sides();
    ///     numbers.sink(print());
    ///     garbled.for_each(|text| eprintln!("not a number: {text}"));
    /// }
    /// ```
    #[track_caller]
    pub fn split_sides(self) -> <L::Sides as SplitSides<L>>::With<Self>
    where
        L::Sides: SplitSides<L>,
    {
        let (env, node) = (self.handle.env.share(), self.handle.node);
        let forks = self.body.0.sides.clone();
        L::Sides::split(self, &env, node, forks.get())
    }

    /// Returns this stream, and the records for which its operator returns an error. Those then no
    /// longer fail the job. The operator has to take its record as `&T`.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[operator]
    /// fn parse(text: &str) -> Result<u64, std::num::ParseIntError> {
    ///     text.parse()
    /// }
    ///
    /// #[job]
    /// fn numbers(env: &Env) {
    ///     let (numbers, garbled) = env.source(stdin_text()).apply(parse()).split_failed();
    ///     numbers.sink(print());
    ///     garbled.for_each(|failed| eprintln!("{:?}: {}", failed.input, failed.error));
    /// }
    /// ```
    #[track_caller]
    #[allow(clippy::type_complexity, reason = "callers write `impl Stream`")]
    pub fn split_failed<Catching>(
        self,
    ) -> (Node<Up, Runs<Catching>, Set>, BoxStream<Failed<Up::Record>>)
    where
        Up: Fuse,
        L: Fallible<Up::Record, Catching = Catching>,
        Catching: Logic<Sides = (Failed<Up::Record>,)>,
    {
        self.__with_logic(L::catching).split_sides()
    }

    /// Replaces the operator. Side outputs that have been split off stay connected.
    #[doc(hidden)]
    pub fn __with_logic<New: Logic>(
        self,
        change: impl FnOnce(L) -> New,
    ) -> Node<Up, Runs<New>, Set> {
        let old = self.body.0;
        let mut body = Runs::new(self.handle.node, change(old.logic.copy()));
        if TypeId::of::<New::Sides>() == TypeId::of::<L::Sides>() {
            body.0.sides = old.sides;
        }
        Node::new(self.handle, self.upstream, body)
    }
}

/// Side outputs as streams.
#[diagnostic::on_unimplemented(
    message = "`{L}` has no side output",
    note = "give it an argument `#[side] name: &mut impl Emit<T>`"
)]
pub trait SplitSides<L: Logic>: Sides {
    /// `Main`, followed by a stream for each side output.
    type With<Main>;

    /// Makes a stream of each fork.
    #[track_caller]
    fn split<Main>(main: Main, env: &Env, node: NodeId, forks: &Self::Forks) -> Self::With<Main>;
}

macro_rules! split_sides {
    ($($side:ident $index:tt),*) => {
        #[diagnostic::do_not_recommend]
        impl<L: Logic<Sides = Self>, $($side: Record),*> SplitSides<L> for ($($side,)*) {
            type With<Main> = (Main, $(BoxStream<$side>),*);

            fn split<Main>(main: Main, env: &Env, node: NodeId, forks: &Self::Forks) -> Self::With<Main> {
                (main, $(BoxStream::side(env, node, L::SIDE_NAMES[$index], forks.$index.clone())),*)
            }
        }
    };
}

for_each_tuple!(split_sides);
