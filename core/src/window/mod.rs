//! Windows, which cut each key's records into finite groups.
//!
//! ```
//! # use chainfuse::prelude::*;
//! let totals = collect();
//! Job::build("totals", |env| {
//!     env.source(iter([('a', 1), ('a', 2)]))
//!         .key_by(|(letter, _)| letter)
//!         .window(EndOfInput)
//!         .reduce(|total, next| total.1 += next.1)
//!         .sink(totals.clone());
//! })?
//! .run(Config::new())?;
//! assert_eq!(totals.take(), [('a', 3)]);
//! # Ok::<(), chainfuse::Error>(())
//! ```

mod assigner;
mod reduce;

pub use assigner::{Assigner, EndOfInput, Sliding, Tumbling};
pub use reduce::WindowReduce;
