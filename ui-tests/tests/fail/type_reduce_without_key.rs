use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[operator]
fn sum(total: &mut u64, next: u64) {
    *total += next;
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(sum()).sink(print()); //~ works per key, but this stream has no key
}

fn main() {}
