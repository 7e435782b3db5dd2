use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, #[state] seen: &mut Value<()>) -> bool {
    seen.set_if_empty(())
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(first_only()).sink(print()); //~ works per key, but this stream has no key
}

fn main() {}
