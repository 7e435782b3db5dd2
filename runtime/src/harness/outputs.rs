//! The streams that a test looks at: one, or one with its side outputs.

use std::sync::mpsc::{self, Sender};

use chainfuse_core::Record;
use chainfuse_core::describe::Stream;

use super::ends::{Capture, Emitted};

/// Removes the records that have come out of the side outputs so far.
pub type TakeSides<Sides> = Box<dyn Fn() -> Sides>;

/// What the closure of a [`Harness`](super::Harness) returns. `Kind` is inferred.
#[diagnostic::on_unimplemented(
    message = "a harness cannot look at `{Self}`",
    note = "return a stream, or the tuple of `split_late`, `split_sides` or `split_failed`"
)]
pub trait Outputs<Kind> {
    /// The records of the main stream.
    type Main: Record;
    /// A `Vec` for the side output, or a tuple of them.
    type Sides;

    /// Ends each of the streams in the test.
    fn capture(self, main: Sender<Emitted<Self::Main>>) -> TakeSides<Self::Sides>;
}

impl<S: Stream> Outputs<()> for S {
    type Main = S::Item;
    type Sides = ();

    fn capture(self, main: Sender<Emitted<S::Item>>) -> TakeSides<()> {
        self.apply(Capture(main)).discard();
        Box::new(|| ())
    }
}

fn capture_side<S: Stream>(side: S) -> TakeSides<Vec<S::Item>> {
    let (sender, receiver) = mpsc::channel();
    side.apply(Capture(sender)).discard();
    Box::new(move || receiver.try_iter().map(|emitted| emitted.record).collect())
}

macro_rules! with_sides {
    ($($($side:ident $take:ident $index:tt),*;)*) => {$(
        #[allow(unused_parens, reason = "one side output needs no tuple")]
        impl<S: Stream, $($side: Stream),*> Outputs<bool> for (S, $($side),*) {
            type Main = S::Item;
            type Sides = ($(Vec<$side::Item>),*);

            fn capture(self, main: Sender<Emitted<S::Item>>) -> TakeSides<Self::Sides> {
                self.0.apply(Capture(main)).discard();
                $(let $take = capture_side(self.$index);)*
                Box::new(move || ($($take()),*))
            }
        }
    )*};
}

with_sides! {
    A a 1;
    A a 1, B b 2;
    A a 1, B b 2, C c 3;
    A a 1, B b 2, C c 3, D d 4;
}
