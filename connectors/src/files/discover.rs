//! Which files a path stands for.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use chainfuse_core::{BoxError, Result};
use glob::MatchOptions;
use walkdir::{DirEntry, WalkDir};

use super::Files;

/// A file, and its length if it is a regular one rather than a pipe or a device.
pub struct Found {
    pub path: PathBuf,
    pub length: Option<u64>,
}

impl Files {
    pub(super) fn discover(&self) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        for root in self.roots()? {
            let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name();
            for entry in
                walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry))
            {
                let (metadata, entry) = entry
                    .and_then(|entry| Ok((entry.metadata()?, entry)))
                    .map_err(|error| walk_error(&error, &root))?;
                if !metadata.is_dir() {
                    let length = metadata.is_file().then_some(metadata.len());
                    found.push(Found { path: entry.into_path(), length });
                }
            }
        }
        // A pattern such as `logs/**/*` matches a folder and the files in it.
        found.sort_by(|a, b| a.path.cmp(&b.path));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
    }

    /// A path that exists is never taken as a pattern, whatever characters its name has.
    fn roots(&self) -> Result<Vec<PathBuf>> {
        let pattern = self.path.to_str().filter(|path| path.contains(['*', '?', '[']));
        let Some(pattern) = pattern.filter(|_| !self.path.exists()) else {
            return Ok(vec![self.path.clone()]);
        };
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let matches =
            glob::glob_with(pattern, options).map_err(|error| cannot_read(&self.path, error))?;
        let roots: Vec<_> = matches
            .collect::<Result<_, _>>()
            .map_err(|error| cannot_read(error.path(), error.error()))?;
        if roots.is_empty() {
            return Err(format!("no file matches {pattern}").into());
        }
        Ok(roots)
    }
}

fn is_hidden(entry: &DirEntry) -> bool {
    matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..])
}

fn walk_error(error: &walkdir::Error, root: &Path) -> BoxError {
    let path = error.path().unwrap_or(root);
    error.io_error().map_or_else(|| cannot_read(path, error), |cause| cannot_read(path, cause))
}

pub fn cannot_read(path: &Path, cause: impl Display) -> BoxError {
    format!("cannot read {}: {cause}", path.display()).into()
}
