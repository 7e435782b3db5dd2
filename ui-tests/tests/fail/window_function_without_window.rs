use chainfuse::prelude::*;

#[operator]
fn size(_: Window, records: &[u64]) -> usize {
    records.len()
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(size()).sink(print()); //~ cannot be applied to a plain stream
}

fn main() {}
