use chainfuse::prelude::*;

#[operator]
fn pass(n: u64, #[state] _: &mut Value<()>) -> u64 { //~ no name of its own
    n
}

fn main() {}
