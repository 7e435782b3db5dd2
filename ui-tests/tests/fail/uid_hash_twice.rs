use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers())
        .apply(legacy())
        .sink(print())
        .uid_hash("0123456789ABCDEF0123456789ABCDEF"); //~ `legacy` and `print` share the `uid_hash`
}

fn main() {}
