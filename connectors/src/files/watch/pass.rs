//! Reads one followed file from its position up to the length that the last look has found.

use std::io::{self, BufRead, BufReader};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use chainfuse_core::connector::Progress;
use chainfuse_core::{BoxError, Result};
use encoding_rs::UTF_8;

use super::followed::{Backlog, Followed};
use crate::files::checksum::Seen;
use crate::files::cursor::{Cursor, Format, Step};
use crate::files::discover::cannot_read;
use crate::files::fingerprint::{self, EDGE_BYTES, Fingerprint};
use crate::files::input::{CaughtUp, TextFile};
use crate::files::options::Options;
use crate::files::split::{FileSplit, UNCOUNTED};
use crate::files::stat::Stat;
use crate::files::view::View;

pub struct Pass<T, F: Format<T>> {
    view: Arc<View>,
    /// The source's options, with `view` in place of the file at its path.
    options: Options,
    path: PathBuf,
    split: FileSplit,
    /// Opened by the first poll.
    cursor: Option<F::Cursor>,
    record: PhantomData<T>,
}

/// How a pass has ended.
pub enum Outcome<T> {
    Finished,
    /// The file ends inside a record. The variant holds what the rest parses to if nothing more is
    /// appended, which is no record if it does not parse.
    Unfinished(Vec<T>),
    /// The file is not what the last look has found.
    Outdated,
}

impl<T, F: Format<T>> Pass<T, F> {
    /// Opens `file` for a pass, or returns `None` if it has moved since the last look.
    pub fn new(file: &Followed, split: FileSplit, options: &Options) -> Result<Option<Self>> {
        let Some(handle) = file.open()? else { return Ok(None) };
        let present = file.attempt(handle.metadata())?.len();
        let length = file.length.max(file.fingerprint.end());
        let view = View::new(handle, length, file.compression, file.fingerprint, file.seek_point);
        let mut options = Options { view: Some(Arc::clone(&view)), ..options.clone() };
        options.text.may_grow = !file.is_complete(F::TRAILER.is_some()) || present != length;
        let path = file.path.clone();
        Ok(Some(Self { view, options, path, split, cursor: None, record: PhantomData }))
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// Lets `read` take some records from the cursor. Returns `None` until the pass has ended.
    pub fn poll(
        &mut self,
        read: impl FnOnce(&mut F::Cursor) -> Result<Progress>,
    ) -> Result<Option<Outcome<T>>> {
        let outcome = match &mut self.cursor {
            Some(cursor) => (cursor.time_format(&self.options.time).apply(|| read(cursor)))
                .map(|progress| (progress == Progress::End).then_some(Outcome::Finished)),
            None => self.open(),
        };
        outcome.or_else(|error| self.interpret(error).map(Some))
    }

    /// Moves `file` on to just after the last record that was handed over.
    pub fn advance(&mut self, file: &mut Followed) {
        self.note_position();
        let findings = self.view.findings();
        let known = file.fingerprint.end();
        if known < EDGE_BYTES && findings.fingerprint.end() > known {
            file.note_early_read(&self.view.file);
        }
        (file.start, file.line) = (self.split.start, self.split.line);
        (file.fingerprint, file.seek_point) = (findings.fingerprint, findings.seek_point);
    }

    /// What `outcome` leaves to be read of `file`, which may have grown meanwhile.
    pub fn backlog(&self, outcome: &Outcome<T>, file: &Followed) -> Backlog {
        match outcome {
            Outcome::Finished if file.length <= self.view.length => Backlog::Nothing,
            Outcome::Unfinished(_) if file.length <= self.view.length => Backlog::Unfinished,
            _ => Backlog::Unread,
        }
    }

    fn note_position(&mut self) {
        if let Some(cursor) = &self.cursor {
            cursor.advance(&mut self.split);
        }
    }

    fn open(&mut self) -> Result<Option<Outcome<T>>> {
        if self.view.length == 0 {
            return Ok(Some(Outcome::Finished));
        }
        let text = TextFile::of_split(&self.path, &self.split, &self.options);
        let failure = |error: io::Error| text.cannot_read(&error);
        if F::TRAILER.is_some() || self.view.compression.is_some() {
            if self.options.text.may_grow && !self.is_whole().map_err(failure)? {
                return Ok(Some(Outcome::Unfinished(Vec::new())));
            }
            self.options.text.may_grow = false;
        }
        if F::TRAILER.is_some() {
            return self.open_binary();
        }
        if self.view.compression.is_none() && self.view.findings().fingerprint.end() == 0 {
            self.skip_hole().map_err(failure)?;
        }
        if self.split.line == UNCOUNTED {
            let text = TextFile::of_split(&self.path, &self.split, &self.options);
            self.split.line = text.lines_before(self.split.start)? + 1;
        }
        self.cursor = Some(F::open(&self.path, &self.split, &self.options)?);
        Ok(None)
    }

    /// The cursor of a binary format opens its file by path, past the view and its fingerprint.
    fn open_binary(&mut self) -> Result<Option<Outcome<T>>> {
        let known = self.view.findings().fingerprint.end();
        let failure = |error| cannot_read(&self.path, error);
        io::copy(&mut self.view.bytes_from(known), &mut io::sink()).map_err(failure)?;
        self.split.line = self.split.line.max(1);
        let cursor = F::open(&self.path, &self.split, &self.options);
        let viewed = Stat::new(&self.path, &self.view.file.metadata().map_err(failure)?).id;
        if Stat::at(&self.path).is_none_or(|file| file.id != viewed) {
            return Ok(Some(Outcome::Outdated));
        }
        self.cursor = Some(cursor?);
        Ok(None)
    }

    fn is_whole(&self) -> io::Result<bool> {
        let View { file, length, compression, .. } = &*self.view;
        if let Some(trailer) = F::TRAILER {
            // A Parquet file begins with its trailer too.
            let is_long_enough = *length > trailer.len() as u64;
            return Ok(is_long_enough && fingerprint::tail(file, *length)?.ends_with(trailer));
        }
        // Past the view, so that an incomplete archive counts as not started.
        let bytes = fingerprint::first(file, *length)?;
        let content = compression.map(|compression| compression.decoder(BufReader::new(bytes)));
        Ok(content.is_some_and(|mut content| io::copy(&mut content, &mut io::sink()).is_ok()))
    }

    /// A writer that does not append goes on at its old offset after a truncation, and so leaves
    /// zeros before its next line.
    fn skip_hole(&mut self) -> io::Result<()> {
        let mut bytes = BufReader::new(fingerprint::first(&self.view.file, self.view.length)?);
        let mut hole = 0;
        loop {
            let zeros = bytes.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
            if zeros == 0 {
                break;
            }
            bytes.consume(zeros);
            hole += zeros as u64;
        }
        // A single one is how UTF-16BE begins.
        if hole > 1 && self.options.text.encoding == UTF_8 {
            let seen = Seen::of(io::empty(), hole)?;
            self.view.findings().fingerprint = Fingerprint::of(&self.view.file, seen)?;
            // The hole counts as a line. A `line` of 1 would tell the cursor that `start` is a cut at
            // an unknown place, and it would skip the first record as the rest of an earlier one.
            (self.split.start, self.split.line) = (hole, 2);
        }
        Ok(())
    }

    fn interpret(&mut self, error: BoxError) -> Result<Outcome<T>> {
        if error.is::<CaughtUp>() {
            return Ok(self.try_ending());
        }
        let findings = self.view.findings();
        let is_overwritten =
            || matches!(findings.fingerprint.verified_tail(&self.view.file), Ok(None));
        if findings.has_changed || F::TRAILER.is_some() && is_overwritten() {
            return Ok(Outcome::Outdated);
        }
        Err(error)
    }

    /// Reads the rest as if the file were complete, to learn whether it ends inside a record.
    fn try_ending(&mut self) -> Outcome<T> {
        self.note_position();
        self.options.text.may_grow = false;
        let mut records = Vec::new();
        let is_sound = F::open(&self.path, &self.split, &self.options).is_ok_and(|mut cursor| {
            cursor.time_format(&self.options.time).apply(|| {
                loop {
                    match cursor.step() {
                        Ok(Step::Record(record)) => records.push(record),
                        Ok(Step::Skipped) => {}
                        Ok(Step::End) => return true,
                        Ok(Step::Bad(_)) | Err(_) => return false,
                    }
                }
            })
        });
        match is_sound {
            true if records.is_empty() => Outcome::Finished,
            true => Outcome::Unfinished(records),
            false => Outcome::Unfinished(Vec::new()),
        }
    }
}
