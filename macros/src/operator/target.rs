//! What all the generated impls of one operator share.

use syn::Type;

use super::bounds::Bounds;
use super::constructor::Blueprint;
use crate::options::Options;

/// The type that gets the impls, and what they all share.
pub struct Target<'a> {
    pub blueprint: &'a Blueprint,
    pub bounds: &'a Bounds,
    pub name: String,
    pub options: &'a Options,
    /// The user's own type, if that rather than the blueprint is what a stream is given.
    pub written: Option<&'a Type>,
}

/// Whether a call may use up the subtask's parameters.
#[derive(Clone, Copy)]
pub enum Params {
    /// It is the only call.
    Move,
    /// There will be more.
    Lend,
}
