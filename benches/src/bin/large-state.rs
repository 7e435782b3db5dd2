//! Updates profiles of about 256 bytes, with their state at 1, 4 and 16 times a budget of 128 MiB.
//!
//! A run first makes all the profiles, and then times updates to keys that are drawn evenly or by Zipf's law.
//! `--flink` adds the same job on Flink with `RocksDB`, which gets the budget as its managed memory.

use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use chainfuse::prelude::*;
use chainfuse_benches::race::{peak_megabytes, succeed};
use chainfuse_benches::{Checksum, share, splitmix};
use clap::Parser;

const BUDGET: u64 = 128 << 20;
const PROFILE_BYTES: u64 = 256;
const UPDATES: u64 = 1_000_000;

#[derive(Parser)]
struct Args {
    #[arg(long)]
    flink: bool,
    /// For the processes that are timed: the number of keys, and whether they are skewed.
    #[arg(long, hide = true)]
    keys: Option<u64>,
    #[arg(long, hide = true)]
    skewed: bool,
}

#[derive(Serialize, Deserialize)]
struct Profile {
    visits: u64,
    text: String,
}

#[operator]
#[allow(clippy::cast_precision_loss, clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn visits(
    subtask: Subtask,
    #[param] keys: u64,
    #[param] is_skewed: bool,
    #[param] began: Arc<OnceLock<Instant>>,
) -> impl Iterator<Item = u64> {
    share(subtask, keys + UPDATES).map(move |index| {
        if index < keys {
            return splitmix(index);
        }
        began.get_or_init(Instant::now);
        let uniform = (splitmix(index) >> 11) as f64 / (1_u64 << 53) as f64;
        let rank =
            if is_skewed { (keys as f64).powf(uniform) - 1.0 } else { keys as f64 * uniform };
        splitmix(rank as u64)
    })
}

#[operator]
fn visit(key: u64, #[state] profile: &mut Value<Profile>) -> u64 {
    let profile =
        profile.or_insert_with(|| Profile { visits: 0, text: format!("{key:020}").repeat(10) });
    profile.visits += 1;
    profile.visits
}

/// Prints the seconds of the updates, a checksum, and the most resident megabytes.
fn run(keys: u64, is_skewed: bool) -> Result<()> {
    let (began, checksum) = (Arc::new(OnceLock::new()), Checksum::default());
    let job = Job::build("profiles", |env| {
        let visits = env.source(visits(keys, is_skewed, Arc::clone(&began)));
        visits.key_by(|key| key).apply(visit()).sink(checksum.of(|visits| visits));
    });
    job?.run(Config::new().parallelism(2).state_memory(BUDGET))?;
    let seconds = began.get().ok_or("there was no update")?.elapsed().as_secs_f64();
    let peak = peak_megabytes(std::process::id()).ok_or("no peak is known")?;
    println!("{seconds} {} {peak}", checksum.get());
    Ok(())
}

/// The millions of updates a second that `command` reports, and the rest of its line.
#[allow(clippy::cast_precision_loss)]
fn rate(command: &mut Command) -> Result<(f64, Vec<String>)> {
    let output = succeed(command)?;
    let mut words = output.lines().last().unwrap_or_default().split(' ').map(String::from);
    Ok((UPDATES as f64 / words.next().unwrap_or_default().parse::<f64>()? / 1e6, words.collect()))
}

fn main() -> Result<()> {
    let Args { flink, keys, skewed } = Args::parse();
    if let Some(keys) = keys {
        return run(keys, skewed);
    }
    let peer = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/flink");
    if flink {
        succeed(Command::new("mvn").args([
            "-B",
            "-q",
            "-f",
            peer,
            "compile",
            "dependency:copy-dependencies",
        ]))?;
    }
    println!("| state over budget | keys | chainfuse | resident MB | flink | over flink |");
    for (times, skew) in
        [1, 4, 16].into_iter().flat_map(|times| [(times, None), (times, Some("--skewed"))])
    {
        let keys = (times * BUDGET / PROFILE_BYTES).to_string();
        let (ours, rest) =
            rate(Command::new(std::env::current_exe()?).args(["--keys", &keys]).args(skew))?;
        print!("| {times} | {} | {ours:.2} | {} |", skew.map_or("uniform", |_| "skewed"), rest[1]);
        if flink {
            let path = format!("{peer}/target/classes:{peer}/target/dependency/*");
            let mut java = Command::new("java");
            java.args([
                "-Xmx1g",
                "-XX:+UseParallelGC",
                "-cp",
                &path,
                "LargeState",
                &keys,
                &UPDATES.to_string(),
            ]);
            let (theirs, checksum) = rate(java.args(skew))?;
            if checksum[0] != rest[0] {
                return Err("Flink gives another checksum".into());
            }
            print!(" {theirs:.2} | {:.1} |", ours / theirs);
        }
        println!();
    }
    Ok(())
}
