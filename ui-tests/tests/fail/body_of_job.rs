use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).map(|n| n.length()).rebalance().apply(fused()).sink(print()); //~ no method named `length`
}

fn main() {}
