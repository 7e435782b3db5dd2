use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    spread(env.source(numbers())).apply(fused()).sink(print()); //~ `fused` must chain to `four`, but `rebalance`
}

fn main() {}
