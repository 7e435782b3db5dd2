//! An endless job in event time, for the tests of what it logs.

use chainfuse::prelude::*;

/// Counts the lines of standard input, which are milliseconds, by the minute.
#[job(parallelism = 1)]
fn minutes(env: &Env) {
    env.source(stdin_text())
        .filter_map(|line| line.parse().ok().map(Timestamp::from_millis))
        .event_time(|&time| time, Watermarks::bounded(SECOND))
        .window_all(Tumbling::event_time(MINUTE))
        .count()
        .sink(print());
}

fn main() -> ExitCode {
    chainfuse::main()
}
