//! `submit`, `stop` and `cancel`: the commands for a job on a Flink cluster.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use chainfuse_core::describe::registry::Registration;
use chainfuse_core::location;
use chainfuse_flink::{Cluster, Credentials, Stopped, Submission};
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, value_parser};

use super::flags::{self, address, flag, is_on, switch, value, values};
use super::interrupts::Interrupts;
use super::log;
use super::output::show;
use crate::{Config, Job, Result};

const POLL: Duration = Duration::from_millis(200);

const CHECKPOINT_DIR: &str = "execution.checkpointing.dir";
const SAVEPOINT_DIR: &str = "execution.checkpointing.savepoint-dir";

const INTERRUPTED: &str = "the job was interrupted, and is cancelled without a savepoint\n\
                           help: with `--savepoint DIR` it stops in order, and publishes what it has";

/// `stop` and `cancel`.
pub fn commands() -> [Command; 2] {
    let id = |text: &str| {
        let is_id = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| text.to_owned()).ok_or("it is the 32 hex digits that `submit` printed")
    };
    let on_job = |name| {
        let [url, credentials @ ..] = address();
        Command::new(name)
            .arg(Arg::new("JOB_ID").required(true).value_parser(id).help("What `submit` printed"))
            .arg(url.required(true))
            .args(credentials)
    };
    let savepoint = flag("savepoint").value_name("DIR").value_parser(value_parser!(PathBuf));
    [
        on_job("stop")
            .about("Stop a job on a Flink cluster with a savepoint, and print where that is")
            .arg(savepoint.help("The folder for it [default: that of `submit`, or the cluster's]"))
            .arg(switch("drain").help("Fire the open windows before stopping")),
        on_job("cancel").about("End a job on a Flink cluster without a savepoint"),
    ]
}

/// Runs one of [`commands`].
pub fn control(command: &str, matches: &ArgMatches) -> Result<()> {
    let cluster = cluster(&value::<String>(matches, "flink").unwrap_or_default(), matches)?;
    let job = matches.get_one::<String>("JOB_ID").cloned().unwrap_or_default();
    if command == "stop" {
        log::start(matches);
        stop(&cluster, &job, uri(matches, "savepoint")?.as_deref(), matches)?;
    } else {
        cluster.cancel(&job)?;
    }
    cluster.await_end(&job);
    Ok(())
}

fn cluster(url: &str, matches: &ArgMatches) -> Result<Cluster> {
    let file = |flag| local(matches, flag, "read");
    let credentials = Credentials {
        token: value(matches, "flink-token"),
        authorities: file("flink-ca")?,
        certificate: file("flink-cert")?,
        key: file("flink-key")?,
    };
    Cluster::at(url, &credentials)
}

/// Stops `job` with a savepoint, and prints where that is.
fn stop(cluster: &Cluster, job: &str, folder: Option<&str>, matches: &ArgMatches) -> Result<()> {
    let Stopped { savepoint, failure } = cluster.stop(job, folder, is_on(matches, "drain"))?;
    show(&format!("{savepoint}\n"))?;
    failure.map_or(Ok(()), |failure| {
        Err(format!(
            "the savepoint {savepoint} is whole, but the job has failed after it: {failure}\n\
             help: a start `--from` it publishes any output that is still missing"
        )
        .into())
    })
}

/// The command line, for the jar. Whoever reads that must not learn the cluster's password or token.
fn arguments(cluster: Option<&Cluster>, matches: &ArgMatches) -> Result<Vec<String>> {
    let not_text = |it: OsString| format!("the argument {} is not UTF-8", it.display());
    let arguments = env::args_os().map(|argument| argument.into_string().map_err(not_text));
    let mut arguments: Vec<_> = arguments.collect::<Result<_, _>>()?;
    for (flag, harmless) in [("flink", cluster.map_or("", Cluster::url)), ("flink-token", "hidden")]
    {
        let Some(secret) = value::<String>(matches, flag) else { continue };
        let (joined, mut follows_flag) = (format!("-{flag}={secret}"), false);
        for argument in &mut arguments {
            if follows_flag && *argument == secret || argument.ends_with(&joined) {
                argument.replace_range(argument.len() - secret.len().., harmless);
            }
            follows_flag = argument.ends_with(&format!("-{flag}"));
        }
    }
    Ok(arguments)
}

/// Refuses a setting from code that only a local run would follow, unless its flag overrides it.
pub fn refuse_local_settings(config: &Config, matches: &ArgMatches) -> Result<()> {
    match config.local_settings().find(|(_, flag)| !flags::is_given(matches, flag)) {
        Some((setting, flag)) => Err(format!(
            "a cluster does not take {setting} from the `Config` of `main_with`\n\
             help: pass `--{flag}` to `submit`"
        )
        .into()),
        None => Ok(()),
    }
}

pub fn submit(
    job: Job,
    config: Config,
    registration: &Registration,
    matches: &ArgMatches,
) -> Result<ExitCode> {
    let cluster =
        value::<String>(matches, "flink").map(|url| cluster(&url, matches)).transpose()?;
    let submission = Submission {
        job,
        drop_unclaimed_state: config.drops_unclaimed_state(),
        config,
        arguments: arguments(cluster.as_ref(), matches)?,
        executable: local(matches, "executable", "read")?,
        environment: environment(registration, matches)?,
        options: options(matches)?,
        from: uri(matches, "from")?,
    };
    if let Some(jar) = local(matches, "jar", "write to")? {
        return submission.write_jar(&jar).map(|()| ExitCode::SUCCESS);
    }
    let nowhere = "name a cluster with `--flink URL`, or a file with `--jar FILE`\n";
    let cluster =
        cluster.ok_or_else(|| clap::Error::raw(ErrorKind::MissingRequiredArgument, nowhere))?;
    let is_used = |folder: PathBuf| folder.read_dir().is_ok_and(|mut all| all.next().is_some());
    let passes_over =
        submission.from.is_none() && value(matches, "checkpoint-dir").is_some_and(is_used);

    let job = submission.start(&cluster)?;
    if passes_over {
        tracing::warn!(
            "the job starts afresh, although `--checkpoint-dir` has been used; one that was stopped goes on only with `--from`"
        );
    }
    show(&format!("{job}\n"))?;
    tracing::info!("started {}", cluster.page_of(&job));
    if is_on(matches, "detach") {
        return cluster.await_start(&job).map(|()| ExitCode::SUCCESS);
    }
    follow(&cluster, &job, || match submission.savepoint_folder() {
        Some(folder) => stop(&cluster, &job, Some(folder), matches),
        None => cluster.cancel(&job),
    })
}

/// Waits for the end of `job`. On Ctrl-C or SIGTERM it calls `stop`, and goes on waiting.
fn follow(cluster: &Cluster, job: &str, stop: impl FnOnce() -> Result<()>) -> Result<ExitCode> {
    let (interrupts, mut stop) = (Interrupts::catch()?, Some(stop));
    let mut restarts = RestartLog::default();
    let progress = loop {
        thread::sleep(POLL);
        let progress = cluster.progress(job)?;
        if progress.has_ended() {
            break progress;
        }
        if let Some(stop) = stop.take_if(|_| interrupts.is_raised()) {
            stop().map_err(|error| {
                let has_ended = cluster.progress(job).is_ok_and(|it| it.has_ended());
                if has_ended {
                    error
                } else {
                    format!("{error}\nnote: the job {job} may still be running").into()
                }
            })?;
        }
        if progress.state == "RESTARTING" {
            restarts.extend(&cluster.failures(job).unwrap_or_default());
        }
    };
    let word = match (&*progress.state, stop) {
        ("FAILED", _) => {
            // A restart that fails may begin and end between two polls, so the failure that led to
            // it is logged here.
            if let Some((_, earlier)) = cluster.failures(job)?.split_last() {
                restarts.extend(earlier);
            }
            return Err(cluster.cause_of_failure(job)?.into());
        }
        ("CANCELED", None) => {
            log::error(INTERRUPTED);
            return Ok(interrupts.exit_code());
        }
        ("CANCELED", _) => return Err("the job has been cancelled".into()),
        (_, None) => "stopped",
        _ => "finished",
    };
    log::summary(format_args!("{word}: {:.2?}", Duration::from_millis(progress.duration)));
    Ok(ExitCode::SUCCESS)
}

/// Logs each failure that a job is restarted for, once.
#[derive(Default)]
struct RestartLog {
    last_time: u64,
}

impl RestartLog {
    fn extend(&mut self, failures: &[(u64, String)]) {
        for (time, cause) in failures {
            if *time > self.last_time {
                self.last_time = *time;
                tracing::warn!("{cause}; restarting");
            }
        }
    }
}

/// The Flink options that Chainfuse's flags stand for, overridden by those of `-D`.
fn options(matches: &ArgMatches) -> Result<BTreeMap<String, String>> {
    let mut options = BTreeMap::new();
    let mut set =
        |key: &str, value: &dyn ToString| _ = options.insert(key.into(), value.to_string());
    let (folder, interval) =
        (uri(matches, "checkpoint-dir")?, value(matches, "checkpoint-interval"));
    if let Some(folder) = &folder {
        set(CHECKPOINT_DIR, folder);
    }
    // An interval alone uses the storage that the cluster is set up with.
    if let Some(interval) = interval.or(folder.map(|_| Duration::from_secs(10))) {
        // Flink accepts no interval below 10 ms.
        let interval = format!("{} ms", interval.as_millis().max(10));
        set("execution.checkpointing.interval", &interval);
        set("execution.checkpointing.min-pause", &interval);
        set(
            "execution.checkpointing.num-retained",
            &value(matches, "keep-checkpoints").unwrap_or(3_usize),
        );
        set("execution.checkpointing.externalized-checkpoint-retention", &"RETAIN_ON_CANCELLATION");
    }
    if let Some(folder) = uri(matches, "savepoint")? {
        set(SAVEPOINT_DIR, &folder);
    }
    match value::<u32>(matches, "restarts") {
        Some(0) => set("restart-strategy.type", &"disable"),
        Some(count) => {
            set("restart-strategy.type", &"exponential-delay");
            set("restart-strategy.exponential-delay.attempts-before-reset-backoff", &count);
        }
        None => {}
    }
    options.extend(values::<(String, String)>(matches, "flink-option"));
    Ok(options)
}

/// The environment variables to pass on: those of `--env`, and those that the job's own flags read.
fn environment(job: &Registration, matches: &ArgMatches) -> Result<BTreeMap<String, String>> {
    let flags = (job.flags)(Command::new("job"));
    let read = flags.get_arguments().filter_map(|flag| flag.get_env()?.to_str());
    let read = read.filter(|name| env::var_os(name).is_some()).map(String::from);
    let with_value = |name: String| match env::var(&name) {
        Ok(value) => Ok((name, value)),
        Err(error) => Err(format!("cannot pass on {name}: {error}").into()),
    };
    read.chain(values(matches, "env")).map(with_value).collect()
}

/// The file on this machine that a flag names.
fn local(matches: &ArgMatches, flag: &str, action: &str) -> Result<Option<PathBuf>> {
    let path = value::<PathBuf>(matches, flag).map(location::resolve);
    path.iter().try_for_each(|path| location::require_local(action, path))?;
    Ok(path)
}

/// The URI that a flag names. A plain path has to be one that the cluster shares with this machine.
/// Any other URI is left for the cluster to resolve.
fn uri(matches: &ArgMatches, flag: &str) -> Result<Option<String>> {
    let Some(path) = value::<PathBuf>(matches, flag) else { return Ok(None) };
    let text = path.to_string_lossy();
    let path = text.strip_prefix("file:").map_or(&*path, Path::new);
    Ok(Some(if text.contains("://") || location::check(path).is_err() {
        text.to_string()
    } else {
        format!("file://{}", path::absolute(path)?.display())
    }))
}
