use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let first = env.source(numbers()).uid("in");
    let second = env.source(numbers()).uid("in"); //~ share the uid "in"
    first.union(second).sink(print());
}

fn main() {}
