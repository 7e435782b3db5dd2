use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()));
    both.window(EndOfInput).join(|a, b| a + b).sink(print()); //~ is not keyed by `u64`
}

fn main() {}
