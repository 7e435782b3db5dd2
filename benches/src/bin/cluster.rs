//! Runs the workloads on a Flink cluster on this machine, and prints millions of records a second.
//!
//! The time is that of the whole job as Flink reports it, with the start of its children.

use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, process};

use chainfuse::prelude::*;
use chainfuse_benches::race::median;
use chainfuse_benches::{Checksum, chain, keyed, sliding, words};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The share of this process.
static CHECKSUM: LazyLock<Checksum> = LazyLock::new(Checksum::default);

const ROUNDS: usize = 3;

/// The workload, its records, and further flags. A run is long enough for the JVM to warm up.
const CASES: [(&str, u32, &str); 8] = [
    ("chain", 500_000_000, ""),
    ("keyed", 100_000_000, ""),
    ("words", 20_000_000, ""),
    ("sliding", 200_000_000, ""),
    ("keyed", 100_000_000, "--max-parallelism 2"),
    ("keyed", 100_000_000, "--max-parallelism 32768"),
    ("sliding", 200_000_000, "--watermark-millis 10"),
    ("sliding", 200_000_000, "--watermark-millis 1"),
];

#[derive(clap::Args)]
struct Workload {
    name: String,
    #[arg(long)]
    records: u64,
    #[arg(long, default_value_t = 200)]
    watermark_millis: u64,
}

#[job(parallelism = 2)]
fn workload(env: &Env, Workload { name, records, watermark_millis }: Workload) {
    let step = Duration::from_millis(watermark_millis);
    match &*name {
        "chain" => chain::describe(env, records, &CHECKSUM),
        "keyed" => keyed::describe(env, records, &CHECKSUM),
        "words" => words::describe(env, words::Pool::new(records), records, &CHECKSUM),
        _ => sliding::describe_with(env, records, (10 * SECOND, SECOND), step, &CHECKSUM),
    }
}

/// The checksum of a run in this process.
fn run_locally(name: &str, records: u32) -> Result<u64> {
    let (before, name) = (CHECKSUM.get(), name.to_owned());
    let flags = Workload { name, records: records.into(), watermark_millis: 200 };
    Job::build("workload", |env| workload(env, flags))?.run(Config::new())?;
    Ok(CHECKSUM.get().wrapping_sub(before))
}

/// The rate of one run. Its children start in the folder of `submit`, and leave their shares there.
fn measure(url: &str, (name, records, flags): (&str, u32, &str)) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let arguments = format!("submit {name} {flags} --records {records} --flink {url}");
    let mut submit = Command::new(env::current_exe()?);
    let said = String::from_utf8(
        submit.args(arguments.split_whitespace()).current_dir(&folder).output()?.stderr,
    )?;
    let (_, time) = said.trim_end().rsplit_once("finished: ").ok_or(&*said)?;
    let mut checksum = 0_u64;
    for share in fs::read_dir(&folder)? {
        checksum = checksum.wrapping_add(fs::read_to_string(share?.path())?.parse()?);
    }
    if checksum != run_locally(name, records)? {
        return Err(format!("`{name} {flags}` has the wrong checksum").into());
    }
    Ok(f64::from(records) / humantime::parse_duration(time)?.as_secs_f64() / 1e6)
}

fn main() -> Result<ExitCode> {
    let first = env::args().nth(1).ok_or("usage: cluster URL")?;
    if !first.starts_with("http") {
        let status = chainfuse::main();
        fs::write(process::id().to_string(), CHECKSUM.get().to_string())?;
        return Ok(status);
    }
    let mut rates = CASES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (case, rates) in CASES.into_iter().zip(&mut rates) {
            rates.push(measure(&first, case)?);
        }
    }
    for ((name, _, flags), rates) in CASES.into_iter().zip(rates) {
        println!("| `{name}` | {flags} | {:.1} |", median(rates.into_iter()).unwrap_or_default());
    }
    Ok(ExitCode::SUCCESS)
}
