//! Jobs that are interrupted, or that fail once, part of the way through their input.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use chainfuse::prelude::*;

#[derive(clap::Args)]
struct Args {
    /// Each is a kind of source that [`source`] knows, or else a path.
    #[arg(long, required = true)]
    input: Vec<String>,
}

#[operator]
fn below(#[param] end: u64) -> impl Iterator<Item = String> {
    (0..end).map(|n| n.to_string())
}

fn source(env: &Env, input: &str) -> BoxStream<String> {
    let numbers = (0_u64..).map(|n| n.to_string());
    match input {
        "stdin" => env.source(stdin_text()).boxed(),
        "endless" => env.source(iter(numbers)).boxed(),
        "iter" => env.source(iter(numbers.take(1_000_000))).boxed(),
        "function" => env.source(below(1_000_000)).boxed(),
        "watched" => env.source(files("in").lines().watch(SECOND / 100)).uid("in").boxed(),
        path => env.source(files(path).lines()).uid("in").boxed(),
    }
}

fn sources(env: &Env, args: &Args) -> BoxStream<String> {
    let streams = args.input.iter().map(|input| source(env, input));
    streams.reduce(|all, next| all.union(next).boxed()).expect("there is an input")
}

/// Prints each record, and writes so much for it that the sink soon has a hidden file.
#[job]
fn slow(env: &Env, args: Args) {
    let records = sources(env, &args).map(|record| {
        thread::sleep(SECOND / 100);
        println!("{record}");
        record + &" ".repeat(1 << 18)
    });
    records.sink(file_sink("out").lines()).uid("out");
}

#[derive(Clone)]
struct Ticker;

#[operator(uid = "ticker")]
impl Ticker {
    #[input]
    fn start(_: String, timers: &mut EventTimers) {
        timers.set(Timestamp::from_millis(0));
    }

    #[timer(event_time)]
    fn tick(time: Timestamp, timers: &mut EventTimers) -> String {
        thread::sleep(SECOND / 100);
        println!("tick");
        timers.set(time + MINUTE);
        time.to_string()
    }
}

/// Has a timer that never stops once the input has ended.
#[job]
fn ticker(env: &Env, args: Args) {
    let epoch = |_: &String| Timestamp::from_millis(0);
    let timed = sources(env, &args).event_time(epoch, Watermarks::bounded(HOUR));
    timed.key_by(|record| record).apply(Ticker).sink(file_sink("out").lines()).uid("out");
}

#[operator]
fn fail_once(record: String) -> Result<String> {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    if record == "5" && !HAS_FAILED.swap(true, Ordering::Relaxed) {
        return Err("a passing fault".into());
    }
    Ok(record)
}

/// Fails the first time that it meets the record `5`.
#[job]
fn flaky(env: &Env, args: Args) {
    sources(env, &args).apply(fail_once()).sink(file_sink("out").lines()).uid("out");
}

fn main() -> ExitCode {
    chainfuse::main()
}
