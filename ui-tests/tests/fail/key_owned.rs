use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).key_by(|n| (n.to_string(), n.clone())).reduce(|a, b| *a += b).sink(print()); //~ use `key_with`
}

fn main() {}
