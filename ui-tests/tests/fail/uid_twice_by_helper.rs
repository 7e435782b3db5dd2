use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    clean(env.source(numbers())).sink(print());
    clean(env.source(numbers())).sink(print()); //~ `parse` and `parse` share the uid "parse"
}

fn main() {}
