//! Chainfuse's own flags. If a job has a flag of the same name, the job's wins.

use std::path::PathBuf;

use bytesize::ByteSize;
use chainfuse_runtime::LogFormat;
use clap::builder::{FalseyValueParser, PossibleValuesParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};
use tracing::level_filters::LevelFilter;

use crate::plan::{Format, Graph};
use crate::{Config, Mode};

/// The commands that take a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Run,
    Submit,
    Plan,
    Explain,
    Check,
    /// `state load`.
    Load,
}

const GRAPHS: &[(&str, Graph)] = &[
    ("transformations", Graph::Transformations),
    ("stream", Graph::Stream),
    ("job", Graph::Job),
    ("execution", Graph::Execution),
];

const FORMATS: &[(&str, Format)] = &[
    ("text", Format::Text),
    ("json", Format::Json),
    ("flink", Format::Flink),
    ("dot", Format::Dot),
    ("mermaid", Format::Mermaid),
    ("html", Format::Html),
];

const MODES: &[(&str, Mode)] = &[("streaming", Mode::Streaming), ("batch", Mode::Batch)];

const LEVELS: &[(&str, LevelFilter)] = &[
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

const LOG_FORMATS: &[(&str, LogFormat)] = &[("text", LogFormat::Text), ("json", LogFormat::Json)];

/// How the name of each flag's environment variable starts.
pub const PREFIX: &str = "CHAINFUSE_";

/// The flags of all commands.
pub fn all() -> Vec<Arg> {
    [Action::Run, Action::Submit, Action::Plan, Action::Check, Action::Load].map(ours).concat()
}

/// Chainfuse's flags for `action`.
pub fn ours(action: Action) -> Vec<Arg> {
    let count = |name| flag(name).value_name("N").value_parser(value_parser!(usize));
    let mut flags = vec![
        (flag("mode").value_name("MODE").value_parser(one_of(MODES))).help(
            "Run all chains at once, or for input that ends, stage by stage [default: streaming]",
        ),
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
                .value_parser(crate::time::parse_duration)
                .help("The time between checkpoints, such as 500ms or 2m [default: 10s]"),
            count("keep-checkpoints").help("How many checkpoints are kept [default: 3]"),
            count("restarts")
                .value_parser(value_parser!(u32))
                .help("How often a failed job restarts from its last checkpoint, or a stage from its inputs [default: 0]"),
            path("from", "SAVEPOINT").help("Start from this savepoint, or this checkpoint file"),
            path("savepoint", "DIR").help(if action == Action::Run {
                "Write a savepoint into this folder when the job stops or ends"
            } else {
                "Write a savepoint into this folder when the job is stopped"
            }),
            switch("drain").help("On Ctrl-C or SIGTERM, fire the open windows before stopping"),
            (flag("log-level").value_name("LEVEL").value_parser(one_of(LEVELS)))
                .help("How much this process logs [default: info]"),
            (flag("log-format").value_name("FORMAT").value_parser(one_of(LOG_FORMATS)))
                .help("How this process writes its log [default: text]"),
        ]),
        Action::Plan => flags.extend([
            flag("graph")
                .value_name("GRAPH")
                .value_parser(one_of(GRAPHS))
                .default_value("job")
                .help("The stage of planning to show"),
            flag("format")
                .value_name("FORMAT")
                .value_parser(one_of(FORMATS))
                .default_value("text")
                .help("How to write it"),
        ]),
        Action::Check => flags.extend([
            path("from", "SAVEPOINT").help("Decode the state of this savepoint or checkpoint"),
            path("against", "PLAN.json")
                .help("Compare with what `plan --format json` printed for another build"),
        ]),
        Action::Load => flags.extend([
            path("entries", "FILE").help("Read these lines of `state dump` [default: standard input]"),
            path("to", "DIR").required(true).help(super::state::TO_HELP),
            path("from", "SAVEPOINT").help("Keep the state of this savepoint for the operators that have no line"),
            flag("operator").value_name("UID").help("Take only the lines of the operator with this uid, id or name"),
        ]),
        Action::Explain => {}
    }
    if matches!(action, Action::Run | Action::Submit | Action::Check) {
        flags.extend([
            switch("allow-generated-ids").help("Let operators with no uid store state"),
            switch("drop-unclaimed-state").help("Drop stored state that no operator claims"),
        ]);
    }
    if action == Action::Submit {
        flags.extend([
            (flag("state-memory").value_name("SIZE").value_parser(parse_size))
                .help("The memory for the keyed state of each subtask; the rest goes to disk [default: its share of the slot]"),
            path("state-dir", "DIR").help("The scratch folder for that rest [default: the TaskManager's]"),
        ]);
    } else if matches!(action, Action::Run | Action::Load) {
        flags.extend([
            (flag("state-memory").value_name("SIZE").value_parser(parse_size))
                .help("The memory for keyed state and data sets, such as 128MiB; the rest goes to disk [default: half of all]"),
            path("state-dir", "DIR").help("The scratch folder for that rest [default: TMPDIR, or /var/tmp]"),
        ]);
    }
    if action == Action::Run {
        let help = "Serve a live page and /metrics on this port of loopback, or at this HOST:PORT";
        flags.push(flag("ui").value_name("ADDRESS").hide(!cfg!(feature = "ui")).help(help));
    }
    flags.extend((action == Action::Submit).then(submit_flags).into_iter().flatten());
    flags
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    text.parse().map(|ByteSize(bytes)| bytes).map_err(|_| "write a size such as 512MiB or 4GB")
}

/// The flags that `submit` has and `run` lacks.
fn submit_flags() -> impl Iterator<Item = Arg> {
    let path = |name| flag(name).value_name("FILE").value_parser(value_parser!(PathBuf));
    let option = |text: &str| {
        let pair = text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
        pair.ok_or("write it as KEY=VALUE")
    };
    address().into_iter().chain([
        switch("detach").help("Return once the job has started"),
        (flag("flink-option").short('D').value_name("KEY=VALUE").value_parser(option))
            .action(ArgAction::Append)
            .help("Set an option of Flink's for the job"),
        (flag("env").value_name("NAME").action(ArgAction::Append))
            .help("Pass this environment variable on to the job"),
        path("executable").help("Run this build of the program, as for another target"),
        path("jar").help("Write a jar for `flink run` to this file, and start nothing"),
    ])
}

/// `--flink`, and the credentials for that.
pub fn address() -> [Arg; 5] {
    let path = |name| flag(name).value_name("FILE").value_parser(value_parser!(PathBuf));
    [
        flag("flink").value_name("URL").help("The address of the cluster's REST API and web UI"),
        flag("flink-token").value_name("TOKEN").help("Send this bearer token to it"),
        path("flink-ca")
            .help("Trust the authorities in this PEM file for it [default: the system's]"),
        path("flink-cert").help("Show it the client certificate in this PEM file"),
        path("flink-key")
            .requires(id("flink-cert"))
            .help("The key of that certificate [default: in the same file]"),
    ]
}

/// Adds Chainfuse's flags to `command`, which already has the job's own.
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
        // A flag whose name the job has taken is renamed and hidden, but still read from the
        // environment.
        let flag = if taken { flag.long(format!("chainfuse-{name}")).hide(true) } else { flag };
        command.arg(flag.help_heading("Chainfuse options"))
    })
}

/// `config`, overridden by the flags that are given.
pub fn config(mut config: Config, matches: &ArgMatches) -> Config {
    /// Applies `set` if the flag is given.
    fn with<T: Clone + Send + Sync + 'static>(
        config: Config,
        matches: &ArgMatches,
        name: &str,
        set: fn(Config, T) -> Config,
    ) -> Config {
        value(matches, name).filter(|_| is_given(matches, name)).into_iter().fold(config, set)
    }
    config = with(config, matches, "allow-generated-ids", Config::allow_generated_ids);
    config = with(config, matches, "drop-unclaimed-state", Config::drop_unclaimed_state);
    config = with(config, matches, "mode", Config::mode);
    config = with(config, matches, "parallelism", Config::parallelism);
    config = with(config, matches, "max-parallelism", Config::max_parallelism);
    config = with(config, matches, "state-memory", Config::state_memory);
    config = with::<PathBuf>(config, matches, "state-dir", Config::state_dir);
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

/// Whether the command line or the environment has the flag. A switch has a value even without.
pub fn is_given(matches: &ArgMatches, name: &str) -> bool {
    let id = id(name);
    matches.try_contains_id(&id).unwrap_or(false)
        && matches.value_source(&id) != Some(ValueSource::DefaultValue)
}

pub fn view(matches: &ArgMatches) -> (Graph, Format) {
    (value(matches, "graph").unwrap_or_default(), value(matches, "format").unwrap_or_default())
}

/// A flag `--name`, which can also be set by the variable `CHAINFUSE_NAME`.
pub fn flag(name: &'static str) -> Arg {
    let variable = format!("{PREFIX}{}", name.to_uppercase().replace('-', "_"));
    Arg::new(id(name)).long(name).env(variable).hide_env_values(true)
}

pub fn switch(name: &'static str) -> Arg {
    flag(name).action(ArgAction::SetTrue).value_parser(FalseyValueParser::new())
}

/// The value of one of Chainfuse's flags. `None` if it is not given, or if this command has no such
/// flag.
pub fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.try_get_one(&id(name)).ok()?.cloned()
}

#[cfg(feature = "flink")]
pub fn values<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
    matches.get_many(&id(name)).into_iter().flatten().cloned().collect()
}

fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name)).try_map(|given| {
        choices
            .iter()
            .find(|(name, _)| *name == given)
            .map(|(_, value)| *value)
            .ok_or("it is unknown")
    })
}

/// The clap id of one of Chainfuse's flags. Its dot keeps it apart from the fields of a job's
/// arguments.
fn id(name: &str) -> String {
    format!("chainfuse.{name}")
}
