use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).union(env.source(numbers())).apply(fused()).sink(print()); //~ a `union` lies between them
}

fn main() {}
