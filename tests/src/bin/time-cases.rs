//! Reads recorded event-time scenarios, one to a line, and prints the answer to each.
//!
//! `CHAINFUSE_STATE_MEMORY` limits the memory for state, as it does for `run`.

use std::io::{self, Write};

use bytesize::ByteSize;
use chainfuse_tests::time_cases::{Holding, answer};

fn main() -> chainfuse::Result<()> {
    let memory =
        std::env::var("CHAINFUSE_STATE_MEMORY").map_or(Ok(ByteSize(u64::MAX)), |it| it.parse())?;
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lines() {
        writeln!(
            stdout,
            "{}",
            answer(&serde_json::from_str(&line?)?, Holding::Merged, false, memory.as_u64())?
        )?;
    }
    Ok(())
}
