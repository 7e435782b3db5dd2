//! The file source with its options, and how it cuts files into splits.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use chainfuse_core::Setup;
use chainfuse_core::connector::{Restored, Source, SplitOrder};
use chainfuse_core::time::RepeatedHour;
use chainfuse_core::{Record, Result};
use chainfuse_objects::require_served;
use derive_where::derive_where;

use super::cursor::Format;
use super::cutting::Cutting;
use super::options::{Options, can_separate};
use super::reader::FileReader;
use super::resume::Resumption;
use super::split::{FileSplit, Kind, owner_of_path};
use super::{Files, watch};
use crate::formats::{Csv, JsonLines, Lines, Text};

impl Files {
    /// Reads the files as text, a line to a record.
    pub fn lines(self) -> FileSource<String, Lines> {
        FileSource::new(self)
    }

    /// Reads the files as JSON Lines: each line that is not blank holds one `T`. A file of
    /// pretty-printed documents, or with an array of records, is read too, one record at a time.
    pub fn json_lines<T: Record>(self) -> FileSource<T, JsonLines> {
        FileSource::new(self)
    }

    /// Reads the files as CSV. The header names the fields of `T`, whatever the case and the
    /// spaces. The separator, and any title rows above the header, are found from those names.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[derive(Serialize, Deserialize)]
    /// struct Reading {
    ///     taken_at: Timestamp,
    ///     level: Option<f64>,
    /// }
    ///
    /// let exported = files("levels.csv").csv::<Reading>().decimal_comma();
    /// let readings = exported.encoding("windows-1252").time_zone("Europe/Paris");
    /// ```
    pub fn csv<T: Record>(self) -> FileSource<T, Csv> {
        FileSource::new(self)
    }

    /// Reads the files as Parquet. Only the columns that name a field of `T` are read.
    #[cfg(feature = "parquet")]
    pub fn parquet<T: Record>(self) -> FileSource<T, crate::formats::Parquet> {
        FileSource::new(self)
    }
}

/// A source of records `T` from files in the [format](crate::formats) `F`. See
/// [`files`](super::files).
///
/// A bad record fails the job with its file, line and field, unless the job splits it off with
/// `split_failed`.
#[derive_where(Clone)]
#[must_use]
pub struct FileSource<T, F> {
    files: Files,
    watch: Option<Duration>,
    options: Options,
    /// What is wrong with an option. The setters cannot fail, so it is reported when the job
    /// starts.
    invalid_option: Option<String>,
    types: PhantomData<fn() -> (T, F)>,
}

impl<T, F> FileSource<T, F> {
    fn new(files: Files) -> Self {
        let options = Options::default();
        Self { files, watch: None, options, invalid_option: None, types: PhantomData }
    }

    /// Keeps the source running, and looks for new files and new lines at this `interval`.
    ///
    /// It follows logs as they are appended to, renamed, truncated and compressed, and yields each
    /// line once. A last line without an ending waits until its file is rotated, or has not been
    /// modified for a minute. Compressed and Parquet files are read when they are whole.
    ///
    /// One subtask reads all files of text. Add `.rebalance()` to share out the work that follows.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn errors(env: &Env) {
    ///     let log = env.source(files("/var/log/app.log").lines().watch(SECOND)).uid("log");
    ///     log.filter(|line| line.contains("ERROR")).sink(print());
    /// }
    /// ```
    pub fn watch(self, interval: Duration) -> Self {
        Self { watch: Some(interval), ..self }
    }

    /// Takes timestamps without an offset to be in this zone, such as `UTC` or `Asia/Tokyo`.
    pub fn time_zone(mut self, name: &str) -> Self {
        match self.options.time.clone().time_zone(name) {
            Ok(time) => self.options.time = time,
            Err(error) => self.invalid_option = Some(error.to_string()),
        }
        self
    }

    /// Says which instant a timestamp without an offset means if a clock change repeats it.
    pub fn repeated_hour(mut self, choice: RepeatedHour) -> Self {
        self.options.time = self.options.time.repeated_hour(choice);
        self
    }

    /// Reads timestamps by this `strftime` pattern, such as `%d/%m/%Y %H:%M`. It can be repeated.
    pub fn time_pattern(mut self, pattern: &str) -> Self {
        self.options.time = self.options.time.time_pattern(pattern);
        self
    }

    /// Takes a timestamp that is a number to count this unit since 1970, such as `SECOND`.
    pub fn time_unit(mut self, unit: Duration) -> Self {
        if unit.is_zero() {
            self.invalid_option = Some("`time_unit` cannot be zero".to_owned());
        }
        self.options.time = self.options.time.time_unit(unit);
        self
    }

    fn list(&self, cutting: Cutting, parallelism: usize) -> Result<Vec<FileSplit>>
    where
        F: Format<T>,
    {
        self.check()?;
        // The readers of a watched folder find all its files themselves.
        let listed = if self.watch.is_some() { Vec::new() } else { self.files.discover(false)? };
        cutting.cut::<T, F>((&self.files, &self.options), listed, parallelism as u64)
    }

    fn resumption(&self) -> Resumption<'_>
    where
        F: Format<T>,
    {
        Resumption::new::<T, F>(&self.files, &self.options, self.watch.is_some())
    }

    fn check(&self) -> Result<()> {
        require_served("read", &self.files.path)?;
        self.invalid_option.as_deref().map_or(Ok(()), |invalid_option| Err(invalid_option.into()))
    }
}

impl<T, F: Text> FileSource<T, F> {
    /// Sets the encoding by its label, such as `windows-1252`, `utf-16le` or `shift_jis`. The
    /// default is UTF-8, and a byte-order mark overrides either.
    pub fn encoding(mut self, label: &str) -> Self {
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => self.options.text.encoding = encoding,
            None => {
                self.invalid_option = Some(format!(
                    "`encoding` is {label:?}, which is no known label such as windows-1252 or utf-16le"
                ));
            }
        }
        self
    }

    /// Skips this many lines at the top of each file, blank ones included.
    pub fn skip_rows(mut self, count: u64) -> Self {
        self.options.text.skip_rows = count;
        self
    }

    /// Sets the length beyond which a line or a CSV row is refused, 16 MiB by default.
    pub fn max_line_bytes(mut self, bytes: usize) -> Self {
        self.options.text.max_line_bytes = bytes;
        self
    }
}

impl<T> FileSource<T, Csv> {
    /// Sets what lies between fields. Without this it is the one of a comma, a semicolon, a tab and
    /// `|` that gives the record's columns, or what a first line such as `sep=;` says.
    pub fn separator(mut self, separator: char) -> Self {
        match u8::try_from(separator) {
            Ok(byte) if can_separate(byte) => self.options.dialect.separator = Some(byte),
            _ => {
                self.invalid_option = Some(format!(
                    "`separator` is {separator:?}, but has to be ASCII and no quote or line ending"
                ));
            }
        }
        self
    }

    /// Says whether the first row is a header. Without one, columns fill fields in their order.
    ///
    /// A record with named fields expects a header, and any other needs this option.
    pub fn header(mut self, is_present: bool) -> Self {
        self.options.dialect.header = Some(is_present);
        self
    }

    /// Takes every comma in a number for its decimal mark, also in `1,234`, and no point.
    ///
    /// Without this, a comma is one only where it cannot group digits, as in `12,5`.
    pub fn decimal_comma(mut self) -> Self {
        self.options.dialect.notation.decimal_mark = Some(',');
        self
    }

    /// Reads `1,234` as a whole number, or `1.234` after [`decimal_comma`](Self::decimal_comma).
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// # #[derive(Serialize, Deserialize)]
    /// # struct Town { people: u32 }
    /// let german = files("towns.csv").csv::<Town>().decimal_comma().grouped_digits();
    /// ```
    pub fn grouped_digits(mut self) -> Self {
        self.options.dialect.notation.has_groups = true;
        self
    }

    /// Reads `text`, such as `NA`, as `None` where an empty field would be. It can be repeated.
    pub fn null_text(mut self, text: impl Into<String>) -> Self {
        self.options.dialect.null_texts.push(text.into());
        self
    }
}

impl<T: Record, F: Format<T>> Source for FileSource<T, F> {
    type Item = T;
    type Split = FileSplit;
    type Reader = FileReader<T, F>;
    const NAME: &'static str = "files";

    fn splits(&self, parallelism: usize) -> Result<Vec<FileSplit>> {
        self.list(Cutting::Shares, parallelism)
    }

    fn stripes(&self, parallelism: usize) -> Result<Vec<FileSplit>> {
        self.list(Cutting::Stripes, parallelism)
    }

    fn split_order(&self) -> SplitOrder {
        if self.watch.is_some() { SplitOrder::Growing } else { SplitOrder::Sequential }
    }

    fn is_endless(&self) -> bool {
        self.watch.is_some()
    }

    fn owner(split: &FileSplit) -> Option<usize> {
        let followed = split.tracking.map(|file| watch::owner::<T, F>(file.length));
        followed.or_else(|| (split.kind != Kind::Listed).then(|| owner_of_path(&split.path)))
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        self.resumption().settings()
    }

    fn resume(&self, restored: &mut Restored<'_, FileSplit>) -> Result<()> {
        self.check()?;
        self.resumption().update(restored)
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.files.path)
    }

    fn open(self, setup: &Setup) -> Result<FileReader<T, F>> {
        self.check()?;
        FileReader::new(self.files, self.options, self.watch, setup)
    }
}

impl<T, F> fmt::Debug for FileSource<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSource").field("path", &self.files.path).finish_non_exhaustive()
    }
}
