//! The command line that every Chainfuse program has.

mod check;
mod flags;
mod parse;
mod run;
mod state;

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
///               [--checkpoint-dir DIR] [--checkpoint-interval 10s] [--from SAVEPOINT] [--savepoint DIR]
/// plan    [JOB] [--graph transformations|stream|job|execution] [--format text|json|flink|dot|mermaid]
/// explain [JOB]
/// check   [JOB] --from SAVEPOINT | --against PLAN.json
/// state   list|dump SAVEPOINT
/// ```
///
/// Results go to standard output and all else to standard error. The status is 0 when a job ends
/// or is stopped, 1 when it is refused, fails or would lose state, and 2 for a mistake on the command line.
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
    let (action, job, matches) = match parse::parse(&jobs, std::env::args_os().collect())? {
        Invocation::List => return show(&list(&jobs)),
        Invocation::State(matches) => return state::show(&matches),
        Invocation::OnJob(action, job, matches) => (action, job, matches),
    };
    let config = flags::config(&matches);
    let job = Job::build(job.name, |env| (job.describe)(env, &matches))?;
    match action {
        Action::Run => run::run(job, config, flags::is_on(&matches, "drain")),
        Action::Check => check::check(&job, &config, &flags::baseline(&matches)),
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
    unless_closed(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// A reader that has had enough, as `head` has, is no error.
fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}
