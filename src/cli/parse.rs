//! Parses the arguments into a command, a job and its flags.
//!
//! The flags depend on the job, and the job's name is optional. So the name is found first, and
//! clap is then given the one grammar that applies.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;

use chainfuse_core::describe::registry::Registration;
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command};

use super::flags::{self, Action};
use super::output::job_list;

/// Each with the words that ask for it.
const ACTIONS: [(Action, &str, &str); 6] = [
    (Action::Run, "run", "Run a job in this process"),
    (Action::Submit, "submit", "Run a job on a Flink cluster"),
    (Action::Plan, "plan", "Print a job's plan"),
    (Action::Explain, "explain", "Say why each edge of a job is fused or cut"),
    (Action::Check, "check", "Say whether this build keeps the state of another"),
    (Action::Load, "state load", "Write a savepoint with the entries of a dump"),
];

pub enum Invocation {
    /// A command that takes no job.
    Other(String, ArgMatches),
    OnJob(Action, &'static Registration, ArgMatches),
}

pub fn parse(
    jobs: &[&'static Registration],
    mut arguments: Vec<OsString>,
) -> Result<Invocation, clap::Error> {
    let asked = ACTIONS.iter().find(|(_, name, _)| {
        name.split(' ').zip(1..).all(|(word, at)| arguments.get(at).is_some_and(|it| it == word))
    });
    if !cfg!(feature = "flink") && matches!(asked, Some((Action::Submit, ..))) {
        let problem =
            "this program was built without `submit`\nhelp: enable chainfuse's feature `flink`\n";
        return Err(clap::Error::raw(ErrorKind::InvalidSubcommand, problem));
    }
    let job = asked.map(|&(action, name, _)| take_job(jobs, (action, name), &mut arguments));
    let chosen = job.as_ref().and_then(|job| job.as_ref().ok().copied());
    let program =
        arguments.first().and_then(|path| Path::new(path).file_name()).unwrap_or_default();
    let program = program.to_string_lossy().into_owned();
    let grammar = grammar(&program, jobs, chosen);
    if let Some(first) = arguments.get(1).and_then(|first| first.to_str())
        && grammar.find_subcommand(first).is_none()
        && (jobs.iter().any(|job| job.name == first)
            || first.starts_with("--") && first != "--help")
    {
        let problem = format!(
            "a command comes first\nhelp: try `{program} run {first} ..`, or `{program} --help`\n"
        );
        return Err(clap::Error::raw(ErrorKind::MissingSubcommand, problem));
    }
    let parsed = grammar.try_get_matches_from(arguments);
    // Help is given whether or not a job is named. Otherwise a missing job is the first mistake.
    let job = match &parsed {
        Err(help) if !help.use_stderr() => None,
        _ => job.transpose()?,
    };
    let (name, mut matches) = parsed?.remove_subcommand().unwrap_or_default();
    Ok(match asked.zip(job) {
        Some((&(action, ..), job)) => Invocation::OnJob(
            action,
            job,
            matches.remove_subcommand().map_or(matches, |(_, inner)| inner),
        ),
        None => Invocation::Other(name, matches),
    })
}

fn grammar(program: &str, jobs: &[&Registration], chosen: Option<&Registration>) -> Command {
    let listing = format!("Jobs:\n{}", indented(&job_list(jobs)));
    let job = chosen.map_or("[JOB]", |job| job.name);
    let [actions @ .., load] = ACTIONS.map(|(action, name, about)| {
        let command = Command::new(name.trim_start_matches("state "))
            .hide(action == Action::Submit && !cfg!(feature = "flink"));
        let command = match chosen {
            Some(job) => {
                let help = Some(job.help()).filter(|help| !help.is_empty());
                (job.flags)(command).about(help.unwrap_or(about.to_owned())).long_about(None)
            }
            None => command.about(about).after_help(&listing),
        };
        flags::add_ours(command, action).override_usage(format!("{program} {name} {job} [OPTIONS]"))
    });
    let grammar = Command::new("chainfuse")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .after_help(listing.clone())
        .subcommand(Command::new("list").about("List the jobs"))
        .subcommands(actions)
        .subcommand(super::state::command(load));
    #[cfg(feature = "flink")]
    let grammar = grammar.subcommands(super::flink::commands());
    grammar
}

fn indented(text: &str) -> String {
    text.lines().flat_map(|line| ["  ", line, "\n"]).collect()
}

/// Finds the job to use, and removes its name from `arguments`. The name follows the command,
/// perhaps after some of Chainfuse's flags.
fn take_job(
    jobs: &[&'static Registration],
    (action, name): (Action, &str),
    arguments: &mut Vec<OsString>,
) -> Result<&'static Registration, clap::Error> {
    let (ours, mut index) = (flags::ours(action), 1 + name.split(' ').count());
    while let Some(width) = arguments.get(index).and_then(|it| width_of_flag(&ours, it.to_str()?)) {
        index += width;
    }
    let word = arguments
        .get(index)
        .map(|word| word.to_string_lossy())
        .filter(|word| !word.starts_with('-'));
    if let Some(job) = jobs.iter().find(|job| word.as_deref() == Some(job.name)) {
        arguments.remove(index);
        return Ok(job);
    }
    let takes_words =
        |job: &Registration| (job.flags)(Command::new("job")).get_positionals().next().is_some();
    match (jobs, word) {
        ([], _) => {
            Err(usage_error("this program has no job\nhelp: mark a function `#[job]`", jobs))
        }
        ([only], None) => Ok(only),
        ([only], Some(_)) if takes_words(only) => Ok(only),
        (_, Some(word)) => {
            Err(usage_error(format_args!("there is no job named \"{word}\"; the jobs are:"), jobs))
        }
        (_, None) => Err(usage_error("name one of these jobs after the command:", jobs)),
    }
}

/// How many arguments the flag that starts with `given` takes up, if it is one of `flags`.
fn width_of_flag(flags: &[Arg], given: &str) -> Option<usize> {
    let (flag, has_value) = if let Some(long) = given.strip_prefix("--") {
        (flags.iter().find(|flag| flag.get_long() == long.split('=').next())?, long.contains('='))
    } else {
        let short = given.strip_prefix('-')?.chars().next()?;
        (flags.iter().find(|flag| flag.get_short() == Some(short))?, given.len() > 2)
    };
    Some(if flag.get_value_names().is_some() && !has_value { 2 } else { 1 })
}

fn usage_error(message: impl Display, jobs: &[&Registration]) -> clap::Error {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n{}", indented(&job_list(jobs))))
}
