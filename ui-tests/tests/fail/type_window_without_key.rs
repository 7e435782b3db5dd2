use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[operator]
fn sum(total: &mut u64, next: u64) {
    *total += next;
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).window(EndOfInput).apply(sum()).sink(print()); //~ this stream has no key
}

fn main() {}
