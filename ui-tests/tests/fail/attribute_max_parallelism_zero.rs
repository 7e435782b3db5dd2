use chainfuse::prelude::*;

#[operator(max_parallelism = 0)] //~ use a value from 1 to 32768
fn double(n: u64) -> u64 {
    2 * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
