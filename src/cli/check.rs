//! `check`: whether this build can restore the state of a savepoint or of another build.

use std::fs;
use std::path::{Path, PathBuf};

use chainfuse_core::location;
use chainfuse_runtime::checkpoint::help_for_losses;
use clap::ArgMatches;

use super::flags::value;
use super::output::show;
use crate::checkpoint::{Checkpoint, Fate, StateFate};
use crate::plan::{JobGraph, counted, printable};
use crate::{Config, Job, Result};

pub fn check(job: &Job, config: &Config, matches: &ArgMatches) -> Result<()> {
    let path = |flag| value::<PathBuf>(matches, flag);
    let fates = match path("from") {
        Some(savepoint) => job.check_from(&Checkpoint::open(savepoint)?, config)?,
        None => job.check_against(&read_plan(&path("against").unwrap_or_default())?, config)?,
    };
    show_fates(&fates)?;

    let may_drop = config.drops_unclaimed_state();
    let is_unclaimed = |each: &StateFate| each.fate == Fate::Unclaimed;
    let lost: Vec<_> = fates
        .iter()
        .filter(|each| each.fate.is_loss() && !(may_drop && is_unclaimed(each)))
        .collect();
    if !lost.is_empty() {
        let help = help_for_losses(&lost);
        return Err(format!("{} would be lost{help}", counted(lost.len(), "state")).into());
    }
    match fates.iter().find(|each| each.fate == Fate::New && each.uid.is_none()) {
        Some(anonymous) if !config.allows_generated_ids() => Err(format!(
            "`{}` keeps state, but has no uid to store it under\n\
             help: add `.uid(\"..\")`, or pass `--allow-generated-ids` here and to `run`",
            printable(&anonymous.operator)
        )
        .into()),
        _ => Ok(()),
    }
}

pub fn show_fates(fates: &[StateFate]) -> Result<()> {
    show(&fates.iter().map(|each| printable(&each.to_string()) + "\n").collect::<String>())
}

fn read_plan(path: &Path) -> Result<JobGraph> {
    let path = &location::resolve(path);
    location::require_local("read", path)?;
    let text = fs::read_to_string(path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let path = path.display();
        format!("cannot read the plan {path}: {error}\nhelp: write it with `plan --format json`")
            .into()
    })
}
