//! The rules of planning, applied by the compiler.
//!
//! Three things meet here. Each stream type carries a constant [`Step`] that describes the calls
//! that built it, and that the compiler sees through `impl Trait` and other crates. `#[job]` writes
//! a [`Script`] of what only the source code shows: literal arguments, variables and branches. It
//! also puts a [`probe`] on each method chain to learn its type. [`replay`] then walks the steps
//! beside the script, in a constant, and applies the planner's own rules.

mod cursor;
pub mod gate;
pub mod probe;
mod replay;
mod script;
mod step;
mod uid_set;

pub use replay::{Verdict, replay};
pub use script::{Call, CallKind, End, Literal, Run, Script};
pub use step::{Described, Override, Overrides, Step, option};
