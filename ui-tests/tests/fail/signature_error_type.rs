use chainfuse::prelude::*;

struct Oops;

#[operator]
fn double(n: u64) -> Result<u64, Oops> { //~ an operator cannot fail with `Oops`
    n.checked_mul(2).ok_or(Oops)
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
