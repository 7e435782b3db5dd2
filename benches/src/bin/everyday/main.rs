//! Runs three everyday jobs over a web log beside a plain loop and `DuckDB`, and prints a table of seconds.
//!
//! They have `String`s and the system's allocator. The programs take turns, and a ratio is the median over
//! rounds. `--batch` compares batch mode with `DuckDB` alone, both within 256 MiB. It needs Linux's `taskset`, and `pip install duckdb`.

mod inputs;
mod jobs;
mod log;
mod peers;

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use chainfuse::prelude::*;
use chainfuse_benches::race::{median, peak_megabytes, pinned, succeed};
use clap::{Parser, ValueEnum};

use crate::inputs::Input;
use crate::jobs::Everyday;

/// Runs a statement on so many threads, within a limit of memory. It prints the seconds without Python's start, and then the rows.
const DUCKDB: &str = "import duckdb, sys, time
db = duckdb.connect(config={'threads': sys.argv[2], 'preserve_insertion_order': False})
db.execute('set enable_progress_bar = false')
for limit in sys.argv[3:]: db.execute(f\"set memory_limit = '{limit}B'\")
began = time.perf_counter()
rows = db.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - began, rows)";

const BATCH_MEMORY: u64 = 256 << 20;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "5")]
    rounds: std::num::NonZero<usize>,
    #[arg(long, default_value = "2000000")]
    clicks: u64,
    #[arg(long)]
    batch: bool,
    /// Runs just this job.
    #[arg(long)]
    only: Option<Everyday>,
    #[command(flatten)]
    input: Input,
    /// For the processes that are timed: the job, and its parallelism unless it is the loop.
    #[arg(long, hide = true)]
    run: Option<Everyday>,
    #[arg(long, hide = true)]
    parallelism: Option<usize>,
}

#[derive(Clone, Copy)]
enum Contender {
    Chainfuse,
    Loop,
    DuckDb,
}

fn duckdb(statement: &str, cores: usize, memory: Option<u64>) -> Result<(f64, String)> {
    let mut python = pinned(cores);
    let output = succeed(
        python
            .args(["python3", "-c", DUCKDB, statement, &cores.to_string()])
            .args(memory.map(|it| it.to_string())),
    )?;
    let (seconds, rows) = output.split_once(' ').ok_or("DuckDB has printed no rows")?;
    Ok((seconds.parse()?, rows.to_owned()))
}

impl Contender {
    /// Its seconds, and what it has printed.
    fn run(self, job: Everyday, cores: usize, is_batch: bool) -> Result<(f64, String)> {
        fs::remove_dir_all("out").and_then(|()| fs::create_dir("out"))?;
        let mut command: Command = pinned(cores);
        command
            .arg(std::env::current_exe()?)
            .args(std::env::args().skip(1))
            .args(["--run", &name(job)]);
        match self {
            Self::DuckDb => {
                return duckdb(&peers::sql(job), cores, is_batch.then_some(BATCH_MEMORY));
            }
            Self::Chainfuse => _ = command.args(["--parallelism", &cores.to_string()]),
            Self::Loop => {}
        }
        let began = Instant::now();
        succeed(&mut command).map(|output| (began.elapsed().as_secs_f64(), output))
    }
}

fn name(job: Everyday) -> String {
    format!("{job:?}").to_lowercase()
}

fn compare(job: Everyday, cores: usize, rounds: usize, is_batch: bool) -> Result<()> {
    let peers: &[_] =
        if is_batch { &[Contender::DuckDb] } else { &[Contender::Loop, Contender::DuckDb] };
    let (mut seconds, mut digests, mut resident) =
        (vec![Vec::new(); 1 + peers.len()], HashSet::new(), String::new());
    for round in 0..rounds {
        for (contender, seconds) in [Contender::Chainfuse].iter().chain(peers).zip(&mut seconds) {
            let (took, output) = contender.run(job, cores, is_batch)?;
            seconds.push(took);
            if let Contender::Chainfuse = contender {
                resident = output;
            }
            if round == 0 {
                digests.insert(duckdb(&peers::digest(job), cores, None)?.1);
            }
        }
    }
    if digests.len() > 1 {
        return Err(format!("the answers to `{}` differ: {digests:?}", name(job)).into());
    }
    let over =
        |peer: &Vec<f64>| median(peer.iter().zip(&seconds[0]).map(|(theirs, ours)| theirs / ours));
    let cells =
        seconds.iter().map(|it| median(it.iter().copied())).chain(seconds[1..].iter().map(over));
    let cells: Vec<_> = cells.flatten().map(|cell| format!("{cell:.2}")).collect();
    println!("| `{}` | {cores} | {} | {} |", name(job), cells.join(" | "), resident.trim());
    Ok(())
}

fn main() -> Result<()> {
    let Args { rounds, clicks, batch, only, input, run, parallelism } = Args::parse();
    match (run, parallelism) {
        (Some(job), None) => return peers::plain_loop(job, Path::new("logs"), Path::new("out")),
        (Some(job), Some(subtasks)) => {
            let built =
                Job::build(&name(job), |env| job.describe(input.read(env), Path::new("out")));
            let config = Config::new().parallelism(subtasks);
            built?.run(if batch {
                config.mode(Mode::Batch).state_memory(BATCH_MEMORY)
            } else {
                config
            })?;
            println!("{}", peak_megabytes(std::process::id()).ok_or("no peak is known")?);
            return Ok(());
        }
        (None, _) => {}
    }
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    fs::create_dir("out")?;
    input.write(clicks)?;
    let peers =
        if batch { "duckdb | over duckdb" } else { "loop | duckdb | over loop | over duckdb" };
    println!("| job | cores | chainfuse | {peers} | resident MB |");
    for &job in only.as_ref().map_or(Everyday::value_variants(), std::slice::from_ref) {
        [1, 2].into_iter().try_for_each(|cores| compare(job, cores, rounds.get(), batch))?;
    }
    Ok(())
}
