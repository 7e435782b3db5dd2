use chainfuse::prelude::*;

#[operator]
fn double(n: u64) -> u64 {
    let factor: u64 = "two"; //~ mismatched types
    factor * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
