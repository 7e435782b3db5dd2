use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    if std::env::args().count() > 1 {
        env.source(numbers()).apply(parse()).sink(print());
    }
    env.source(numbers()).apply(parse()).sink(print()); //~ share the uid "parse"
}

fn main() {}
