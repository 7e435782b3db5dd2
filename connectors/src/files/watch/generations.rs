//! Tells the generations of a log from the other files that are named after it.
//!
//! A name proves little: `node-2` is no generation of `node`, and `a.csv.4711` is a writer's temporary
//! file. A generation also appears in the same look in which its log is found to have begun anew.

use std::collections::HashSet;

use super::followed::{Followed, FollowedFiles, Key, Presence};
use super::look::Look;
use super::names::{generation_number, rotated_from};
use super::succession::is_candidate;
use crate::files::tracking::Role;

/// Allows for coarse modification times, and for writes to other files while a look is made.
const LOOK_NANOS: u64 = 1_000_000_000;

/// Promotes the bystanders that are generations which came and went between two looks. Such a one
/// is younger than the last write that was known, and its log has begun anew.
pub fn admit_missed(files: &mut FollowedFiles, look: &Look) {
    let since = look.last_write.map(|time| time.saturating_sub(LOOK_NANOS));
    // A rename keeps the time of the last write, which may lie before that run.
    let was_touched = |file: &Followed| {
        let touched = file.verified_at.map(|(seconds, nanos)| 1000 * seconds + nanos / 1_000_000);
        look.earlier_start.is_some_and(|start| touched >= Some(start.as_millis()))
    };
    let is_young =
        |file: &Followed| since.map_or_else(|| was_touched(file), |since| file.modified >= since);
    let young = look.new.iter().filter(|key| files.get(key).is_some_and(is_young));
    let mut missed: Vec<_> = young.chain(&look.former_logs).copied().collect();
    let is_unexplained = |file: &Followed| {
        file.role == Role::Bystander && file.original.is_none() && is_candidate(file)
    };
    missed.retain(|key| files.get(key).is_some_and(is_unexplained));
    if missed.is_empty() {
        return;
    }
    let followed = || files.values().filter(|file| file.role != Role::Bystander);
    let steady: HashSet<_> =
        followed().filter(|file| is_steady(file, look)).map(|file| &file.path).collect();
    let logs: HashSet<_> =
        followed().flat_map(|file| file.former_path.iter().chain([&file.path])).collect();
    let role_of = |key: Key| {
        let (path, names) = (&files[&key].path, rotated_from(&files[&key].path));
        match names.iter().rfind(|name| logs.contains(name)) {
            Some(log) => (!steady.contains(log)).then_some((key, Role::Rotated)),
            None if generation_number(path).is_some() => Some((key, Role::Rotated)),
            // With no log to go by it may be an upload under way, whose last line has to wait.
            None => (!names.is_empty()).then_some((key, Role::Plain)),
        }
    };
    for (key, role) in missed.into_iter().filter_map(role_of).collect::<Vec<_>>() {
        files.entry(key).and_modify(|file| file.role = role);
    }
}

/// Whether `log` is known not to have been rotated since the look before.
fn is_steady(log: &Followed, look: &Look) -> bool {
    let is_unchanged = log.changed_at != look.began;
    let has_kept_content = if log.is_started() {
        !log.may_be_truncated
    } else {
        // Without a fingerprint, the truncation that may follow a copy would go unnoticed.
        is_unchanged && log.length == 0
    };
    log.presence == Presence::Listed && log.verified_at.is_some() && has_kept_content
}
