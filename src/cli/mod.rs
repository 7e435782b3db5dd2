//! The command line that every Chainfuse program has.

mod allocator;
mod check;
mod environment;
mod failure;
mod flags;
#[cfg(feature = "flink")]
mod flink;
mod interrupts;
mod log;
mod output;
mod parse;
mod run;
mod state;

use std::process::ExitCode;

use chainfuse_core::describe::registry::{self, Registration};
#[cfg(all(feature = "flink", unix))]
use chainfuse_runtime::{LogFormat, log_to_stderr};
use clap::ArgMatches;
#[cfg(all(feature = "flink", unix))]
use tracing::level_filters::LevelFilter;

use crate::{Config, Job, Result, plan};
use flags::Action;
use output::{job_list, show};
use parse::Invocation;

/// Runs the command line, over every `#[job]` in the program and its dependencies.
///
/// ```text
/// list
/// run     [JOB] [--parallelism N] [--max-parallelism N] [--no-chaining] [the job's own flags]
///               [--mode streaming|batch]
///               [--checkpoint-dir DIR] [--checkpoint-interval 10s] [--from SAVEPOINT] [--savepoint DIR]
///               [--ui ADDRESS]                                   with the feature `ui`
/// submit  [JOB] --flink URL [--detach] [the flags of run]        with the feature `flink`
/// stop    JOB_ID --flink URL [--savepoint DIR], cancel JOB_ID --flink URL
/// plan    [JOB] [--graph transformations|stream|job|execution] [--format text|json|flink|dot|mermaid|html]
/// explain [JOB]
/// check   [JOB] --from SAVEPOINT | --against PLAN.json
/// state   list|dump SAVEPOINT, drop|reset-watermarks SAVEPOINT --to DIR
/// state   load [JOB] --to DIR [--entries FILE] [--from SAVEPOINT] [--operator UID]
/// ```
///
/// Results go to standard output and all else to standard error. The status is 0 when a job ends
/// or is stopped, 1 when it is refused, fails or would lose state, and 2 for a mistake on the
/// command line. It is 130 or 143 when a signal [interrupts](crate::Stopper::interrupt) a run that
/// then publishes nothing.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     chainfuse::main()
/// }
/// ```
#[must_use = "return it from `main`, or a job that fails exits with 0"]
pub fn main() -> ExitCode {
    main_with(Config::new())
}

/// Like [`main`], with settings from code, such as a [`Storage`](crate::checkpoint::Storage). A flag or its
/// environment variable overrides them.
///
/// `submit` refuses settings for checkpoints and savepoints, which a cluster takes only from flags.
///
/// ```no_run
/// use chainfuse::prelude::*;
///
/// fn main() -> ExitCode {
///     chainfuse::main_with(Config::new().checkpoint_dir("/var/lib/totals").restarts(10))
/// }
/// ```
#[must_use = "return it from `main`, or a job that fails exits with 0"]
pub fn main_with(config: Config) -> ExitCode {
    execute(config).unwrap_or_else(|error| failure::report(&error))
}

fn execute(config: Config) -> Result<ExitCode> {
    let jobs = registry::jobs()?;
    let arguments: Vec<_> = std::env::args_os().collect();
    #[cfg(all(feature = "flink", unix))]
    if let [_, command, socket] = &arguments[..]
        && command == chainfuse_flink::COMMAND
    {
        log_to_stderr(LevelFilter::INFO, LogFormat::Text);
        chainfuse_flink::serve(socket, |submitted| {
            match parse::parse(&jobs, submitted.into_iter().map(Into::into).collect())? {
                Invocation::OnJob(_, job, matches) => describe(job, &matches),
                Invocation::Other(..) => unreachable!("the arguments are those of `submit`"),
            }
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let invocation = parse::parse(&jobs, arguments)?;
    if let Invocation::OnJob(Action::Run | Action::Submit, _, matches) = &invocation {
        log::start(matches);
    }
    environment::check(&jobs)?;
    let (action, registration, matches) = match invocation {
        Invocation::OnJob(action, job, matches) => (action, job, matches),
        Invocation::Other(command, matches) => {
            match &*command {
                "state" => state::run(&matches),
                #[cfg(feature = "flink")]
                "stop" | "cancel" => flink::control(&command, &matches),
                _ => show(&job_list(&jobs)),
            }?;
            return Ok(ExitCode::SUCCESS);
        }
    };
    #[cfg(feature = "flink")]
    if action == Action::Submit {
        flink::refuse_local_settings(&config, &matches)?;
    }
    let (job, config) = (describe(registration, &matches)?, flags::config(config, &matches));
    match action {
        Action::Run => return run::run(job, config, &matches),
        #[cfg(feature = "flink")]
        Action::Submit => return flink::submit(job, config, registration, &matches),
        #[cfg(not(feature = "flink"))]
        Action::Submit => unreachable!("parsing refuses it"),
        Action::Check => check::check(&job, &config, &matches),
        Action::Load => state::load(&job, &config, &matches),
        Action::Plan => {
            let (graph, format) = flags::view(&matches);
            show(&plan::render(&job.plan(&config)?, graph, format)?)
        }
        Action::Explain => show(&plan::explain(&job.plan(&config)?)),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn describe(job: &Registration, matches: &ArgMatches) -> Result<Job> {
    Ok(Job::build(job.name, |env| (job.describe)(env, matches))?)
}
