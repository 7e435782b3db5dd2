use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[operator]
fn length(text: String) -> usize {
    text.len()
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(length()).map(|n| n + 1).sink(print()); //~ is not an operator for records of type `u64`
}

fn main() {}
