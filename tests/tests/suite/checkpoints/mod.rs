//! Checkpoints, savepoints and restores.

mod cli;
mod crashes;
mod damage;
mod faults;
mod fixtures;
pub mod paced;
mod restarts;
mod types;
mod upgrades;

use crate::support::Sandbox;

const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");
