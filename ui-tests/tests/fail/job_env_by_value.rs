use chainfuse::prelude::*;

#[job]
fn example(env: Env) { //~ must take `&Env` first
    env.source(iter([1])).sink(print());
}

fn main() {}
