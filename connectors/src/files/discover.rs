//! Lists the files that a source's path stands for: a file, a folder or a glob.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use chainfuse_core::{BoxError, Result};
use chainfuse_objects::is_object;
use glob::MatchOptions;
use walkdir::WalkDir;

use super::Files;
use super::objects::Listed;
use super::preemption::preemption_point;

/// A file, and its length if it is a regular one rather than a pipe or a device.
pub struct Found {
    /// Relative to the source's [base](Files::base). [`Files::resolve`] gives the whole path.
    pub path: PathBuf,
    pub length: Option<u64>,
    /// `None` for an object.
    pub metadata: Option<Metadata>,
}

impl Files {
    /// Lists the files in the order of their paths. If they are `watched`, it is no error that
    /// there are none, or that some vanish meanwhile.
    pub(super) fn discover(&self, watched: bool) -> Result<Vec<Found>> {
        if is_object(&self.path) {
            let found = |(path, object): Listed| Found {
                path,
                length: Some(object.length),
                metadata: None,
            };
            return Ok(self.list_objects(watched)?.into_iter().map(found).collect());
        }
        let (mut found, depth) = (Vec::new(), levels(&self.base()).count());
        let roots = self.roots(watched)?;
        if roots.is_empty() && !watched {
            return Err(format!("no file matches {}", self.path.display()).into());
        }
        for root in roots {
            let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name();
            for entry in walk
                .into_iter()
                .filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()))
            {
                preemption_point();
                let (metadata, entry) = match entry.and_then(|it| Ok((it.metadata()?, it))) {
                    Ok(both) => both,
                    Err(error)
                        if watched && is_gone(&error) && error.path() != Some(&self.path) =>
                    {
                        continue;
                    }
                    Err(error) => return Err(walk_error(&error, &root)),
                };
                if !metadata.is_dir() {
                    found.push(Found {
                        path: levels(entry.path()).skip(depth).collect(),
                        length: metadata.is_file().then_some(metadata.len()),
                        metadata: Some(metadata),
                    });
                }
            }
        }
        // A pattern such as `logs/**/*` matches a folder and the files in it.
        found.sort_by(|a, b| a.path.cmp(&b.path));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
    }

    /// Whether the path leads nowhere, or is a pattern that matches nothing.
    pub(super) fn is_missing(&self) -> bool {
        if is_object(&self.path) {
            return self.list_objects(true).is_ok_and(|objects| objects.is_empty());
        }
        let is_absent = |root: &PathBuf| matches!(root.try_exists(), Ok(false));
        self.roots(false).is_ok_and(|roots| roots.iter().all(is_absent))
    }

    /// The whole path of a file that was found.
    pub(super) fn resolve(&self, found: &Path) -> PathBuf {
        let mut path = self.base();
        // A log that is watched by its own path has its rotated files beside it.
        match found.strip_prefix("..") {
            Ok(name) => path.set_file_name(name),
            Err(_) => path.extend(found),
        }
        path
    }

    /// The path up to its first wildcard.
    pub(super) fn base(&self) -> PathBuf {
        if is_object(&self.path) {
            return self.split_at_wildcard().0.into();
        }
        let is_pattern = self.pattern().is_some();
        let is_fixed =
            |level: &Component| !is_pattern || !has_wildcard(&level.as_os_str().to_string_lossy());
        self.path.components().take_while(is_fixed).collect()
    }

    /// The path as a glob, if it is one. A path that exists never is, whatever characters its name
    /// has.
    fn pattern(&self) -> Option<&str> {
        self.path.to_str().filter(|path| has_wildcard(path) && !self.path.exists())
    }

    pub(super) fn roots(&self, watched: bool) -> Result<Vec<PathBuf>> {
        let Some(pattern) = self.pattern() else {
            return Ok(vec![self.path.clone()]);
        };
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        if watched {
            // A missing folder is an error. If its files were forgotten while it is away, they
            // would be read again.
            let base = Path::new(".").join(self.base());
            base.metadata().map_err(|error| cannot_read(&self.path, error))?;
        }
        let matches =
            glob::glob_with(pattern, options).map_err(|error| cannot_read(&self.path, error))?;
        let mut roots: Vec<_> = (matches.collect::<Result<_, _>>())
            .map_err(|error| cannot_read(error.path(), error.error()))?;
        // As with a dot, only a pattern that spells out the `_` matches it.
        let hidden_levels =
            |path: &Path| levels(path).filter(|level| is_hidden(level.as_os_str())).count();
        roots.retain(|root| hidden_levels(root) <= hidden_levels(&self.path));
        Ok(roots)
    }
}

pub(super) fn has_wildcard(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// The components of `path` without a leading `.`, which a glob's matches may have lost.
fn levels(path: &Path) -> impl Iterator<Item = Component<'_>> {
    path.components().filter(|level| *level != Component::CurDir)
}

pub(super) fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
}

fn is_gone(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|cause| cause.kind() == ErrorKind::NotFound)
}

fn walk_error(error: &walkdir::Error, root: &Path) -> BoxError {
    let path = error.path().unwrap_or(root);
    error.io_error().map_or_else(|| cannot_read(path, error), |cause| cannot_read(path, cause))
}

pub fn cannot_read(path: &Path, cause: impl Display) -> BoxError {
    format!("cannot read {}: {cause}", path.display()).into()
}
