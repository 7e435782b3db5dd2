use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

struct Wrapped(u64);

#[operator]
fn wrap(n: u64) -> Wrapped { //~ `Wrapped` cannot be a record
    Wrapped(n)
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(wrap()).for_each(|wrapped| println!("{}", wrapped.0));
}

fn main() {}
