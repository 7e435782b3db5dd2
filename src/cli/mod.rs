//! The command line that every Chainfuse program has.

mod flags;
mod parse;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use chainfuse_core::registry::{self, Registration};

use crate::{Job, Result, plan};
use parse::{Action, Invocation};

/// Runs the command line, over every `#[job]` in the program and its dependencies.
///
/// ```text
/// list
/// run     [JOB] [--parallelism N] [--max-parallelism N] [--no-chaining] [the job's own flags]
/// plan    [JOB] [--graph transformations|stream|job|execution] [--format text|json|flink|dot|mermaid]
/// explain [JOB]
/// ```
///
/// Results go to standard output and all else to standard error. The status is 0 when a job ends
/// or is stopped, 1 when it is refused or fails, and 2 for a mistake on the command line.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     chainfuse::main()
/// }
/// ```
pub fn main() -> ExitCode {
    let Err(error) = execute() else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        _ = usage.print();
        return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
    }
    _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::FAILURE
}

fn execute() -> Result<()> {
    let jobs = registry::jobs()?;
    let Some(Invocation { action, job, matches }) =
        parse::parse(&jobs, std::env::args_os().collect())?
    else {
        return show(&list(&jobs));
    };
    let config = flags::config(&matches);
    let job = Job::build(job.name, |env| (job.describe)(env, &matches))?;
    match action {
        Action::Run => run::run(job, config),
        Action::Plan => {
            let (graph, format) = flags::view(&matches);
            show(&plan::render(&job.plan(&config)?, graph, format)?)
        }
        Action::Explain => show(&plan::explain(&job.plan(&config)?)),
    }
}

/// A line for each job: its name, and the first line of its help.
fn list(jobs: &[&Registration]) -> String {
    let width = jobs.iter().map(|job| job.name.chars().count()).max().unwrap_or(0);
    let line = |job: &&Registration| {
        let help = job.help();
        let line = format!("{:width$}  {}", job.name, help.lines().next().unwrap_or_default());
        plan::printable(line.trim_end()) + "\n"
    };
    jobs.iter().map(line).collect()
}

fn show(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}
