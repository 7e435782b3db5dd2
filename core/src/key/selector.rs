//! How a stream finds the key of a record.

use std::borrow::Cow;
use std::marker::PhantomData;

use derive_where::derive_where;

use crate::Key;
use crate::tuples::for_each_tuple;

/// A function from a record to its key.
pub trait Selector<T>: Clone + Send + 'static {
    /// The key.
    type Key: Key;

    /// False if all records have one key, and so one subtask.
    const PARALLEL: bool = true;

    /// Whether selecting a key twice costs less than a cache miss, so that its row can be prefetched.
    const IS_CHEAP: bool = true;

    /// The key of `record`, borrowed from it if it holds one.
    fn key<'r>(&self, record: &'r T) -> Cow<'r, Self::Key>;
}

/// The selector of a stream that was keyed.
///
/// Methods ask for this, and the types that they return do not. So a missing `key_by` is one error,
/// rather than one for every later call.
#[diagnostic::on_unimplemented(
    message = "this stream has no key",
    label = "this works per key",
    note = "call `.key_by(|record| &record.field)` just before it"
)]
pub trait HasKey {}

impl<F, K> HasKey for Borrowed<F, K> {}

impl<F, K> HasKey for Computed<F, K> {}

/// A selector whose key is `K`, as each further input of a keyed operator has to have.
#[diagnostic::on_unimplemented(
    message = "an input of this operator is not keyed by `{K}`",
    label = "its inputs meet by key",
    note = "call `.key_by(..)` on each of them, with keys of one type"
)]
pub trait KeyedBy<T, K>: Selector<T, Key = K> {
    /// Itself. A join keeps this, so that its type stays undecided after the error, and causes no further one.
    type Matched: Selector<T, Key = K>;

    /// Returns itself.
    fn matched(self) -> Self::Matched;
}

macro_rules! keyed_by {
    ($($(#[$doc:meta])* <$($parameter:ident),*> $selector:ty => $key:ty;)*) => {$(
        $(#[$doc])*
        #[diagnostic::do_not_recommend]
        impl<T, $($parameter),*> KeyedBy<T, $key> for $selector where Self: Selector<T, Key = $key> {
            type Matched = Self;

            fn matched(self) -> Self {
                self
            }
        }
    )*};
}

keyed_by! {
    <F, K> Borrowed<F, K> => K;
    <F, K> Computed<F, K> => K;
    /// With this impl, a first input without a key gives only the error of [`HasKey`].
    <> Unkeyed => ();
}

/// The selector of a stream that has no key.
#[derive(Debug, Clone, Copy)]
pub struct Unkeyed;

impl<T> Selector<T> for Unkeyed {
    type Key = ();
    const PARALLEL: bool = false;

    #[inline(always)]
    fn key<'r>(&self, _: &'r T) -> Cow<'r, ()> {
        Cow::Owned(())
    }
}

/// The selector of `key_by`, which borrows a part of the record.
#[derive_where(Clone; F)]
pub struct Borrowed<F, K>(pub(crate) F, pub(crate) PhantomData<fn() -> K>);

impl<T, K: Key, F: Fn(&T) -> &K + Clone + Send + 'static> Selector<T> for Borrowed<F, K> {
    type Key = K;

    #[inline(always)]
    fn key<'r>(&self, record: &'r T) -> Cow<'r, K> {
        Cow::Borrowed((self.0)(record))
    }
}

/// The selector of `key_with`, which computes the key from the record.
#[derive_where(Clone; F)]
pub struct Computed<F, K>(pub(crate) F, pub(crate) PhantomData<fn() -> K>);

impl<T, K: Key, F: Fn(&T) -> K + Clone + Send + 'static> Selector<T> for Computed<F, K> {
    type Key = K;
    const IS_CHEAP: bool = !std::mem::needs_drop::<K>();

    #[inline(always)]
    fn key<'r>(&self, record: &'r T) -> Cow<'r, K> {
        Cow::Owned((self.0)(record))
    }
}

/// [`Key`], as `key_by` asks for it: so that a key which lacks a trait gives one error.
///
/// With a single blanket impl the compiler would use that impl's selector although its bounds fail,
/// and then object to every later call on the stream. With two it has to try them, finds that
/// neither applies, and leaves the selector undecided. `Proof` is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "a key must be `Clone + Eq + Hash + Serialize + DeserializeOwned + Send`",
    note = "derive those traits, or key by a value that has them, such as an integer or a `String`",
    note = "`key_by` takes `&record.field`, and `key_with` a key that is computed and owned"
)]
pub trait IsKey<S, T, Proof> {
    /// `S`.
    type Selector: Selector<T>;

    /// Returns `selector`.
    fn admit(selector: S) -> Self::Selector;
}

#[diagnostic::do_not_recommend]
impl<K: Key, S: Selector<T>, T> IsKey<S, T, ()> for K {
    type Selector = S;

    fn admit(selector: S) -> S {
        selector
    }
}

/// The bound of a second impl, such as that of [`IsKey`], which never applies: nothing implements it.
pub trait Decoy {}

#[diagnostic::do_not_recommend]
impl<K: Decoy, S, T> IsKey<S, T, Unkeyed> for K {
    type Selector = Unkeyed;

    fn admit(_: S) -> Unkeyed {
        Unkeyed
    }
}

/// A tuple with an element at `INDEX`: the selector or the record type of that input.
pub trait Pick<const INDEX: usize> {
    /// Its type.
    type Picked;

    /// The element.
    fn pick(&self) -> &Self::Picked;
}

macro_rules! picks {
    ($($element:ident $index:tt),*) => { picks!(@each ($($element),*) $($element $index)*); };
    (@each $all:tt $($element:ident $index:tt)*) => { $(picks!(@one $all $element $index);)* };
    (@one ($($all:ident),*) $element:ident $index:tt) => {
        impl<$($all),*> Pick<$index> for ($($all,)*) {
            type Picked = $element;

            #[inline(always)]
            fn pick(&self) -> &$element {
                &self.$index
            }
        }
    };
}

for_each_tuple!(picks);
