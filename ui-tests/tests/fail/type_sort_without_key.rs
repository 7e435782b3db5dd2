use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).sort_by_time().sink(print()); //~ this stream has no key
}

fn main() {}
