use chainfuse::prelude::*;

#[operator]
fn learn(n: u64, #[state] rules: &mut Broadcast<u64, ()>) { //~ only a broadcast input may change
    rules.insert(n, ());
}

fn main() {}
