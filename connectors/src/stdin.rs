//! The lines of standard input.

use std::io;

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::Source;

use crate::IterReader;
use crate::lines::{LineReader, MAX_LINE_BYTES};
use crate::local::require_local;

/// A source of the UTF-8 lines of standard input, read by one subtask.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn shout(env: &Env) {
///     env.source(stdin_text()).map(|line| line.to_uppercase()).sink(print());
/// }
/// ```
pub fn stdin_text() -> StdinText {
    StdinText { max_line_bytes: MAX_LINE_BYTES }
}

/// The source that [`stdin_text`] returns.
#[derive(Debug, Clone)]
#[must_use]
pub struct StdinText {
    max_line_bytes: usize,
}

impl StdinText {
    /// Sets the length beyond which a line fails the job, 16 MiB by default.
    pub fn max_line_bytes(self, bytes: usize) -> Self {
        Self { max_line_bytes: bytes }
    }
}

impl Source for StdinText {
    type Item = String;
    type Split = ();
    type Reader = IterReader<String>;
    const NAME: &'static str = "stdin_text";
    const PARALLEL: bool = false;
    const REPLAYS: bool = false;

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn open(self, setup: &Setup) -> Result<Self::Reader> {
        require_local("standard input", setup)?;
        let lines = move || {
            LineReader::new(io::stdin().lock(), 0, self.max_line_bytes).into_lines("standard input")
        };
        IterReader::on_own_thread(lines, false, setup)
    }
}
