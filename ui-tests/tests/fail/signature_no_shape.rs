use chainfuse::prelude::*;

#[operator]
fn double(n: u64, factor: u64) -> u64 { //~ fn(T, &mut impl Emit<U>)
    factor * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double(2)).sink(print());
}

fn main() {}
