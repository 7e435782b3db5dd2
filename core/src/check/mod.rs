//! The rules of planning, applied by the compiler.
//!
//! The check has three inputs. Each stream type carries a constant [`Step`] that describes the
//! calls that built it, even through `impl Trait` and from other crates. `#[job]` writes a
//! [`Script`] of what only the source code shows: literal arguments, variables and branches. It
//! also attaches a [`probe`] to each method chain, to name its type. [`replay()`] then walks the
//! steps beside the script, in a constant, and applies the same rules as the planner.

mod cursor;
pub mod gate;
pub mod probe;
mod replay;
mod script;
mod step;
mod uid_set;

pub use replay::{Verdict, replay};
pub use script::{CallKind, End, Literal, MethodCall, Run, Script};
pub use step::{Described, Override, Overrides, Step, option};
