//! The `state` commands, which show a savepoint, or write a new one with changes.

mod json;
mod load;
mod show;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chainfuse_core::Timestamp;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::snapshot::StoredOperator;
use clap::{Arg, ArgMatches, Command, value_parser};

use crate::Result;
use crate::checkpoint::Checkpoint;
use crate::plan::printable;
pub use load::load;

pub const TO_HELP: &str = "Write the new savepoint into this folder";

/// The subcommand `load` takes a job, so it is given.
pub fn command(load: Command) -> Command {
    let savepoint = Arg::new("savepoint")
        .value_name("SAVEPOINT")
        .required(true)
        .value_parser(value_parser!(PathBuf))
        .help("A folder of savepoints or checkpoints, or one of its files");
    let flag = |name, value| Arg::new(name).long(name).value_name(value);
    let operator = flag("operator", "UID").help("Only the operator with this uid, id or name");
    let to = flag("to", "DIR").required(true).value_parser(value_parser!(PathBuf)).help(TO_HELP);
    let watermark = flag("watermark", "TIME")
        .value_parser(|text: &str| {
            text.parse::<Timestamp>().map_err(|_| "write it like 2025-03-01T12:00:00Z")
        })
        .help("The latest watermark to keep [default: none]");
    let action = |name, about| Command::new(name).about(about).args([&savepoint, &operator]);
    Command::new("state")
        .about("Show what a savepoint or a checkpoint holds, or write a changed one")
        .subcommand_required(true)
        .subcommand(action("list", "Print one line of JSON for each state"))
        .subcommand(action("dump", "Print one line of JSON for each entry of each state"))
        .subcommand(load)
        .subcommand(
            action("drop", "Write a copy without the state of one operator")
                .mut_arg("operator", |it| it.required(true))
                .arg(&to),
        )
        .subcommand(
            action("reset-watermarks", "Write a copy whose event time is set back")
                .args([to, watermark]),
        )
}

/// Runs any of the subcommands but `load`.
pub fn run(matches: &ArgMatches) -> Result<()> {
    let Some((action, matches)) = matches.subcommand() else { return Ok(()) };
    let path = |name| matches.get_one::<PathBuf>(name).ok_or("a path is missing");
    let mut checkpoint = Checkpoint::open(path("savepoint")?)?;
    let wanted = matches.get_one::<String>("operator");
    let wanted =
        wanted.map(|it| find(checkpoint.operators(), it, "stored operator")).transpose()?;
    let is_wanted = |operator: &StoredOperator| wanted.is_none_or(|id| id == operator.id);
    let operators = checkpoint.operators_mut();
    match action {
        "list" => return show::print(operators.iter().filter(|it| is_wanted(it)), show::list),
        "dump" => return show::print(operators.iter().filter(|it| is_wanted(it)), show::dump),
        "drop" => operators.retain(|it| !is_wanted(it)),
        _ => {
            let latest = matches.get_one("watermark").copied().unwrap_or(Timestamp::MIN);
            for it in
                operators.iter_mut().filter(|it| is_wanted(it)).flat_map(|it| &mut it.subtasks)
            {
                (it.watermark, it.peak) = (it.watermark.min(latest), it.peak.min(latest));
            }
        }
    }
    save(checkpoint, path("to")?)
}

/// The one of the `operators` that has this uid or id, or else this name. An error calls each a `noun`.
fn find(operators: &[StoredOperator], wanted: &str, noun: &str) -> Result<OperatorId> {
    let is_it =
        |it: &&StoredOperator| it.uid.as_deref() == Some(wanted) || it.id.to_string() == wanted;
    let mut named = operators.iter().filter(|it| it.name == wanted);
    match (operators.iter().find(is_it), named.next(), named.next()) {
        (Some(found), ..) | (None, Some(found), None) => Ok(found.id),
        (None, Some(_), Some(_)) => {
            Err(format!("several operators are called {wanted:?}\nhelp: give its uid or id").into())
        }
        (None, None, _) => {
            let uids: Vec<_> = operators.iter().filter_map(|it| it.uid.as_ref()).collect();
            Err(format!("no {noun} has the uid, id or name {wanted:?}; the uids are {uids:?}")
                .into())
        }
    }
}

fn save(checkpoint: Checkpoint, folder: &Path) -> Result<()> {
    let location = checkpoint.save_as_new(folder)?;
    _ = writeln!(io::stderr(), "wrote {}", printable(&location));
    Ok(())
}
