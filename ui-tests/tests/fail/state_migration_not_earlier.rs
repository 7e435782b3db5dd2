use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, #[state(from(1 = u8))] seen: &mut Value<u64>) -> bool { //~ `from` takes an earlier version
    seen.set_if_empty(1)
}

fn main() {}
