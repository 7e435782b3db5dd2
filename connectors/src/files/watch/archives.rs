//! Follows each generation into its archive.
//!
//! This comes before all other succession, so that the archive of an earlier generation is never
//! taken for the copy of a log that begins alike.

use std::io::{self, Read};
use std::time::Instant;

use chainfuse_core::Result;

use super::followed::{Backlog, Followed, FollowedFiles, Key};
use super::names::{copied_from, may_have_been_log, rotated_from};
use super::succession::{content, is_candidate, move_to_copy};
use crate::files::fingerprint::{EDGE_BYTES, Likeness, head};
use crate::files::tracking::Role;

/// Returns the lost generations that have an archive. That of a bystander stays a bystander.
pub fn follow(files: &mut FollowedFiles, now: Instant) -> Result<Vec<(Key, Followed)>> {
    let keys = |is_wanted: fn(&Followed) -> bool| -> Vec<Key> {
        files.iter().filter(|(_, file)| is_wanted(file)).map(|(key, _)| *key).collect()
    };
    let lost = keys(|file| {
        let is_generation = || file.role == Role::Bystander || !rotated_from(&file.path).is_empty();
        file.is_lost() && file.compression.is_none() && is_generation()
    });
    let archives = keys(|file| file.compression.is_some() && is_candidate(file));
    let mut gone = Vec::new();
    for key in lost {
        let fits = archives.iter().filter_map(|&other| {
            let archive = &files[&other];
            let is_recent = archive.changed_at == now || archive.original == Some(key);
            Some((is_recent.then(|| surplus(archive, &files[&key]))??, other))
        });
        let Some((_, archive)) = fits.min() else { continue };
        if files[&key].role == Role::Bystander {
            // The copy of a log may still have to take its position over.
            let original = files[&key].original.filter(|log| files.contains_key(log));
            files.entry(archive).and_modify(|archive| {
                (archive.role, archive.original) = (Role::Bystander, original);
                archive.backlog =
                    if original.is_some() { Backlog::Unread } else { Backlog::Nothing };
            });
            gone.extend(files.remove_entry(&key));
        } else {
            gone.extend(move_to_copy(files, key, archive, now)?);
        }
    }
    Ok(gone)
}

/// How many more bytes `archive` holds than `generation` was known to have, if it can be its archive.
fn surplus(archive: &Followed, generation: &Followed) -> Option<u64> {
    let is_bystander = generation.role == Role::Bystander;
    let logs = copied_from(&archive.path);
    let is_related = copied_from(&generation.path).iter().any(|log| logs.contains(log));
    let is_other = archive.is_watched || may_have_been_log(&generation.path, &archive.path);
    if !is_candidate(archive) || !is_related || is_bystander && is_other {
        return None;
    }
    let mut text = content(&archive.open().ok()??, archive.compression).ok()?;
    let mut head = Vec::new();
    let first = text.by_ref().take(EDGE_BYTES).read_to_end(&mut head).ok()? as u64;
    let begins_alike = if is_bystander {
        generation.head.is_none_or(|known| known == crc32fast::hash(&head))
    } else {
        generation.fingerprint.compare(head.as_slice()).ok()? != Likeness::Different
    };
    let length = first + begins_alike.then(|| io::copy(&mut text, &mut io::sink()))?.ok()?;
    // Without a fingerprint, only the length tells it from other generations.
    length.checked_sub(generation.length).filter(|&more| more == 0 || generation.is_started())
}

/// Notes how each bystander begins that is new or has changed, if it can be read.
pub fn note_heads(files: &mut FollowedFiles, now: Instant) {
    for file in files.values_mut().filter(|file| is_plain_bystander(file)) {
        if (file.head.is_none() || file.changed_at == now)
            && let Ok(Some(handle)) = file.open()
        {
            file.head = head(&handle, file.length).ok().map(|bytes| crc32fast::hash(&bytes));
        }
    }
}

fn is_plain_bystander(file: &Followed) -> bool {
    file.role == Role::Bystander && file.compression.is_none()
}
