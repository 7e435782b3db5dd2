use chainfuse::prelude::*;

#[derive(Clone)]
struct Double;

#[operator]
impl Double { //~ `Double` has no input
    fn double(n: u64) -> u64 {
        2 * n
    }
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(Double).sink(print());
}

fn main() {}
