//! Jobs for the tests of the command line.

use chainfuse::prelude::*;

/// Prints each line of standard input.
///
/// This paragraph is only in the help.
#[job(parallelism = 1)]
fn echo(env: &Env) {
    env.source(stdin_text()).sink(print());
}

#[derive(Clone)]
struct Announce;

#[operator(uid = "announce")]
impl Announce {
    #[input]
    fn pass(n: u64) -> u64 {
        n
    }

    #[finish]
    fn finish() {
        eprintln!("finish ran");
    }

    #[close]
    fn close() {
        eprintln!("close ran");
    }
}

/// Counts for ever.
#[job(parallelism = 1)]
fn endless(env: &Env) {
    env.source(iter(0..)).apply(Announce).rebalance().sink(print());
}

#[operator(uid = "refuse")]
fn refuse_three(n: u64, #[param] panics: bool) -> Result<u64> {
    assert!(!panics || n != 3, "three is too many");
    if n == 3 { Err("three is too many".into()) } else { Ok(n) }
}

#[derive(clap::Args)]
struct Failure {
    #[arg(long)]
    panics: bool,
}

/// Fails at its fourth record.
#[job(parallelism = 1)]
fn failing(env: &Env, args: Failure) {
    env.source(iter(0..)).apply(Announce).apply(refuse_three(args.panics)).sink(print());
}

#[operator]
fn subtask_counts(subtask: Subtask) -> [usize; 1] {
    [subtask.count()]
}

#[derive(clap::Args)]
struct Clashing {
    #[arg(long)]
    parallelism: String,
    #[arg(short, long, default_value = "nowhere")]
    host: String,
}

/// Has flags with the names of ours.
#[job(name = "clash")]
fn clashing(env: &Env, args: Clashing) {
    let Clashing { parallelism, host } = args;
    env.source(subtask_counts())
        .map(move |count| (parallelism.clone(), host.clone(), count))
        .sink(print());
}

/// Cannot be described.
#[job]
fn undescribable(env: &Env) -> Result<()> {
    let last: u8 = "300".parse()?;
    env.source(iter(0..last)).sink(print());
    Ok(())
}

/// Needs its operators fused.
#[job(parallelism = 1, max_parallelism = 7)]
fn fused(env: &Env) {
    env.source(iter(0..3)).map(|n| n + 1).must_chain().sink(print());
}

/// Counts for ever, into a folder too.
#[job(parallelism = 1)]
fn filed(env: &Env) {
    env.source(iter(0_u64..)).branch(|copy| copy.sink(file_sink("out").lines())).sink(print());
}

fn main() -> ExitCode {
    if std::env::var_os("FROM_CODE").is_none() {
        return chainfuse::main();
    }
    let storage = chainfuse::checkpoint::Folder::new("from-code");
    chainfuse::main_with(
        Config::new().parallelism(3).checkpoint_storage(storage).allow_generated_ids(true),
    )
}
