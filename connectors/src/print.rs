//! Records as JSON lines on standard output.

use std::io::{self, IsTerminal, Write};

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Sink, SinkWriter};
use serde::Serialize;

use crate::json::{JsonWriter, NonFinite};

const BUFFER_BYTES: usize = 64 << 10;

/// Erases the progress line that a run may have left under the cursor.
const ERASE_LINE: &[u8] = b"\x1b[K";

/// A sink that writes each record to standard output as one line of JSON.
///
/// The lines of different subtasks are never mixed within a line. If the output is closed, the job
/// fails with [`StdoutClosed`], which the command line takes as a quiet end.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn pairs(env: &Env) {
///     env.source(iter([('a', 1)])).sink(print()); // ["a",1]
/// }
/// ```
pub fn print() -> Print {
    Print(JsonWriter { non_finite: None, is_for_display: true })
}

/// The sink that [`print()`] returns.
#[derive(Debug, Clone)]
#[must_use]
pub struct Print(JsonWriter);

impl Print {
    /// Writes NaN and the infinities in this way. Without this they fail the job.
    pub fn non_finite(self, spelling: NonFinite) -> Self {
        Self(JsonWriter { non_finite: Some(spelling), ..self.0 })
    }
}

impl<T: Serialize> Sink<T> for Print {
    type Writer = PrintWriter;
    const NAME: &'static str = "print";

    fn open(self, _: &Setup) -> Result<PrintWriter> {
        let shares_terminal = io::stdout().is_terminal() && io::stderr().is_terminal();
        Ok(PrintWriter {
            json: self.0,
            lines: Vec::new(),
            prefix: if shares_terminal { ERASE_LINE } else { b"" },
        })
    }
}

#[derive(Debug)]
pub struct PrintWriter {
    json: JsonWriter,
    lines: Vec<u8>,
    prefix: &'static [u8],
}

impl PrintWriter {
    fn write_lines(&mut self) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let mut stdout = io::stdout().lock();
        let written =
            [self.prefix, &self.lines].into_iter().try_for_each(|bytes| stdout.write_all(bytes));
        self.lines.clear();
        written.and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => StdoutClosed.into(),
            _ => format!("cannot write to standard output: {error}").into(),
        })
    }
}

impl<T: Serialize> SinkWriter<T> for PrintWriter {
    fn write(&mut self, record: T) -> Result<()> {
        let written = self.json.write(&record, &mut self.lines);
        written.map_err(|error| format!("cannot write a record as JSON: {error}"))?;
        self.lines.push(b'\n');
        if self.lines.len() >= BUFFER_BYTES { self.write_lines() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.write_lines()
    }

    fn close(&mut self) -> Result<()> {
        self.write_lines()
    }
}

/// The error of [`print()`] when nothing reads standard output any more, as after `| head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
#[non_exhaustive]
pub struct StdoutClosed;
