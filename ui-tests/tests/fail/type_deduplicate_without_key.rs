use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).deduplicate(HOUR).sink(print()); //~ this stream has no key
}

fn main() {}
