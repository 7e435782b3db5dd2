//! Times several ways of doing one thing, in turns, so that a noisy machine slows them alike.

use std::process::{Command, Stdio};
use std::time::Instant;

use chainfuse::Result;

/// A name, and a run that returns a checksum.
pub type Runner<'a> = (&'a str, &'a dyn Fn() -> Result<u64>);

/// Prints the median rate of each runner, and the median of its times over those of the first.
#[allow(clippy::cast_precision_loss)]
pub fn race(records: u64, rounds: usize, runners: &[Runner<'_>]) -> Result<()> {
    let (mut times, mut expected) = (vec![Vec::new(); runners.len()], None);
    for _ in 0..rounds {
        for ((name, run), times) in runners.iter().zip(&mut times) {
            let (began, checksum) = (Instant::now(), run()?);
            times.push(began.elapsed().as_secs_f64());
            if checksum != *expected.get_or_insert(checksum) {
                return Err(format!("{name} gives another checksum").into());
            }
        }
    }
    for ((name, _), own) in runners.iter().zip(&times) {
        let rate = records as f64 / median(own.iter().copied()).ok_or("no rounds")? / 1e6;
        let ratios = own.iter().zip(&times[0]).map(|(own, first)| own / first);
        let ratio = median(ratios).ok_or("no rounds")?;
        println!("{name:<32} {rate:5.2} million records/s, {ratio:.2} times the time");
    }
    Ok(())
}

/// The middle one, or the higher of the two.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The start of a command that runs on the first so many `cores`.
pub fn pinned(cores: usize) -> Command {
    let mut command = Command::new("taskset");
    command.args(["-c", &format!("0-{}", cores - 1)]);
    command
}

/// What `command` prints, unless it fails.
pub fn succeed(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot start {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} has failed").into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The most memory that the running `process` has had resident.
pub fn peak_megabytes(process: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next())?;
    Some(kibibytes.parse::<u64>().ok()? * 1024 / 1_000_000)
}
