use chainfuse::prelude::*;

#[operator(parallelism = "4")] //~ `parallelism` takes a positive integer literal
fn double(n: u64) -> u64 {
    2 * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
