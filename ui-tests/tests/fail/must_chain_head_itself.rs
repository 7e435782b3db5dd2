use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(head()).must_chain().sink(print()); //~ but `head` has `chain = HEAD`
}

fn main() {}
