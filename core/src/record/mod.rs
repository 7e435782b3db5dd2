//! Records: what they must implement, and the chunks in which they move.

mod chunk;
mod emit;
mod template;

use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use chunk::Chunk;
pub(crate) use chunk::Copier;
pub use emit::{Emit, Failed};
pub use template::Template;
pub(crate) use template::{AnyTemplate, typed};

/// A value that can flow through a stream: `Send + 'static + Serialize + DeserializeOwned`.
///
/// A setting can cut any edge, and a cut edge may cross a process, so every record can be
/// serialized. Within one process records are moved and never serialized.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a record",
    label = "a record must be `Serialize + DeserializeOwned + Send`",
    note = "any edge can be cut, so every record must be able to leave its thread and its process",
    note = "add `#[derive(Serialize, Deserialize)]`, and let the type own its data"
)]
pub trait Record: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Record for T {}

/// A value that a stream can be keyed by: a [`Record`] that is `Clone + Eq + Hash`.
///
/// A key finds its subtask by a hash of its serialized value, so equal keys must serialize alike.
pub trait Key: Record + Clone + Eq + Hash {}

#[diagnostic::do_not_recommend]
impl<K: Record + Clone + Eq + Hash> Key for K {}

/// `Clone`, with an error message for a record that some call has to copy.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "records of type `{Self}` are copied here, but they are not `Clone`",
    label = "this copies each record",
    note = "add `#[derive(Clone)]` to `{Self}`"
)]
pub trait Copied: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> Copied for T {}

/// A value that every subtask gets a copy of.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given to an operator",
    label = "this must be `Clone + Send`",
    note = "every subtask gets a copy of its own, on its own thread",
    note = "add `#[derive(Clone)]`, share the value through an `Arc`, or create it in an `#[open]` method"
)]
pub trait Parameter: Clone + Send + 'static {
    #[inline(always)]
    #[must_use]
    fn duplicate(&self) -> Self {
        self.clone()
    }
}

#[diagnostic::do_not_recommend]
impl<P: Clone + Send + 'static> Parameter for P {}
