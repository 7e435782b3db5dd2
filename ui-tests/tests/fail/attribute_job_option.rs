use chainfuse::prelude::*;

#[job(chainning = false)] //~ did you mean `chaining`?
fn example(env: &Env) {
    env.source(iter([1])).sink(print());
}

fn main() {}
