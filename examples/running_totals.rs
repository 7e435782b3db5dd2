//! Keeps a total for each key, and writes each new total exactly once, whenever it is killed.
//!
//! ```sh
//! cargo run --release --example running_totals -- run --input examples/data/changes.jsonl \
//!     --output target/totals --checkpoint-dir target/checkpoints
//! ```

use std::path::PathBuf;

use chainfuse::prelude::*;

#[derive(Debug, Serialize, Deserialize)]
struct Change {
    key: String,
    value: i64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Total {
    key: String,
    total: i64,
}

#[operator(uid = "totals")]
fn add(Change { key, value }: Change, #[state] total: &mut Value<i64>) -> Result<Total> {
    let total = total.or_default();
    *total = total.checked_add(value).ok_or_else(|| format!("the total of {key:?} overflows"))?;
    Ok(Total { key, total: *total })
}

#[derive(clap::Args)]
struct Args {
    /// A file, a folder or a glob, with lines such as {"key":"a","value":3}.
    #[arg(long)]
    input: PathBuf,

    /// The folder that gets lines such as {"key":"a","total":3}.
    #[arg(long)]
    output: PathBuf,
}

/// Writes the total of a key after each of its changes.
#[job]
fn running_totals(env: &Env, args: Args) {
    env.source(files(args.input).json_lines::<Change>())
        .uid("input")
        .key_by(|change| &change.key)
        .apply(add())
        .sink(file_sink(args.output).json_lines())
        .uid("output");
}

fn main() -> ExitCode {
    chainfuse::main()
}
