use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    match std::env::args().count() {
        1 => env.source(numbers()).apply(never()).apply(fused()).discard(), //~ but `never` has `chain = NEVER`
        _ => env.source(numbers()).discard(),
    }
}

fn main() {}
