//! Counts the words of text files.
//!
//! ```sh
//! cargo run --release --example word_count -- run --input README.md
//! ```

use std::path::PathBuf;

use chainfuse::prelude::*;

#[derive(Debug, Serialize, Deserialize)]
struct WordCount {
    word: SmallString,
    count: u64,
}

#[operator(uid = "split")]
fn split(line: &str, out: &mut impl Emit<WordCount>) {
    for word in line.split_whitespace() {
        out.emit(WordCount { word: word.into(), count: 1 });
    }
}

#[operator(uid = "sum")]
fn sum(total: &mut WordCount, next: WordCount) {
    total.count += next.count;
}

#[derive(clap::Args)]
struct Args {
    /// A file, a folder or a glob.
    #[arg(long)]
    input: PathBuf,
}

/// Prints each word of the input once, with its count.
#[job]
fn word_count(env: &Env, args: Args) {
    env.source(files(args.input).lines())
        .uid("input")
        .apply(split())
        .key_by(|w| &w.word)
        .window(EndOfInput)
        .apply(sum())
        .sink(print());
}

fn main() -> ExitCode {
    chainfuse::main()
}
