use chainfuse::prelude::*;

#[job]
fn example(env: &Env) {
    let (left, right) = (env.source(iter([1_u64])), env.source(iter([2_u64])));
    left.key_by(|n| n).connect(right).interval_join(0..10, |a, b| a + b).sink(print()); //~ is not keyed by `u64`
}

fn main() {}
