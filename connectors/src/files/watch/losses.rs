//! Tells the user of records that are lost, or may be, since their file has gone unread.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::followed::{Backlog, Followed, FollowedFiles};
use super::look::Look;
use super::names::{generation_number, rotated_from};
use crate::files::tracking::Role;

/// What is lost with a `file` that is no longer followed.
pub fn of_file(file: &Followed, is_binary: bool) -> Option<String> {
    let is_empty = file.length == 0 && file.id.is_some();
    let has_backlog = file.backlog != Backlog::Nothing && !is_empty;
    if file.role == Role::Bystander || !has_backlog && (is_binary || !file.may_have_grown) {
        return None;
    }
    let path = file.path.display();
    let fate =
        if file.was_truncated() { "truncated or overwritten" } else { "removed or replaced" };
    let position = match (file.start, file.line) {
        (0, 0 | 1) => None,
        (0, row) => Some(format!("row {row}")),
        (byte, 0 | 1) => Some(format!("byte {byte}")),
        (_, line) => Some(format!("line {line}")),
    };
    Some(match position {
        None if has_backlog => {
            format!("{path} was {fate} before it was read; all its records are lost")
        }
        Some(position) if has_backlog => format!(
            "{path} was {fate} before it was read to its end; its records from {position} on are lost"
        ),
        position => format!(
            "{path} was {fate} after it was last read; any records from {} on are lost, \
             as are any later generations that are gone",
            position.as_deref().unwrap_or("line 1")
        ),
    })
}

/// Marks the lost files that may have got lines which no look has found: a log that was growing, and
/// after a time down the newest generation that was read of any log. A file that was delivered whole
/// and has been cleared away is neither. `source` is the source's own path.
pub fn note_unseen_growth(files: &mut FollowedFiles, look: &Look, source: &Path) {
    let (mut newest, mut going_on) = (HashMap::new(), HashSet::from([source.to_owned()]));
    for (key, file) in files.iter().filter(|_| look.is_first) {
        if file.is_started() {
            let rank = (file.role != Role::Rotated, file.modified, *key);
            let best = newest.entry(log_of(file)).or_insert(rank);
            *best = rank.max(*best);
        } else if !file.is_lost() {
            going_on.extend(rotated_from(&file.path).into_iter().chain([file.path.clone()]));
        }
    }
    for (key, file) in files.iter_mut().filter(|(_, file)| file.is_lost()) {
        let log = log_of(file);
        let is_newest = newest.get(&log).is_some_and(|(.., newest)| newest == key);
        file.may_have_grown |=
            file.role == Role::Log && !file.is_quiet() || is_newest && going_on.contains(&log);
    }
}

fn log_of(file: &Followed) -> PathBuf {
    let log = (file.role == Role::Rotated).then(|| rotated_from(&file.path).pop());
    log.flatten().unwrap_or_else(|| file.path.clone())
}

/// The counted generations of one log, as a look has found them.
#[derive(Default)]
struct Numbering {
    present: HashSet<u16>,
    /// By how much each generation that is new or was renamed has been counted up.
    advances: Vec<u16>,
    /// The lowest that has kept its name, as all do where each new generation gets a higher number.
    lowest_unmoved: Option<u16>,
}

/// Names the generations that must have been made since the look before, and are not there.
pub fn of_gaps(before: &FollowedFiles, after: &FollowedFiles, look: &Look) -> Vec<String> {
    let mut logs = BTreeMap::<_, Numbering>::new();
    let has_moved =
        |(key, file): (_, &Followed)| before.get(key).is_none_or(|it| it.path != file.path);
    if look.last_write.is_none() || !after.iter().any(has_moved) {
        return Vec::new();
    }
    for (key, file) in after.iter().filter(|(_, file)| !file.is_lost()) {
        let Some(number) = generation_number(&file.path) else { continue };
        let Some(log) = rotated_from(&file.path).pop() else { continue };
        let numbering = logs.entry(log).or_default();
        numbering.present.insert(number);
        if !has_moved((key, file)) {
            numbering.lowest_unmoved = Some(number.min(numbering.lowest_unmoved.unwrap_or(number)));
        } else if file.role == Role::Rotated
            && file.original.is_none()
            && file.former_path.is_some()
        {
            let former = file.former_path.as_deref().and_then(generation_number);
            numbering.advances.push(number.saturating_sub(former.unwrap_or(0)));
        }
    }
    let gap = |(log, numbering): (PathBuf, Numbering)| {
        let Numbering { present, advances, lowest_unmoved } = numbering;
        // One rotation skips nothing, and leaves a gap only while it is under way.
        let rotations = advances.iter().copied().max().filter(|&count| count > 1)?;
        if lowest_unmoved.is_some_and(|it| it < rotations) || !look.is_first && advances.len() < 2 {
            return None;
        }
        let missing = (1..=rotations).filter(|number| !present.contains(number));
        let names: Vec<_> = missing.map(|number| format!("{}.{number}", log.display())).collect();
        let lost = match &*names {
            [] => return None,
            [only] => format!("{only} is missing; any records that it had are lost"),
            [first, .., last] => format!(
                "{} generations from {first} to {last} are missing; any records that they had are lost",
                names.len()
            ),
        };
        Some(format!(
            "{} was rotated {rotations} times since it was last read, and {lost}",
            log.display()
        ))
    };
    logs.into_iter().filter_map(gap).collect()
}
