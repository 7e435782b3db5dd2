use chainfuse::prelude::*;

#[operator(uid_hash = "abc")] //~ the `uid_hash` of `double` is not 32 hex digits
fn double(n: u64) -> u64 {
    2 * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
