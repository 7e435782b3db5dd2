//! One error, and no more, for a closure whose result is no record.

use crate::Record;
use crate::key::Decoy;

/// `U: Record`, as a method asks for it of the closure `Self`.
///
/// With the plain bound, the compiler would go on with a stream of `U`s, and object to every later call on that. Here it has
/// two impls to try, finds that neither applies, and leaves the stream's type undecided. `Proof` is inferred.
#[diagnostic::on_unimplemented(
    message = "`{U}` cannot be a record",
    label = "a record must be `Serialize + DeserializeOwned + Send`",
    note = "any edge can be cut, so every record must be able to leave its thread and its process",
    note = "add `#[derive(Serialize, Deserialize)]`, and let the type own its data"
)]
pub trait Yields<U, Proof>: Implies<U, Itself = U> + Implies<U, Itself: Record> {
    /// `S`.
    type Checked<S>;

    /// Returns `stream`.
    fn checked<S>(stream: S) -> Self::Checked<S>;
}

/// Lets a supertrait bound `U`, so that a method can rely on that bound without stating it again.
pub trait Implies<U> {
    /// `U`.
    type Itself;
}

impl<F, U> Implies<U> for F {
    type Itself = U;
}

#[diagnostic::do_not_recommend]
impl<F, U: Record> Yields<U, ()> for F {
    type Checked<S> = S;

    fn checked<S>(stream: S) -> S {
        stream
    }
}

#[diagnostic::do_not_recommend]
impl<F: Decoy, U: Record> Yields<U, [(); 0]> for F {
    type Checked<S> = ();

    fn checked<S>(_: S) {}
}
