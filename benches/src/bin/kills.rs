//! Runs jobs with 2 GB of state under `--state-memory 128MiB`, kills and rescales them, and checks their output.
//!
//! Each key comes twice, and its first record leaves a kilobyte of state that its second needs. It needs Linux.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Instant;

use chainfuse::prelude::*;
use chainfuse_benches::race::peak_megabytes;

const KEYS: u64 = 2_000_000;

/// The parallelism of each run. All but the last are killed.
const RUNS: [usize; 4] = [2, 3, 1, 2];

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    key: u64,
    count: u64,
    text: String,
}

fn text_of(key: u64) -> String {
    format!("{key:020}").repeat(50)
}

impl Visit {
    /// Its key, if it stands for both visits and its text is intact.
    fn key_if_whole(&self) -> Option<u64> {
        (self.count == 2 && self.text == text_of(self.key)).then_some(self.key)
    }
}

/// One a millisecond. Only first visits have a text.
fn visits(env: &Env) -> BoxStream<Visit> {
    let time = |n: &u64| Timestamp::from_millis(n.cast_signed());
    let numbers =
        env.source(files("numbers").json_lines().event_time(time, Watermarks::bounded(SECOND)));
    let visit = |n: u64| Visit {
        key: n % KEYS,
        count: 1,
        text: if n < KEYS { text_of(n) } else { String::new() },
    };
    numbers.uid("numbers").map(visit).boxed()
}

fn write(keys: impl Stream<Item = u64>) {
    keys.sink(file_sink("out").json_lines()).uid("out");
}

#[job]
fn keyed(env: &Env) {
    let totals = visits(env).key_by(|it| &it.key).reduce(|total, next| total.count += next.count);
    write(totals.uid("totals").filter_map(|it| it.key_if_whole()));
}

#[job]
fn sessions(env: &Env) {
    let windows = visits(env)
        .key_by(|it| &it.key)
        .window(Session::event_time(Duration::from_millis(2 * KEYS)));
    write(
        windows
            .reduce(|total, next| total.count += next.count)
            .uid("sessions")
            .filter_map(|it| it.key_if_whole()),
    );
}

#[job]
fn join(env: &Env) {
    let visits = visits(env);
    let [first, second] = [false, true]
        .map(|is_second| visits.clone().filter(move |it| it.text.is_empty() == is_second).boxed());
    let both = first.key_by(|it| &it.key).connect(second.key_by(|it| &it.key));
    let pairs = both
        .interval_join(0..=2 * KEYS.cast_signed(), |first, _| Visit { count: 2, ..first.clone() });
    write(pairs.uid("pairs").filter_map(|it| it.key_if_whole()));
}

fn files_in(folder: &str) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn newest_checkpoint() -> Option<String> {
    let names = files_in("saved").filter_map(|it| it.file_name().into_string().ok());
    names.filter(|name| name.starts_with("checkpoint-")).max()
}

/// Returns the most resident megabytes of the run. One that `is_killed` lives for two checkpoints and a little more.
fn run(job: &str, parallelism: usize, is_killed: bool) -> Result<u64> {
    let flags = format!(
        "run {job} --state-memory 128MiB --checkpoint-dir saved --parallelism {parallelism}"
    );
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command
        .args(flags.split(' '))
        .args(["--checkpoint-interval", "5s"])
        .stdout(Stdio::null())
        .spawn()?;
    let (mut peak, mut newest, mut checkpoints) = (0, newest_checkpoint(), 0);
    while child.try_wait()?.is_none() {
        checkpoints += usize::from(std::mem::replace(&mut newest, newest_checkpoint()) != newest);
        sleep(SECOND / 5);
        peak = peak_megabytes(child.id()).unwrap_or(peak);
        if is_killed && checkpoints >= 2 {
            child.kill()?;
            return Ok(child.wait().map(|_| peak)?);
        }
    }
    if is_killed || !child.wait()?.success() {
        Err(format!("`{job}` has ended early").into())
    } else {
        Ok(peak)
    }
}

fn has_each_key_once() -> Result<bool> {
    let mut keys = Vec::new();
    for file in files_in("out").filter(|it| !it.file_name().to_string_lossy().starts_with('.')) {
        keys.extend(fs::read_to_string(file.path())?.lines().map(|line| line.parse::<u64>().ok()));
    }
    keys.sort_unstable();
    Ok(keys.into_iter().eq((0..KEYS).map(Some)))
}

fn measure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    let mut numbers = BufWriter::new(File::create("numbers")?);
    (0..2 * KEYS).try_for_each(|n| writeln!(numbers, "{n}"))?;
    numbers.flush()?;
    println!("| job | most resident MB of each run | MB of checkpoints after it | seconds |");
    for job in ["keyed", "sessions", "join"] {
        let (began, mut peaks, mut sizes) = (Instant::now(), Vec::new(), Vec::new());
        for (index, parallelism) in RUNS.into_iter().enumerate() {
            peaks.push(run(job, parallelism, index + 1 < RUNS.len())?);
            sizes.push(
                files_in("saved").filter_map(|it| Some(it.metadata().ok()?.len())).sum::<u64>()
                    / 1_000_000,
            );
        }
        if !has_each_key_once()? {
            return Err(format!("the output of `{job}` is wrong").into());
        }
        println!("| `{job}` | {peaks:?} | {sizes:?} | {:.0} |", began.elapsed().as_secs_f64());
        ["saved", "out"].into_iter().try_for_each(|it| fs::remove_dir_all(Path::new(it)))?;
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    if std::env::args().len() > 1 {
        Ok(chainfuse::main())
    } else {
        measure().map(|()| ExitCode::SUCCESS)
    }
}
