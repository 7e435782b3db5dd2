use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers())
        .apply(never())
        .branch(|copy| copy.sink(print()).must_chain()) //~ `print` must chain to `never`
        .sink(print());
}

fn main() {}
