//! What the compiler says about valid and invalid jobs.

mod agreement;
mod cases;
mod diagnostics;
mod generate;
mod hygiene;
mod scratch;
