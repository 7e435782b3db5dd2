//! `run`: signals, the log, progress and the summary.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::connectors::StdoutClosed;
use crate::{Config, Job, Result};

/// How often progress is drawn and signals are looked for.
const TICK: Duration = Duration::from_millis(100);

pub fn run(job: Job, config: Config, drain: bool) -> Result<()> {
    log_to_stderr();
    let interrupted = catch_interrupts()?;
    let running = job.start(config)?;
    let on_terminal = io::stderr().is_terminal();
    while !running.ends_within(TICK) {
        let stopping = interrupted.load(Ordering::Relaxed);
        match (stopping, drain) {
            (true, true) => running.stopper().drain(),
            (true, false) => running.stopper().stop(),
            (false, _) => {}
        }
        if on_terminal {
            let state = if stopping { "stopping (again to quit at once)" } else { "running" };
            draw(&format!("{state}: {}", running.progress()));
        }
    }
    let outcome = running.wait();
    if on_terminal {
        draw("");
    }
    match outcome {
        Ok(summary) => {
            let state = if summary.stopped { "stopped" } else { "finished" };
            _ = writeln!(io::stderr(), "{state}: {summary}");
            Ok(())
        }
        Err(error) if error.downcast_ref::<StdoutClosed>().is_some() => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A program that has installed a subscriber keeps its own.
pub fn log_to_stderr() {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false);
    _ = tracing::subscriber::set_global_default(log.log_internal_errors(false).finish());
}

/// The first Ctrl-C or SIGTERM sets the flag, and a second ends the process.
pub fn catch_interrupts() -> io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, 128 + signal, Arc::clone(&interrupted))?;
        flag::register(signal, Arc::clone(&interrupted))?;
    }
    Ok(interrupted)
}

/// Replaces the current line in one write, and leaves the cursor at its start for results to
/// overwrite.
fn draw(line: &str) {
    _ = io::stderr().write_all(format!("\r{line}\x1b[K\r").as_bytes());
}
