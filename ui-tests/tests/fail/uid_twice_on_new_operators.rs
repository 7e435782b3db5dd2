use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()).key_by(|n| n).deduplicate(HOUR).uid("same"));
    both.as_of_join(|a, _| *a).window_all(Calendar::days("UTC")).top_n(3, |n| *n).uid("same").sink(print()); //~ same
}

fn main() {}
