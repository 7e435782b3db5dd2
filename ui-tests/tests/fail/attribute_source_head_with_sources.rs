use chainfuse::prelude::*;

#[operator(chain = HEAD_WITH_SOURCES)] //~ so it cannot have `chain = HEAD_WITH_SOURCES`
fn ones() -> impl Iterator<Item = u64> {
    std::iter::repeat(1)
}

#[job]
fn example(env: &Env) {
    env.source(ones()).sink(print());
}

fn main() {}
