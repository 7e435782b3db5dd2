use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers())
        .apply(narrow())
        .parallelism(5) //~ `narrow` has parallelism 5, above its `max_parallelism` of 3
        .sink(print());
}

fn main() {}
