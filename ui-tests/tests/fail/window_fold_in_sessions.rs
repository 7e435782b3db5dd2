use chainfuse::prelude::*;

#[job]
fn example(env: &Env) {
    env.source(iter([1])).window_all(Session::processing_time(SECOND)).fold(0, |sum, n| *sum += n).sink(print()); //~ `fold` cannot merge two sessions
}

fn main() {}
