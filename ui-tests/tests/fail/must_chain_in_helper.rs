use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let numbers = broken(env.source(numbers())); //~ but `rebalance` lies between them
    numbers.map(|n| n + 1).sink(print());
}

fn main() {}
