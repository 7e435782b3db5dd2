//! Finishes the commit of a restored checkpoint, which a crash may have interrupted.

use std::collections::BTreeMap;
use std::path::Path;

use chainfuse_core::Result;

use super::part::{Part, cannot, commit};
use super::staging::Staging;
use crate::storage;

/// One subtask's restore into `folder`, which may differ from the one that its parts were written
/// in.
pub struct Restore<'a> {
    pub folder: &'a Path,
    /// Whether the checkpoint's closed files are known to have been published.
    pub is_committed: bool,
    /// Whether the user vouches for every missing file.
    pub assume_published: bool,
    /// Present if `folder` is in object storage.
    pub staging: Option<&'a Staging>,
}

impl Restore<'_> {
    /// Publishes the `parts` that are still hidden. Returns the files of earlier runs that an
    /// overwrite has yet to remove.
    pub fn run(&self, parts: Vec<Part>) -> Result<Vec<Part>> {
        // Checkpoints that never completed leave several entries for one file, of which the last
        // counts.
        let latest: BTreeMap<_, _> = parts.into_iter().map(|part| (part.hidden(), part)).collect();
        let (mut due, mut waiting, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for part in latest.into_values() {
            let here = Part { root: self.folder.to_owned(), ..part.clone() };
            let is_settled = self.is_committed && !part.is_open;
            if part.is_replaced() {
                if part.is_open {
                    waiting.push(here);
                } else if !is_settled {
                    due.extend([here, part]);
                }
            } else if let Some(hidden) = find_hidden(&part, &here, self.staging)? {
                hidden.rewind()?;
                due.push(hidden);
            } else if !(is_settled || exists(&here.published())? || exists(&part.published())?) {
                missing.push(here);
            }
        }
        self.accept(&missing)?;
        if !due.is_empty() {
            due.append(&mut waiting);
        }
        commit(&due)?;
        Ok(waiting)
    }

    fn accept(&self, missing: &[Part]) -> Result<()> {
        let Some((first, others)) = missing.split_first() else { return Ok(()) };
        let others = match others.len() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let problem = format!(
            "the checkpoint needs {}{others}, which is gone and is not known to have been published",
            first.hidden().display()
        );
        if self.assume_published {
            tracing::warn!("{problem}; going on as if it was");
            return Ok(());
        }
        Err(format!(
            "{problem}\n\
             help: put it back, under that name or as {}; if it was published and taken away, \
             or its records may be lost, give the sink `.assume_published()`",
            first.name
        )
        .into())
    }
}

/// Finds the hidden file of `part`. It looks `here` first, since the folder may have been moved,
/// and then where the part was written.
fn find_hidden(part: &Part, here: &Part, staging: Option<&Staging>) -> Result<Option<Part>> {
    if part.is_open && part.is_object() != here.is_object() {
        let (file, folder) = (part.hidden(), here.root.display());
        return Err(format!(
            "the checkpoint has the open file {}, which cannot go on in {folder}\n\
             help: move output to or from object storage by way of a savepoint, at which all files are closed",
            file.display()
        )
        .into());
    }
    // An object has both its names in the middle of being published.
    if here.is_object() && exists(&here.published())? {
        return Ok(None);
    }
    if let Some(staging) = staging.filter(|_| part.is_open) {
        // The process that wrote the segments may still upload the file under its usual hidden name, with more in it.
        let own = Part { owner: format!("{}.{}", part.length, part.owner), ..here.clone() };
        let is_assembled = staging.assemble(here, &own)? || staging.assemble(part, &own)?;
        return Ok(is_assembled.then_some(own));
    }
    let found = match (exists(&here.hidden())?, exists(&part.hidden())?) {
        (true, _) => here,
        // The job that wrote the file may still be appending to it, so this run takes a copy.
        (false, true) if part.is_open => part.copy_to(here).map(|()| here)?,
        (false, true) => part,
        (false, false) => return Ok(None),
    };
    Ok(Some(found.clone()))
}

fn exists(path: &Path) -> Result<bool> {
    storage::exists(path).map_err(|error| cannot("recover", path, &error))
}
