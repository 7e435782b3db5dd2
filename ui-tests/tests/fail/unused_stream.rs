#![deny(unused_must_use)]

use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).map(|n| n + 1); //~ that must be used
}

fn main() {}
