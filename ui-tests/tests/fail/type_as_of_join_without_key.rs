use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()));
    both.as_of_join(|a, b| (*a, b.copied())).uid("join").map(|it| it.0).sink(print()); //~ is not keyed by `u64`
}

fn main() {}
