use chainfuse::prelude::*;

#[operator]
fn double(n: u64, #[params] factor: u64) -> u64 { //~ did you mean `#[param]`?
    factor * n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double(2)).sink(print());
}

fn main() {}
