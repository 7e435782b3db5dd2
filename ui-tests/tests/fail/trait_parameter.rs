use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

struct Factor(u64);

#[operator]
fn scale(n: u64, #[param] factor: Factor) -> u64 { //~ `Factor` cannot be given to an operator
    factor.0 * n
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(scale(Factor(2))).sink(print());
}

fn main() {}
