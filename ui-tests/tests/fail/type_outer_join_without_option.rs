use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()).key_by(|n| n));
    both.left_interval_join(0..10, |a: &u64, b: &u64| a + b).sink(print()); //~~ type mismatch in closure arguments
}

fn main() {}
