//! Checks that a listing still holds after the tracker has drawn its conclusions from it.
//!
//! A listing takes many system calls and then waits for its turn, and the tracker reads files later
//! still. A rotation in between would show it a mix of states that has never existed. So each update
//! is a transaction, which is rolled back if a log that it concerns has been rotated meanwhile.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::followed::{Backlog, Followed, FollowedFiles, Presence};
use super::listing::{Listing, neighbors};
use super::names::{copied_from, generation_number};
use crate::files::stat::Stat;
use crate::files::tracking::Role;

/// Whether the logs that the update from `before` to `after` concerns, and the files that are named
/// after them, have at most grown since `listing` was made.
pub fn still_holds(listing: &Listing, before: &FollowedFiles, after: &FollowedFiles) -> bool {
    let changed = after.iter().filter(|(key, file)| !is_routine(before.get(key), file));
    let left =
        before.iter().filter(|(key, file)| after.get(key).is_none_or(|it| it.path != file.path));
    let concerned: Vec<_> = changed.chain(left).map(|(_, file)| &file.path).collect();
    if concerned.is_empty() {
        return true;
    }
    let listed: HashMap<&Path, _> = listing.files.values().map(|it| (&*it.path, it.stat)).collect();
    // Only a counted name tells of a log that is not there. `part-1.csv` has no `part.csv`.
    let logs_of = |path: &Path| {
        let mut logs = copied_from(path);
        logs.retain(|log| listed.contains_key(&**log) || generation_number(path).is_some());
        logs
    };
    let logs: HashSet<_> = concerned
        .iter()
        .flat_map(|path| logs_of(path).into_iter().chain([(*path).clone()]))
        .collect();

    let present: HashSet<_> = neighbors(concerned.into_iter()).collect();
    let mut related = BTreeSet::new();
    for path in present.iter().map(PathBuf::as_path).chain(listed.keys().copied()) {
        let own_logs: Vec<_> = logs_of(path).into_iter().filter(|it| logs.contains(it)).collect();
        related.extend((!own_logs.is_empty()).then(|| path.to_owned()));
        related.extend(own_logs);
    }
    related.iter().all(|path| match (listed.get(&**path), Stat::at(path)) {
        (Some(then), Some(now)) => now.id == then.id && now.length >= then.length,
        (Some(_), None) => false,
        // It may be a second link to a listed file.
        (None, Some(now)) => listing.files.contains_key(&now.id),
        // It has just moved on, unless it is a missing log or no regular file.
        (None, None) => !present.contains(path) || path.symlink_metadata().is_ok(),
    })
}

/// Whether an update has decided nothing about a file, whose state was `before` and is `after` it.
fn is_routine(before: Option<&Followed>, after: &Followed) -> bool {
    before.is_some_and(|before| {
        let is_passed_over = after.role == Role::Bystander || after.backlog == Backlog::Nothing;
        let is_idle = is_passed_over && after.changed_at == before.changed_at;
        after.presence == Presence::Listed
            && !before.may_be_truncated
            && (after.is_started() || is_idle)
    })
}
