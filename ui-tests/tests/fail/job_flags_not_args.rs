use chainfuse::prelude::*;

#[job]
fn example(env: &Env, last: u64) { //~ `u64` cannot be read from the command line
    env.source(iter(0..last)).sink(print());
}

fn main() {}
