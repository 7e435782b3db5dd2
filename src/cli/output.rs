//! Writes the results of commands to standard output.

use std::io::{self, Write};

use chainfuse_core::describe::registry::Registration;

use crate::{Result, plan};

/// The output of `list`: a line for each job, with its name and the first line of its help.
pub fn job_list(jobs: &[&Registration]) -> String {
    let width = jobs.iter().map(|job| job.name.chars().count()).max().unwrap_or(0);
    let line = |job: &&Registration| {
        let help = job.help();
        let line = format!("{:width$}  {}", job.name, help.lines().next().unwrap_or_default());
        plan::printable(line.trim_end()) + "\n"
    };
    jobs.iter().map(line).collect()
}

pub fn show(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    unless_closed(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

/// Ignores a broken pipe, since a reader such as `head` may stop early.
pub fn unless_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}
