//! `check`: whether this build keeps the state of another.

use std::fs;
use std::path::{Path, PathBuf};

use crate::checkpoint::Checkpoint;
use crate::plan::{JobGraph, printable};
use crate::{Config, Job, Result};

/// What a build is compared with.
pub enum Baseline {
    Savepoint(PathBuf),
    Plan(PathBuf),
}

pub fn check(job: &Job, config: &Config, baseline: &Baseline) -> Result<()> {
    let fates = match baseline {
        Baseline::Savepoint(path) => job.check_from(&Checkpoint::open(path)?, config)?,
        Baseline::Plan(path) => job.check_against(&read_plan(path)?, config)?,
    };
    let lines: Vec<_> = fates.iter().map(|each| printable(&each.to_string()) + "\n").collect();
    super::show(&lines.concat())?;
    match fates.iter().filter(|each| each.fate.is_loss()).count() {
        0 => Ok(()),
        1 => Err("1 state would be lost".into()),
        lost => Err(format!("{lost} states would be lost").into()),
    }
}

fn read_plan(path: &Path) -> Result<JobGraph> {
    let text = fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let path = path.display();
        format!("cannot read the plan {path}: {error}\nhelp: write it with `plan --format json`")
            .into()
    })
}
