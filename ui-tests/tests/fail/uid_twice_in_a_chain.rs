use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers())
        .apply(parse())
        .sink(print())
        .uid("parse"); //~ `parse` and `print` share the uid "parse"
}

fn main() {}
