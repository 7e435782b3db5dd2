//! `run`: runs a job in this process, with signal handling, a progress line and a summary.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgMatches;

use super::interrupts::Interrupts;
use super::{flags, log};
use crate::connectors::StdoutClosed;
use crate::plan::{NodeKind, Plan};
use crate::{Config, ErrorKind, Job, Mode, Result, RunningJob};

/// How often the progress line is drawn and signals are checked.
const TICK: Duration = Duration::from_millis(100);

pub fn run(job: Job, config: Config, matches: &ArgMatches) -> Result<ExitCode> {
    let has = |flag| flags::is_given(matches, flag);
    if (has("checkpoint-interval") || has("keep-checkpoints")) && !config.takes_checkpoints() {
        tracing::warn!("without `--checkpoint-dir`, the job takes no checkpoints");
    }
    let plan = job.plan(&config)?;
    if plan.job_graph.mode() == Mode::Batch {
        super::allocator::release_large_blocks();
    }
    let only_prints = !config.takes_savepoint() && !has_transactions(&plan);
    let (interrupts, drain) = (Interrupts::catch()?, flags::is_on(matches, "drain"));
    let (running, _server) = match flags::value::<String>(matches, "ui") {
        Some(address) => start_with_page(job, config, &address).map(|(job, it)| (job, Some(it)))?,
        None => (job.start(config)?, None),
    };
    let on_terminal = io::stderr().is_terminal() && !log::is_json();
    while !running.ends_within(TICK) {
        let stopping = interrupts.is_raised();
        match (stopping, drain) {
            (true, true) => running.stopper().drain(),
            (true, false) => running.stopper().interrupt(),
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
            log::summary(format_args!("{state}: {summary}"));
            Ok(ExitCode::SUCCESS)
        }
        Err(error) if error.kind() == ErrorKind::Interrupted => {
            log::error(error);
            Ok(interrupts.exit_code())
        }
        Err(error) if only_prints && error.downcast_ref::<StdoutClosed>().is_some() => {
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => Err(error.into()),
    }
}

/// Whether a sink commits in two phases. If such a job ends early, its pending output is never
/// published.
fn has_transactions(plan: &Plan) -> bool {
    plan.job_graph.operators().any(|(_, it)| it.kind == NodeKind::Sink && !it.states.is_empty())
}

#[cfg(feature = "ui")]
fn start_with_page(
    job: Job,
    config: Config,
    address: &str,
) -> Result<(RunningJob, crate::ui::Server)> {
    let bound = crate::ui::BoundServer::bind(address, &job.plan(&config)?)?;
    let running = job.start(config)?;
    let server = bound.serve(running.monitor())?;
    Ok((running, server))
}

#[cfg(not(feature = "ui"))]
fn start_with_page(_: Job, _: Config, _: &str) -> Result<(RunningJob, ())> {
    let problem = "this program was built without `--ui`\nhelp: enable chainfuse's feature `ui`\n";
    Err(clap::Error::raw(clap::error::ErrorKind::UnknownArgument, problem).into())
}

/// Replaces the current line in one write, and leaves the cursor at its start for results to
/// overwrite.
fn draw(line: &str) {
    _ = io::stderr().write_all(format!("\r{line}\x1b[K\r").as_bytes());
}
