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

/// The flags of each run, with the number of records and the checksum that workloads.md gives.
const CASES: [(&str, u32, u64); 9] = [
    ("chain", 200_000_000, 0xb6c2_a156_3480_d107),
    ("keyed", 100_000_000, 0xd88f_1ccf_e38a_6760),
    ("words", 5_000_000, 0x6aa1_0406_12c1_ee6f),
    ("sliding", 200_000_000, 0x6f15_f3dc_26a8_a7a2),
    ("keyed --max-parallelism 2", 100_000_000, 0xd88f_1ccf_e38a_6760),
    ("keyed --max-parallelism 32768", 100_000_000, 0xd88f_1ccf_e38a_6760),
    ("sliding --watermark-millis 1000", 200_000_000, 0x6f15_f3dc_26a8_a7a2),
    ("sliding --watermark-millis 10", 200_000_000, 0x6f15_f3dc_26a8_a7a2),
    ("sliding --watermark-millis 1", 200_000_000, 0x6f15_f3dc_26a8_a7a2),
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

/// The rate of one run. Its children start in the folder of `submit`, and leave their shares there.
fn measure(url: &str, (flags, records, expected): (&str, u32, u64)) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let arguments = format!("submit {flags} --records {records} --flink {url}");
    let mut submit = Command::new(env::current_exe()?);
    let said =
        String::from_utf8(submit.args(arguments.split(' ')).current_dir(&folder).output()?.stderr)?;
    let (_, time) = said.trim_end().rsplit_once("finished: ").ok_or(&*said)?;
    let mut checksum = 0_u64;
    for share in fs::read_dir(&folder)? {
        checksum = checksum.wrapping_add(fs::read_to_string(share?.path())?.parse()?);
    }
    if checksum != expected {
        return Err(format!("`{flags}` has the wrong checksum").into());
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
    for ((flags, ..), rates) in CASES.into_iter().zip(rates) {
        println!("| `{flags}` | {:.1} |", median(rates.into_iter()).unwrap_or_default());
    }
    Ok(ExitCode::SUCCESS)
}
