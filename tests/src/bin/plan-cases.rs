//! Reads recorded topologies, one to a line, and prints the plan of each.

use std::io::{self, Write};

use chainfuse_tests::plan_cases::{facts, plan};

fn main() -> chainfuse::Result<()> {
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lines() {
        writeln!(stdout, "{}", facts(&plan(&serde_json::from_str(&line?)?)?))?;
    }
    Ok(())
}
