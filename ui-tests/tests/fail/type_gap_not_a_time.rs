use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()).key_by(|n| n));
    both.full_interval_join(0.0_f32..1.5, |_, _| ()).sink(print()); //~ `f32` is no length of time
}

fn main() {}
