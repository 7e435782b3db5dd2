//! Our own flags, which give way to a job's flags of the same name.

use clap::builder::{EnumValueParser, FalseyValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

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
    if action == Action::Plan {
        flags.extend([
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
        ]);
    }
    flags
}

/// Adds our flags to `command`, which has the job's own.
pub fn add_ours(command: Command, action: Action) -> Command {
    let help = Arg::new(id("help")).long("help").action(ArgAction::Help).help("Print help");
    let short_is_free = command.get_arguments().all(|own| own.get_short() != Some('h'));
    let help = help.short(short_is_free.then_some('h'));
    ours(action).into_iter().chain([help]).fold(command.disable_help_flag(true), |command, flag| {
        let name = flag.get_long().unwrap_or_default().to_owned();
        let taken = command.get_arguments().any(|own| {
            own.get_long() == Some(&name)
                || own.get_all_aliases().is_some_and(|all| all.contains(&&*name))
        });
        // Out of the way, but still read from the environment.
        let flag = if taken { flag.long(format!("chainfuse-{name}")).hide(true) } else { flag };
        command.arg(flag.help_heading("Chainfuse options"))
    })
}

pub fn config(matches: &ArgMatches) -> Config {
    let mut config = Config::new();
    if let Some(subtasks) = value(matches, "parallelism") {
        config = config.parallelism(subtasks);
    }
    if let Some(key_groups) = value(matches, "max-parallelism") {
        config = config.max_parallelism(key_groups);
    }
    if value(matches, "no-chaining") == Some(true) {
        config = config.chaining(false);
    }
    config
}

pub fn view(matches: &ArgMatches) -> (Graph, Format) {
    (value(matches, "graph").unwrap_or_default(), value(matches, "format").unwrap_or_default())
}

fn flag(name: &'static str) -> Arg {
    let variable = format!("CHAINFUSE_{}", name.to_uppercase().replace('-', "_"));
    Arg::new(id(name)).long(name).env(variable).hide_env_values(true)
}

fn switch(name: &'static str) -> Arg {
    flag(name).action(ArgAction::SetTrue).value_parser(FalseyValueParser::new())
}

fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.get_one(&id(name)).cloned()
}

/// No field of a job's arguments can have this id.
fn id(name: &str) -> String {
    format!("chainfuse.{name}")
}
