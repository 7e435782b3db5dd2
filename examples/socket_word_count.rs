//! Counts the words that a server sends, in sliding windows.
//!
//! ```sh
//! nc -l 127.0.0.1 9090                          # type into this terminal
//! cargo run --example socket_word_count -- run  # and watch this one
//! ```

use chainfuse::prelude::*;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct WordCount {
    word: String,
    count: u64,
}

#[operator(uid = "split", chain = ALWAYS)]
fn split(line: String, out: &mut impl Emit<WordCount>) {
    for word in line.split_whitespace() {
        out.emit(WordCount { word: word.to_owned(), count: 1 });
    }
}

#[operator(uid = "sum")]
fn sum(total: &mut WordCount, next: WordCount) {
    total.count += next.count;
}

#[derive(clap::Args)]
struct Args {
    #[arg(long, default_value_t = 9090)]
    port: u16,
}

/// Counts the words of the last two seconds, every second.
#[job]
fn word_count(env: &Env, args: Args) {
    env.source(socket_text("127.0.0.1", args.port))
        .apply(split())
        .key_by(|w| &w.word)
        .window(Sliding::processing_time(Duration::from_secs(2), Duration::from_secs(1)))
        .apply(sum())
        .sink(print())
        .parallelism(1);
}

fn main() -> ExitCode {
    chainfuse::main()
}
