//! State that does not fit in memory, and checkpoints that share files.

mod budget;
mod damage;
mod deltas;
mod expiry;
mod operators;
mod rounds;
mod scratch;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;
mod unseen;

use std::path::{Path, PathBuf};

use chainfuse::prelude::*;

use self::rounds::Rounds;
use crate::support::{at, files_in, job};

/// Every round of the source gets a checkpoint at once.
fn checkpointed(subtasks: usize, folder: &Path) -> Config {
    at(subtasks).checkpoint_dir(folder).checkpoint_interval(SECOND / 1000)
}

/// The files of runs in `folder`.
fn run_files(folder: &Path) -> Vec<PathBuf> {
    let is_of_run =
        |file: &PathBuf| file.file_name().unwrap().to_string_lossy().starts_with("rows-");
    files_in(folder).into_iter().filter(is_of_run).collect()
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Account {
    key: u64,
    visits: u64,
    note: String,
}

/// Counts the visits to `keys` accounts with notes of so many `bytes`. The last `keys` numbers of the source add
/// one more each, and their results go to `out`.
fn accounts(
    source: Rounds,
    (keys, bytes): (u64, usize),
    out: &chainfuse::connectors::Collect<Account>,
) -> Job {
    let last = source.end() - keys;
    job(|env| {
        let visit = move |n: u64| {
            (n, Account { key: n % keys, visits: 1, note: format!("{:>bytes$}", n % keys) })
        };
        let visits =
            env.source(source).uid("numbers").map(visit).key_by(|(_, account)| &account.key);
        let totals =
            visits.reduce(|total, next| (total.0, total.1.visits) = (next.0, total.1.visits + 1));
        totals
            .uid("accounts")
            .filter_map(move |(n, account)| (n >= last).then_some(account))
            .sink(out.clone());
    })
}

/// What [`accounts`] gives for the numbers below `end`.
fn expected_accounts(end: u64, (keys, bytes): (u64, usize)) -> Vec<Account> {
    let account =
        |key| Account { key, visits: (end - key).div_ceil(keys), note: format!("{key:>bytes$}") };
    (0..keys).map(account).collect()
}
