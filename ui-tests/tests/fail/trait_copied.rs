use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[derive(Serialize, Deserialize)]
struct Reading(u64);

#[job]
fn example(env: &Env) {
    env.source(numbers()).map(Reading).broadcast().sink(print()); //~ they are not `Clone`
}

fn main() {}
