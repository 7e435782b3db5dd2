//! What a run writes to standard error: its log, and the line that it ends with.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use chainfuse_runtime::{LogFormat, log_to_stderr};
use clap::ArgMatches;
use tracing::level_filters::LevelFilter;

use super::flags::value;

/// A collector parses every line, so with JSON nothing may be written past the log.
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Installs the log that the flags ask for.
pub fn start(matches: &ArgMatches) {
    let format = value(matches, "log-format").unwrap_or_default();
    log_to_stderr(value(matches, "log-level").unwrap_or(LevelFilter::INFO), format);
    if format == LogFormat::Json {
        IS_JSON.store(true, Relaxed);
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
}

pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

/// Reports the end of a job that has not failed.
pub fn summary(line: impl Display) {
    if is_json() {
        tracing::info!("{line}");
    } else {
        _ = writeln!(io::stderr(), "{line}");
    }
}

pub fn error(error: impl Display) {
    if is_json() {
        tracing::error!("{error}");
    } else {
        _ = writeln!(io::stderr(), "error: {error}");
    }
}
