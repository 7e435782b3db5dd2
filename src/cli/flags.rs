//! Our own flags, which give way to a job's flags of the same name.

use std::path::PathBuf;

use clap::builder::{EnumValueParser, FalseyValueParser};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};

use super::check::Baseline;
use super::parse::Action;
use crate::Config;
use crate::plan::{Format, Graph};

/// Our flags for `action`.
pub fn ours(action: Action) -> Vec<Arg> {
    let count = |name| flag(name).value_name("N").value_parser(value_parser!(usize));
    let mut flags = vec![
        count("parallelism").help("The subtasks of each operator [default: the number of cores]"),
        count("max-parallelism").help("The key groups of each operator, from 1 to 32768"),
        switch("no-chaining").help("Run each operator in tasks of its own"),
    ];
    let path = |name, value| flag(name).value_name(value).value_parser(value_parser!(PathBuf));
    match action {
        Action::Run | Action::Submit => flags.extend([
            path("checkpoint-dir", "DIR").help(if action == Action::Run {
                "Take checkpoints into this folder, and resume from the newest"
            } else {
                "Take checkpoints into this folder"
            }),
            flag("checkpoint-interval")
                .value_name("TIME")
                .value_parser(humantime::parse_duration)
                .help("The time between checkpoints, such as 500ms or 2m [default: 10s]"),
            count("keep-checkpoints").help("How many checkpoints are kept [default: 3]"),
            count("restarts")
                .value_parser(value_parser!(u32))
                .help("How often a failed job restarts from its last checkpoint [default: 0]"),
            path("from", "SAVEPOINT").help("Start from this savepoint, or this checkpoint file"),
            path("savepoint", "DIR").help(if action == Action::Run {
                "Write a savepoint into this folder when the job stops or ends"
            } else {
                "Write a savepoint into this folder when the job is stopped"
            }),
            switch("drain").help("On Ctrl-C or SIGTERM, fire the open windows before stopping"),
            switch("allow-generated-ids").help("Let operators with no uid store state"),
            switch("drop-unclaimed-state").help("Drop stored state that no operator claims"),
        ]),
        Action::Plan => flags.extend([
            flag("graph")
                .value_name("GRAPH")
                .value_parser(EnumValueParser::<Graph>::new())
                .default_value("job")
                .help("The stage of planning to show"),
            flag("format")
                .value_name("FORMAT")
                .value_parser(EnumValueParser::<Format>::new())
                .default_value("text")
                .help("How to write it"),
        ]),
        Action::Check => flags.extend([
            path("from", "SAVEPOINT").help("Decode the state of this savepoint or checkpoint"),
            path("against", "PLAN.json")
                .help("Compare with what `plan --format json` printed for another build"),
        ]),
        Action::Explain => {}
    }
    if action == Action::Run {
        let help = "Serve a live page and /metrics on this port of loopback, or at this HOST:PORT";
        flags.push(flag("ui").value_name("ADDRESS").hide(!cfg!(feature = "ui")).help(help));
    }
    #[cfg(feature = "flink")]
    flags.extend((action == Action::Submit).then(super::flink::submit_flags).into_iter().flatten());
    flags
}

/// Adds our flags to `command`, which has the job's own.
pub fn add_ours(command: Command, action: Action) -> Command {
    let help = Arg::new(id("help")).long("help").action(ArgAction::Help).help("Print help");
    let help = help.short('h');
    let baseline = ArgGroup::new(id("baseline")).args([id("from"), id("against")]).required(true);
    let command = command.groups((action == Action::Check).then_some(baseline));
    ours(action).into_iter().chain([help]).fold(command.disable_help_flag(true), |command, flag| {
        let name = flag.get_long().unwrap_or_default().to_owned();
        let taken = command.get_arguments().any(|own| {
            own.get_long() == Some(&name)
                || own.get_all_aliases().is_some_and(|all| all.contains(&&*name))
        });
        let is_free =
            |&short: &char| command.get_arguments().all(|own| own.get_short() != Some(short));
        let short = flag.get_short().filter(is_free);
        let flag = flag.short(short);
        // Out of the way, but still read from the environment.
        let flag = if taken { flag.long(format!("chainfuse-{name}")).hide(true) } else { flag };
        command.arg(flag.help_heading("Chainfuse options"))
    })
}

pub fn config(matches: &ArgMatches) -> Config {
    /// Applies `set` if the flag is given.
    fn with<T: Clone + Send + Sync + 'static>(
        config: Config,
        matches: &ArgMatches,
        name: &str,
        set: fn(Config, T) -> Config,
    ) -> Config {
        value(matches, name).into_iter().fold(config, set)
    }
    let mut config = Config::new()
        .allow_generated_ids(is_on(matches, "allow-generated-ids"))
        .drop_unclaimed_state(is_on(matches, "drop-unclaimed-state"));
    config = with(config, matches, "parallelism", Config::parallelism);
    config = with(config, matches, "max-parallelism", Config::max_parallelism);
    config = with::<PathBuf>(config, matches, "checkpoint-dir", Config::checkpoint_dir);
    config = with(config, matches, "checkpoint-interval", Config::checkpoint_interval);
    config = with(config, matches, "keep-checkpoints", Config::keep_checkpoints);
    config = with(config, matches, "restarts", Config::restarts);
    config = with::<PathBuf>(config, matches, "from", Config::restore_from);
    config = with::<PathBuf>(config, matches, "savepoint", Config::savepoint);
    if is_on(matches, "no-chaining") { config.chaining(false) } else { config }
}

pub fn is_on(matches: &ArgMatches, name: &str) -> bool {
    value(matches, name) == Some(true)
}

pub fn baseline(matches: &ArgMatches) -> Baseline {
    let plan = || Baseline::Plan(value(matches, "against").unwrap_or_default());
    value(matches, "from").map_or_else(plan, Baseline::Savepoint)
}

pub fn view(matches: &ArgMatches) -> (Graph, Format) {
    (value(matches, "graph").unwrap_or_default(), value(matches, "format").unwrap_or_default())
}

pub fn flag(name: &'static str) -> Arg {
    let variable = format!("CHAINFUSE_{}", name.to_uppercase().replace('-', "_"));
    Arg::new(id(name)).long(name).env(variable).hide_env_values(true)
}

pub fn switch(name: &'static str) -> Arg {
    flag(name).action(ArgAction::SetTrue).value_parser(FalseyValueParser::new())
}

/// Nothing also for a flag that this command lacks.
pub fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.try_get_one(&id(name)).ok()?.cloned()
}

#[cfg(feature = "flink")]
pub fn values<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
    matches.get_many(&id(name)).into_iter().flatten().cloned().collect()
}

/// No field of a job's arguments can have this id.
fn id(name: &str) -> String {
    format!("chainfuse.{name}")
}
