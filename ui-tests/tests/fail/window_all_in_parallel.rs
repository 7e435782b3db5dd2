use chainfuse::prelude::*;

#[job]
fn example(env: &Env) {
    env.source(iter([1])).window_all(EndOfInput).count().parallelism(2).sink(print()); //~ brings all records to one subtask
}

fn main() {}
