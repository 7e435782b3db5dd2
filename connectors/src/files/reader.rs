//! Reads the splits of one subtask one after another, whatever their format.

use std::collections::VecDeque;
use std::path::PathBuf;

use chainfuse_core::Result;
use chainfuse_core::connector::{Progress, SourceOutput, SourceReader};
use chainfuse_core::operator::Setup;

use super::Files;
use super::discover::cannot_read;
use super::split::FileSplit;

/// One open split.
pub trait Cursor<T> {
    /// As [`SourceReader::poll`].
    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress>;

    /// Moves `split` on to just after the last record that was handed over.
    fn advance(&self, split: &mut FileSplit);
}

type Begin<T> = dyn Fn(PathBuf, &FileSplit) -> Result<Box<dyn Cursor<T>>>;

pub struct FileReader<T> {
    files: Files,
    begin: Box<Begin<T>>,
    /// The first is the one that `cursor` is in.
    splits: VecDeque<FileSplit>,
    cursor: Option<Box<dyn Cursor<T>>>,
    splits_read: usize,
    is_checkpointed: bool,
}

impl<T> FileReader<T> {
    /// `begin` opens a split of the file at a path.
    pub(super) fn new(
        files: Files,
        setup: &Setup,
        begin: impl Fn(PathBuf, &FileSplit) -> Result<Box<dyn Cursor<T>>> + 'static,
    ) -> Self {
        Self {
            files,
            begin: Box::new(begin),
            splits: VecDeque::new(),
            cursor: None,
            splits_read: 0,
            is_checkpointed: setup.is_checkpointed(),
        }
    }
}

impl<T: 'static> SourceReader for FileReader<T> {
    type Item = T;
    type Split = FileSplit;

    fn add_split(&mut self, split: FileSplit) -> Result<()> {
        let path = self.files.resolve(&split.path);
        match split.seen {
            Some(seen) => seen.verify(&path).map_err(|error| cannot_read(&path, error))?,
            None if self.is_checkpointed => tracing::warn!(
                "{} is a pipe or a device and cannot replay, so a restore can lose or repeat its records",
                path.display()
            ),
            None => {}
        }
        self.splits.push_back(split);
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        let Some(split) = self.splits.front() else { return Ok(Progress::End) };
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            none => none.insert((self.begin)(self.files.resolve(&split.path), split)?),
        };
        let progress = cursor.poll(out)?;
        if progress != Progress::End {
            return Ok(progress);
        }
        out.finish_split(self.splits_read);
        self.splits_read += 1;
        out.select_split(self.splits_read);
        self.cursor = None;
        self.splits.pop_front();
        Ok(Progress::More)
    }

    fn remaining(&mut self) -> Result<Vec<FileSplit>> {
        if let Some((cursor, split)) = self.cursor.as_ref().zip(self.splits.front_mut())
            && split.seen.is_some()
        {
            cursor.advance(split);
        }
        Ok(self.splits.iter().cloned().collect())
    }
}
