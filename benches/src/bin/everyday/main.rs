//! Runs three everyday jobs over a web log beside a plain loop and `DuckDB`, and prints a table of seconds.
//!
//! They have `String`s and the system's allocator. The programs take turns, and a ratio is the median over
//! rounds. It needs Linux's `taskset`, and `pip install duckdb`.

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
use chainfuse_benches::race::{median, pinned, succeed};
use clap::{Parser, ValueEnum};

use crate::inputs::Input;
use crate::jobs::Everyday;

/// Runs a statement on so many threads. It prints the seconds without Python's start, and then the rows.
const DUCKDB: &str = "import duckdb, sys, time
db = duckdb.connect(config={'threads': sys.argv[2], 'preserve_insertion_order': False})
db.execute('set enable_progress_bar = false')
began = time.perf_counter()
rows = db.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - began, rows)";

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "5")]
    rounds: std::num::NonZero<usize>,
    #[arg(long, default_value = "2000000")]
    clicks: u64,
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

fn duckdb(statement: &str, cores: usize) -> Result<(f64, String)> {
    let output =
        succeed(pinned(cores).args(["python3", "-c", DUCKDB, statement, &cores.to_string()]))?;
    let (seconds, rows) = output.split_once(' ').ok_or("DuckDB has printed no rows")?;
    Ok((seconds.parse()?, rows.to_owned()))
}

impl Contender {
    fn seconds(self, job: Everyday, cores: usize) -> Result<f64> {
        fs::remove_dir_all("out").and_then(|()| fs::create_dir("out"))?;
        let mut command: Command = pinned(cores);
        command
            .arg(std::env::current_exe()?)
            .args(std::env::args().skip(1))
            .args(["--run", &name(job)]);
        match self {
            Self::DuckDb => return Ok(duckdb(&peers::sql(job), cores)?.0),
            Self::Chainfuse => _ = command.args(["--parallelism", &cores.to_string()]),
            Self::Loop => {}
        }
        let began = Instant::now();
        succeed(&mut command).map(|_| began.elapsed().as_secs_f64())
    }
}

fn name(job: Everyday) -> String {
    format!("{job:?}").to_lowercase()
}

fn compare(job: Everyday, cores: usize, rounds: usize) -> Result<()> {
    let (mut seconds, mut digests) = (<[Vec<f64>; 3]>::default(), HashSet::new());
    for round in 0..rounds {
        let contenders = [Contender::Chainfuse, Contender::Loop, Contender::DuckDb];
        for (contender, seconds) in contenders.into_iter().zip(&mut seconds) {
            seconds.push(contender.seconds(job, cores)?);
            if round == 0 {
                digests.insert(duckdb(&peers::digest(job), cores)?.1);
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
    println!("| `{}` | {cores} | {} |", name(job), cells.join(" | "));
    Ok(())
}

fn main() -> Result<()> {
    let Args { rounds, clicks, input, run, parallelism } = Args::parse();
    match (run, parallelism) {
        (Some(job), None) => return peers::plain_loop(job, Path::new("logs"), Path::new("out")),
        (Some(job), Some(subtasks)) => {
            let built =
                Job::build(&name(job), |env| job.describe(input.read(env), Path::new("out")));
            return Ok(built?.run(Config::new().parallelism(subtasks)).map(drop)?);
        }
        (None, _) => {}
    }
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    fs::create_dir("out")?;
    input.write(clicks)?;
    println!("| job | cores | chainfuse | loop | duckdb | over loop | over duckdb |");
    for &job in Everyday::value_variants() {
        [1, 2].into_iter().try_for_each(|cores| compare(job, cores, rounds.get()))?;
    }
    Ok(())
}
