use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(two()).forward().apply(four()).sink(print()); //~ from `two` to `four` joins parallelism 2 to 4
}

fn main() {}
