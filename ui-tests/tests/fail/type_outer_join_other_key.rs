use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()).key_with(u64::to_string));
    both.left_interval_join(0..10, |a, _| *a).sink(print()); //~ is not keyed by `u64`
}

fn main() {}
