use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(fused()).chain(NEVER).sink(print()); //~ but `fused` has `chain = NEVER`
}

fn main() {}
