use chainfuse::prelude::*;

#[operator(must_chain)] //~ so it has no input to chain to
fn ones() -> impl Iterator<Item = u64> {
    std::iter::repeat(1)
}

#[job]
fn example(env: &Env) {
    env.source(ones()).sink(print());
}

fn main() {}
