//! Runs one workload, and prints its time and checksum as a line of JSON.

use std::hint::black_box;
use std::path::PathBuf;
use std::time::Instant;

use chainfuse::prelude::*;
use chainfuse_benches::{Checksum, chain, keyed, sliding, words};
use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    workload: Workload,
    parallelism: usize,
    /// The number of input records.
    #[arg(value_name = "N")]
    records: u64,
    /// Fuses nothing.
    #[arg(long)]
    no_chaining: bool,
    /// Takes a checkpoint into this folder every second.
    #[arg(long)]
    checkpoint_dir: Option<PathBuf>,
    /// Logs as `run` does, and reads the metrics every second as `--ui` does.
    #[arg(long)]
    monitor: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Chain,
    Keyed,
    Words,
    Sliding,
}

fn main() -> Result<()> {
    let Args { workload, parallelism, records, no_chaining, checkpoint_dir, monitor } =
        Args::parse();
    let name = format!("{workload:?}").to_lowercase();
    let pool = words::Pool::new(if workload == Workload::Words { records } else { 0 });
    let checksum = Checksum::default();

    let start = Instant::now();
    let job = Job::build(&name, |env| match workload {
        Workload::Chain => chain::describe(env, records, &checksum),
        Workload::Keyed => keyed::describe(env, records, &checksum),
        Workload::Sliding => sliding::describe(env, records, &checksum),
        Workload::Words => words::describe(env, pool.clone(), records, &checksum),
    })?;
    let config =
        Config::new().parallelism(parallelism).chaining(!no_chaining).checkpoint_interval(SECOND);
    if monitor {
        chainfuse::__private::log_to_stderr("info".parse()?, chainfuse::__private::LogFormat::Text);
    }
    let running = job.start(checkpoint_dir.into_iter().fold(config, Config::checkpoint_dir))?;
    if let Some(monitor) = monitor.then(|| running.monitor()) {
        while !running.ends_within(SECOND) {
            black_box(monitor.metrics());
        }
    }
    running.wait()?;
    let (seconds, checksum) = (start.elapsed().as_secs_f64(), checksum.get());

    println!(
        r#"{{"peer":"chainfuse","workload":"{name}","parallelism":{parallelism},"records":{records},"seconds":{seconds:.4},"checksum":"{checksum:016x}"}}"#
    );
    Ok(())
}
