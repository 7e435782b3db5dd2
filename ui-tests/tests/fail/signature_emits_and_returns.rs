use chainfuse::prelude::*;

#[operator]
fn double(n: u64, out: &mut impl Emit<u64>) -> u64 { //~ both emits records and returns one
    out.emit(n);
    n
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(double()).sink(print());
}

fn main() {}
