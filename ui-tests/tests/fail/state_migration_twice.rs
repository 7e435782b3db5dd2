use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, #[state(version = 2, from(1 = u8, 1 = u16))] seen: &mut Value<u64>) -> bool { //~ this version has a type already
    seen.set_if_empty(1)
}

fn main() {}
