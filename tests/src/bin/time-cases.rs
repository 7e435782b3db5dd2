//! Reads recorded event-time scenarios, one to a line, and prints the answer to each.

use std::io::{self, Write};

use chainfuse_tests::time_cases::{Holding, answer};

fn main() -> chainfuse::Result<()> {
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lines() {
        writeln!(stdout, "{}", answer(&serde_json::from_str(&line?)?, Holding::Merged, false)?)?;
    }
    Ok(())
}
