use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).map(|n| n as f64).key_by(|x| x).reduce(|a, b| *a += b).sink(print()); //~ `f64` cannot be a key
}

fn main() {}
