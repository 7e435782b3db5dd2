//! One random job whose results depend on order and time, for tests to kill and to rescale.

use chainfuse::prelude::*;
use chainfuse_tests::sequences::{Pace, Scenario};

#[derive(clap::Args)]
struct Args {
    #[arg(long)]
    seed: u64,
    /// Where a scenario that reads a socket finds its server, on loopback.
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    pace: Pace,
}

#[job]
fn sequences(env: &Env, args: Args) {
    Scenario::new(args.seed).describe(env, args.port, args.pace);
}

fn main() -> ExitCode {
    chainfuse::main()
}
