//! Checkpoints, savepoints and restores.

mod added_files;
mod cli;
mod crashes;
mod damage;
mod faults;
mod fixtures;
mod inherited;
pub mod paced;
mod restarts;
mod resumed;
mod types;
mod upgrades;

use crate::support::Sandbox;

const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");
