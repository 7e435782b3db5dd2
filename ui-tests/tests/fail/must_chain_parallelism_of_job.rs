use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job(parallelism = 4)]
fn example(env: &Env) {
    env.source(numbers()).parallelism(1).apply(fused()).sink(print()); //~ their parallelism differs: 1 and 4
}

fn main() {}
