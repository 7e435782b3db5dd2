use chainfuse::prelude::*;

#[job]
fn example(env: &Env) {
    env.source(iter([1_u64]).followed_by(stdin_text())).sink(print()); //~~ type mismatch
}

fn main() {}
