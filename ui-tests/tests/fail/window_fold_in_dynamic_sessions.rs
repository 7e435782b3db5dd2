use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).window_all(Session::dynamic_gap(|_: &u64| HOUR)).fold(0, |a, b| *a += b).sink(print()); //~ `fold` cannot merge
}

fn main() {}
