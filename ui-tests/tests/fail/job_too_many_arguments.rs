use chainfuse::prelude::*;

#[job]
fn example(env: &Env, from: u64, to: u64) { //~ has too many arguments
    env.source(iter(from..to)).sink(print());
}

fn main() {}
