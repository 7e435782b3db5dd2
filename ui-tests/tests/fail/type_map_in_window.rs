use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).key_by(|n| n).window(EndOfInput).apply(plain()).sink(print()); //~ cannot be applied to a window
}

fn main() {}
