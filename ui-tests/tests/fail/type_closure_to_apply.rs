use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(|n: u64| n + 1).sink(print()); //~ is not an operator for records of type `u64`
}

fn main() {}
