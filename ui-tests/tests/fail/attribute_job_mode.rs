use chainfuse::prelude::*;

#[job(mode = bach)] //~ batch
fn nightly(env: &Env) {
    env.source(iter(0..9)).sink(print());
}

fn main() {}
