use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(plain()).apply(reader()).sink(print()); //~ reads no source directly: its input is `plain`
}

fn main() {}
