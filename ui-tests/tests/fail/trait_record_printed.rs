use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

pub struct Wrapped(pub u64);

#[operator]
fn wrap(n: u64) -> Wrapped { //~ `Wrapped` cannot be a record
    Wrapped(n)
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(wrap()).sink(print());
}

fn main() {}
