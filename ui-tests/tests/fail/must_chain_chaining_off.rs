use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job(chaining = false)]
fn example(env: &Env) {
    env.source(numbers()).boxed().apply(fused()).sink(print()); //~ but chaining is off for the job
}

fn main() {}
