//! Lists the objects that a source's path stands for: one object, a prefix or a glob.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use chainfuse_core::Result;
use chainfuse_objects::Object;
use glob::{MatchOptions, Pattern};

use super::Files;
use super::discover::{cannot_read, has_wildcard, is_hidden};
use crate::storage::Metadata;

/// An object, by its path from the source's [base](Files::base).
pub type Listed = (PathBuf, Metadata);

impl Files {
    /// The levels of the path before the first that has a wildcard, and the rest if there is any.
    pub(super) fn split_at_wildcard(&self) -> (&str, Option<&str>) {
        let path = self.path.to_str().unwrap_or_default().trim_end_matches('/');
        let last_fixed =
            path.match_indices('/').map(|(at, _)| at).rfind(|&at| !has_wildcard(&path[..at]));
        last_fixed
            .filter(|_| has_wildcard(path))
            .map_or((path, None), |at| (&path[..at], Some(&path[at + 1..])))
    }

    /// The objects in the order of their paths. Unless they are `watched`, there has to be one.
    pub(super) fn list_objects(&self, watched: bool) -> Result<Vec<Listed>> {
        let (base, pattern) = self.split_at_wildcard();
        let unreadable = |error| cannot_read(&self.path, error);
        let Some(base) = Object::at(Path::new(base)).map_err(unreadable)? else {
            return Ok(Vec::new());
        };
        // An empty object has no records, and may only stand for a folder.
        let exists = match pattern.is_none().then(|| base.head()) {
            Some(Ok(head)) if head.length > 0 => return Ok(vec![(PathBuf::new(), (&head).into())]),
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => {
                return Err(unreadable(error));
            }
            head => head.is_some_and(|head| head.is_ok()),
        };
        let pattern = pattern
            .map(Pattern::new)
            .transpose()
            .map_err(|error| cannot_read(&self.path, error))?;
        let mut objects = base.list().map_err(unreadable)?;
        objects.retain(|(key, _)| is_wanted(Path::new(key), pattern.as_ref()));
        if objects.is_empty() && !exists && !watched {
            return Err(format!("no object matches {}", self.path.display()).into());
        }
        let filled = objects.into_iter().filter(|(_, head)| head.length > 0);
        let mut found: Vec<Listed> =
            filled.map(|(key, head)| (key.into(), (&head).into())).collect();
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }
}

/// Whether `pattern` matches `key` or a folder of it. Only a pattern that spells out a `.` or a `_` matches a hidden level.
fn is_wanted(key: &Path, pattern: Option<&Pattern>) -> bool {
    let hidden_levels = |path: &Path| path.iter().filter(|level| is_hidden(level)).count();
    let Some(pattern) = pattern else { return hidden_levels(key) == 0 };
    let options = MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let mut roots = key
        .ancestors()
        .filter(|root| !root.as_os_str().is_empty() && hidden_levels(root) == hidden_levels(key));
    hidden_levels(key) <= hidden_levels(Path::new(pattern.as_str()))
        && roots.any(|root| pattern.matches_path_with(root, options))
}
