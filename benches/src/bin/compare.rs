//! Runs the workloads beside their peers, and prints a table of millions of records a second.
//!
//! The programs take turns, and a ratio is the median over rounds, so a machine whose speed drifts
//! moves both sides alike. It needs Linux's `taskset`, and Maven for `--flink`.

use std::process::Command;

use chainfuse::Result;
use chainfuse_benches::race::{median, pinned, succeed};
use clap::Parser;
use serde::Deserialize;

const BENCHES: &str = env!("CARGO_MANIFEST_DIR");

const WORKLOADS: [(&str, u32); 4] =
    [("chain", 100_000_000), ("keyed", 50_000_000), ("words", 2_500_000), ("sliding", 100_000_000)];

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "5")]
    rounds: std::num::NonZero<usize>,
    /// Builds the Rust peers, but not Chainfuse, for this machine's processor.
    #[arg(long)]
    native: bool,
    /// Runs Flink too, which takes some minutes for each round.
    #[arg(long)]
    flink: bool,
}

#[derive(Deserialize)]
struct Measured {
    seconds: f64,
    checksum: String,
}

struct Contender {
    name: &'static str,
    command: Vec<String>,
}

impl Contender {
    fn measure(&self, workload: &str, cores: usize, records: u32) -> Result<Measured> {
        let mut command = pinned(cores);
        command.args(&self.command);
        let output = succeed(command.args([workload, &cores.to_string(), &records.to_string()]))?;
        Ok(serde_json::from_str(output.lines().last().unwrap_or_default())?)
    }
}

/// Chainfuse comes first, and the plain loop second.
fn build(args: &Args) -> Result<Vec<Contender>> {
    let cargo = |arguments: String, flags: &str| {
        let mut command = Command::new(env!("CARGO"));
        command.args(["build", "--release", "--locked"]).args(arguments.split(' '));
        succeed(command.env("RUSTFLAGS", flags))
    };
    let (peers, flags) = if args.native {
        ("../target/native-peers", "-C target-cpu=native")
    } else {
        ("../target/peers", "")
    };
    cargo("--bin workload --target-dir ../target".to_owned(), "")?;
    cargo(format!("--manifest-path peers/Cargo.toml --all-features --target-dir {peers}"), flags)?;

    let ours = vec![format!("{BENCHES}/../target/release/workload")];
    let mut all = vec![Contender { name: "chainfuse", command: ours }];
    for name in ["loop", "renoir", "renoir-hand", "timely", "timely-hand"] {
        let program = format!("{BENCHES}/{peers}/release/peer-{}", name.trim_end_matches("-hand"));
        all.push(Contender { name, command: vec![program, name.to_owned()] });
    }
    if args.flink {
        let maven = "-B -q -f peers/flink compile dependency:copy-dependencies";
        succeed(Command::new("mvn").args(maven.split(' ')))?;
        let java = "java -Xms3g -Xmx3g -XX:+UseParallelGC -XX:+AlwaysPreTouch \
            -XX:+UseTransparentHugePages --add-opens=java.base/java.lang=ALL-UNNAMED \
            --add-opens=java.base/java.util=ALL-UNNAMED \
            -cp peers/flink/target/classes:peers/flink/target/dependency/* FlinkPeer";
        for name in ["flink", "flink-hand"] {
            all.push(Contender {
                name,
                command: java.split(' ').chain([name]).map(From::from).collect(),
            });
        }
    }
    Ok(all)
}

/// The rates of each contender, by round.
fn race(
    all: &[Contender],
    workload: &str,
    cores: usize,
    records: u32,
    rounds: usize,
) -> Result<Vec<Vec<f64>>> {
    let mut rates = vec![Vec::new(); all.len()];
    let mut checksums = std::collections::HashMap::new();
    for _ in 0..rounds {
        for (contender, rates) in all.iter().zip(&mut rates) {
            let records = match contender.name {
                "loop" if cores > 1 => continue,
                "flink" => records / 10,
                _ => records,
            };
            if !checksums.contains_key(&records) {
                checksums.extend([(records, all[1].measure(workload, 1, records)?.checksum)]);
            }
            let Measured { seconds, checksum } = contender.measure(workload, cores, records)?;
            if checksum != checksums[&records] {
                return Err(
                    format!("{} has the wrong checksum for {workload}", contender.name).into()
                );
            }
            rates.push(f64::from(records) / seconds / 1e6);
        }
    }
    Ok(rates)
}

fn main() -> Result<()> {
    let args = Args::parse();
    std::env::set_current_dir(BENCHES)?;
    let all = build(&args)?;
    let names: Vec<_> = all.iter().map(|contender| contender.name).collect();
    println!("| workload | cores | {} | over loop | over best |", names.join(" | "));
    for ((workload, records), cores) in WORKLOADS.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        let rates = race(&all, workload, cores, records, args.rounds.get())?;
        let over =
            |peer: &Vec<f64>| median(rates[0].iter().zip(peer).map(|(ours, theirs)| ours / theirs));
        let ratios = [over(&rates[1]), rates[2..].iter().filter_map(over).reduce(f64::min)];
        let medians = rates.iter().map(|rates| (median(rates.iter().copied()), 1));
        let cells = medians.chain(ratios.map(|ratio| (ratio, 2)));
        let cells = cells
            .map(|(cell, digits)| cell.map(|cell| format!("{cell:.digits$}")).unwrap_or_default());
        println!("| `{workload}` | {cores} | {} |", cells.collect::<Vec<_>>().join(" | "));
    }
    Ok(())
}
