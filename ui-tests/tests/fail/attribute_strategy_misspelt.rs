use chainfuse::prelude::*;

#[operator(chain = HEAD_WITH_SOURCE)] //~ did you mean `HEAD_WITH_SOURCES`?
fn double(n: u64) -> u64 {
    2 * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
