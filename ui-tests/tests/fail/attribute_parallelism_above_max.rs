use chainfuse::prelude::*;

#[operator(parallelism = 8, max_parallelism = 4)] //~ above its `max_parallelism` of 4
fn double(n: u64) -> u64 {
    2 * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
