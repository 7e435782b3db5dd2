use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).key_by(|n| n).sort_by_time().parallelism(2).map(|n| n).parallelism(3).must_chain().sink(print()); //~ parallelism
}

fn main() {}
