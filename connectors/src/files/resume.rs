//! Brings the splits of a checkpoint up to date with the files as they are now.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use chainfuse_core::Result;
use chainfuse_core::connector::Restored;

use super::Files;
use super::checksum::Seen;
use super::cursor::Format;
use super::discover::cannot_read;
use super::input::TextFile;
use super::options::Options;
use super::split::{FileSplit, Kind, Stamp};
use crate::storage::{Opened, metadata};

/// The most files that one message names.
const MOST_NAMES: usize = 10;

const WATCH: &str = "watch";

/// The parts of a file source that a restore needs, without its type parameters.
pub struct Resumption<'a> {
    pub files: &'a Files,
    options: &'a Options,
    format: &'static str,
    can_be_cut: fn(&Path, &Options) -> Result<bool>,
    is_watched: bool,
}

impl<'a> Resumption<'a> {
    pub fn new<T, F: Format<T>>(files: &'a Files, options: &'a Options, is_watched: bool) -> Self {
        Self { files, options, format: F::NAME, can_be_cut: F::can_be_cut, is_watched }
    }

    /// The settings that checkpoints store. Their names and the spelling of their values must never
    /// change.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        self.layout().into_iter().chain([(WATCH, self.is_watched.to_string())]).collect()
    }

    /// Adds new files and appended lines to the `restored` splits, and refuses changes that would
    /// make their positions wrong.
    pub fn update(&self, restored: &mut Restored<'_, FileSplit>) -> Result<()> {
        self.check_layout(restored)?;
        let was_watched = was_watched(restored);
        for share in &mut restored.subtasks {
            if !self.is_watched {
                share.splits.retain_mut(FileSplit::unfollow);
            }
            restored.finished.extend(share.splits.extract_if(.., |split| split.kind == Kind::Done));
        }
        if restored.settings.is_empty() && !was_watched {
            self.adopt_unrecorded(restored)?;
        }
        if self.is_watched {
            restored.subtasks.iter_mut().for_each(|share| share.has_ended = false);
            let unfinished = restored.subtasks.iter_mut().flat_map(|share| &mut share.splits);
            for split in unfinished.chain(&mut restored.finished) {
                split.follow(&self.files.resolve(&split.path));
            }
            return Ok(());
        }
        if !self.files.is_missing() {
            let mut listed = restored.list()?;
            let known = restored.splits().chain(&restored.finished);
            let known: HashSet<_> = known.map(|split| &split.path).collect();
            listed.retain(|split| !known.contains(&split.path));
            restored.added = listed;
        }
        self.reopen_grown(restored)?;
        if restored.is_final && !restored.added.is_empty() {
            return Err(self.too_late(&restored.added).into());
        }
        Ok(())
    }

    /// The options that decide where in a file each record starts.
    fn layout(&self) -> [(&'static str, String); 5] {
        let Options { text, dialect, .. } = self.options;
        [
            ("format", self.format.to_owned()),
            ("encoding", text.encoding.name().to_owned()),
            ("skip_rows", text.skip_rows.to_string()),
            ("separator", format!("{:?}", char::from(dialect.separator.unwrap_or(b',')))),
            ("header", dialect.header.unwrap_or(true).to_string()),
        ]
    }

    fn check_layout(&self, restored: &Restored<'_, FileSplit>) -> Result<()> {
        let is_untouched =
            |split: &FileSplit| split.kind != Kind::Done && (split.start, split.line) == (0, 1);
        if restored.splits().all(is_untouched) {
            return Ok(());
        }
        for (name, now) in self.layout() {
            if let Some(was) = restored.settings.get(name).filter(|was| **was != now) {
                return Err(format!(
                    "`{name}` was {was} at the checkpoint, and is now {now}, so the positions in {} \
                     would mean something else\n\
                     help: undo the change, or start anew with another checkpoint folder",
                    self.files.path.display()
                )
                .into());
            }
        }
        Ok(())
    }

    /// Handles an old checkpoint without settings, which does not record the files that were read
    /// to their end. Every file that it does not name is taken as read.
    fn adopt_unrecorded(&self, restored: &mut Restored<'_, FileSplit>) -> Result<()> {
        let tails = restored.splits().filter(|split| split.is_tail());
        let unfinished: HashSet<_> = tails.map(|split| split.path.clone()).collect();
        let found =
            if self.files.is_missing() { Vec::new() } else { self.files.discover(false)? };
        let mut names = Vec::new();
        for file in found.into_iter().filter(|file| !unfinished.contains(&file.path)) {
            let path = self.files.resolve(&file.path);
            let mut split =
                as_if_read(file.path, &path).map_err(|error| cannot_read(&path, error))?;
            if self.is_watched && split.seen.is_some() && !(self.can_be_cut)(&path, self.options)? {
                // If the file grows, reading goes on from an offset in its decoded text, not in its
                // bytes.
                let text = TextFile::of_split(&path, &split, self.options);
                let length = io::copy(&mut text.open(0)?.bytes, &mut io::sink());
                split.start = length.map_err(|error| cannot_read(&path, error))?;
            }
            restored.finished.push(split);
            names.push(path.display().to_string());
        }
        if !names.is_empty() {
            tracing::warn!(
                "the checkpoint is too old to record finished files, so these are taken as read: {}",
                abridged(names).join(", ")
            );
        }
        Ok(())
    }

    /// For each finished file that has grown, adds a split for the new part.
    fn reopen_grown(&self, restored: &mut Restored<'_, FileSplit>) -> Result<()> {
        for mut split in std::mem::take(&mut restored.finished) {
            let path = self.files.resolve(&split.path);
            match self
                .appended_from(&mut split, &path)
                .map_err(|error| cannot_read(&path, error))?
            {
                Some(start) => {
                    restored.added.push(FileSplit { start, line: 1, kind: Kind::Watched, ..split });
                }
                None => restored.finished.push(split),
            }
        }
        Ok(())
    }

    /// The offset from which records have been appended to the file of a finished split. `None` if
    /// there are none, or if the file is gone. Any other change is an error.
    pub fn appended_from(&self, split: &mut FileSplit, path: &Path) -> Result<Option<u64>> {
        let (seen, file) = match (split.seen, metadata(path)) {
            (Some(seen), Ok(file)) if file.is_file => (seen, file),
            (Some(_), Err(error)) if error.kind() != ErrorKind::NotFound => {
                return Err(error.into());
            }
            _ => return Ok(None),
        };
        if split.was_read_at(Stamp::of(&file)) {
            return Ok(None);
        }
        seen.verify(path)?;
        let end = seen.end();
        if !split.is_tail() || file.length <= end {
            split.finish(Stamp::of(&file));
            return Ok(None);
        }
        if end == 0 || (self.can_be_cut)(path, self.options)? && is_between_lines(path, end)? {
            return Ok(Some(end));
        }
        Err(format!(
            "it has grown since it was read to its end at byte {end}, and only plain UTF-8 text can be \
             read on, after a whole line\n\
             help: put what is new into a file of its own, or start anew with another checkpoint folder"
        )
        .into())
    }

    /// The message for files that were added or have grown after the job had finished.
    fn too_late(&self, added: &[FileSplit]) -> String {
        let describe = |split: &FileSplit| {
            let change = if split.kind == Kind::Listed { "is new" } else { "has grown" };
            format!("  {} {change}", self.files.resolve(&split.path).display())
        };
        let mut lines: Vec<_> = added.iter().map(describe).collect();
        lines.dedup();
        format!(
            "its input had ended at the checkpoint, and the results since then lack these files:\n{}\n\
             help: start anew with another checkpoint folder, or add `.watch(..)` to go on reading; \
             windows that have fired then start empty",
            abridged(lines).join("\n")
        )
    }
}

fn was_watched(restored: &Restored<'_, FileSplit>) -> bool {
    match restored.settings.get(WATCH) {
        Some(setting) => setting == "true",
        // In an old checkpoint without settings, only an unwatched source has listed splits or an
        // end.
        None => {
            restored.splits().all(|split| split.kind != Kind::Listed)
                && restored.subtasks.iter().all(|share| !share.has_ended)
        }
    }
}

/// A finished split called `name` for the file at `path`, as a reader would have left it.
fn as_if_read(name: PathBuf, path: &Path) -> io::Result<FileSplit> {
    let file = metadata(path)?;
    let seen = file.is_file.then(|| Seen::leading_up_to(path, file.length)).transpose()?;
    let mut split = FileSplit { start: file.length, seen, ..FileSplit::whole(name, true) };
    split.finish(Stamp::of(&file));
    Ok(split)
}

/// Whether a line ends just before or just after `offset`, which is inside the file.
fn is_between_lines(path: &Path, offset: u64) -> io::Result<bool> {
    let (mut file, mut around) = (Opened::new(path)?, [0; 2]);
    file.seek(SeekFrom::Start(offset - 1))?;
    file.read_exact(&mut around)?;
    Ok(matches!(around, [b'\n', _] | [_, b'\r' | b'\n']))
}

fn abridged(mut names: Vec<String>) -> Vec<String> {
    if names.len() > MOST_NAMES {
        let rest = names.drain(MOST_NAMES..).count();
        names.push(format!("and {rest} more"));
    }
    names
}
