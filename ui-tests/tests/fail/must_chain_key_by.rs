use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers())
        .key_by(|n| n)
        .apply(fused()) //~ `fused` must chain to `numbers`, but `key_by` lies between them
        .sink(print());
}

fn main() {}
