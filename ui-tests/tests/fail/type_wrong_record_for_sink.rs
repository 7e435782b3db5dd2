use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[operator]
fn say(text: String) {
    println!("{text}");
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).sink(say()).parallelism(1); //~ is not a sink for records of type `u64`
}

fn main() {}
