//! `submit`, `stop` and `cancel`: the commands for a job on a Flink cluster.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, thread};

use chainfuse_core::describe::registry::Registration;
use chainfuse_core::location;
use chainfuse_flink::{Cluster, Submission};
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Command, value_parser};

use super::flags::{self, address, flag, is_on, switch, value, values};
use super::interrupts::Interrupts;
use super::log;
use super::output::show;
use crate::{Config, Job, Result};

const POLL: Duration = Duration::from_millis(200);

/// How long a job is followed without an answer, as while a JobManager takes over from another.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);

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
        Command::new(name)
            .arg(Arg::new("JOB_ID").required(true).value_parser(id).help("What `submit` printed"))
            .arg(address().required(true))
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
    let cluster = Cluster::at(&value::<String>(matches, "flink").unwrap_or_default())?;
    let job = matches.get_one::<String>("JOB_ID").cloned().unwrap_or_default();
    if command == "stop" {
        let savepoint = uri(matches, "savepoint")?;
        show(&(cluster.stop(&job, savepoint.as_deref(), is_on(matches, "drain"))? + "\n"))?;
    } else {
        cluster.cancel(&job)?;
    }
    // Wait for the job's end, by which its sinks have committed.
    while !has_ended(&cluster.progress(&job)?.state) {
        thread::sleep(POLL);
    }
    Ok(())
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
    let not_text = |it: OsString| format!("the argument {} is not UTF-8", it.display());
    let url = value::<String>(matches, "flink");
    let cluster = url.as_deref().map(Cluster::at).transpose()?;
    // The arguments go into the jar, and the cluster's password must not.
    let conceal =
        |argument: String| cluster.iter().fold(argument, |it, cluster| cluster.conceal(&it));
    let arguments =
        env::args_os().map(|argument| argument.into_string().map(conceal).map_err(not_text));
    let submission = Submission {
        job,
        drop_unclaimed_state: config.drops_unclaimed_state(),
        config,
        arguments: arguments.collect::<Result<_, _>>()?,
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
    if submission.from.is_none() && value(matches, "checkpoint-dir").is_some_and(is_used) {
        tracing::warn!(
            "the job starts afresh; to go on from a checkpoint there, pass it to `--from`"
        );
    }

    let job = submission.start(&cluster)?;
    show(&format!("{job}\n"))?;
    tracing::info!("started {}", cluster.page_of(&job));
    if is_on(matches, "detach") {
        return Ok(ExitCode::SUCCESS);
    }
    let folder =
        [SAVEPOINT_DIR, CHECKPOINT_DIR].iter().find_map(|key| submission.options.get(*key));
    follow(&cluster, &job, || match folder {
        Some(folder) => show(&(cluster.stop(&job, Some(folder), is_on(matches, "drain"))? + "\n")),
        None => cluster.cancel(&job),
    })
}

/// Waits for the end of `job`. On Ctrl-C or SIGTERM it calls `stop`, and goes on waiting.
fn follow(cluster: &Cluster, job: &str, stop: impl FnOnce() -> Result<()>) -> Result<ExitCode> {
    let (interrupts, mut stop) = (Interrupts::catch()?, Some(stop));
    let (mut answered, mut restarts) = (Instant::now(), RestartLog::default());
    let progress = loop {
        thread::sleep(POLL);
        if let Some(stop) = stop.take_if(|_| interrupts.is_raised()) {
            stop().map_err(|error| format!("{error}\nnote: the job {job} may still be running"))?;
        }
        let progress = match cluster.progress(job) {
            Ok(progress) if has_ended(&progress.state) => break progress,
            Ok(progress) => progress,
            Err(_) if answered.elapsed() < OUTAGE_TIMEOUT => continue,
            Err(error) => return Err(error),
        };
        answered = Instant::now();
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

fn has_ended(state: &str) -> bool {
    ["FINISHED", "FAILED", "CANCELED"].contains(&state)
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
