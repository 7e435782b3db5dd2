use chainfuse::prelude::*;

#[job]
fn example(env: &Env) -> u64 { //~ a job cannot return `u64`
    env.source(iter([1])).sink(print());
    1
}

fn main() {}
