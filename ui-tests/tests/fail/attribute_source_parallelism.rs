use chainfuse::prelude::*;

#[operator(parallelism = 2)] //~ only one subtask can read this source
fn ones() -> impl Iterator<Item = u64> {
    std::iter::repeat(1)
}

#[job]
fn example(env: &Env) {
    env.source(ones()).sink(print());
}

fn main() {}
