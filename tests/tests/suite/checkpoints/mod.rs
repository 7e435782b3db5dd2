//! Checkpoints, savepoints and restores.

/// Makes a record of each item.
macro_rules! records {
    ($($item:item)*) => {$(#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)] $item)*};
}

mod added_files;
mod cli;
mod crashes;
mod damage;
mod evolution;
mod far_job;
mod faults;
mod fixtures;
mod inherited;
mod migrations;
pub mod paced;
mod read_back;
mod restarts;
mod resumed;
mod serde_job;
mod types;
mod upgrades;

use crate::support::Sandbox;

const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");
