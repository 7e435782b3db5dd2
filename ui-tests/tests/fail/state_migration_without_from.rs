use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, #[state(version = 2, from(1 = String))] seen: &mut Value<u64>) -> bool { //~ From<String>
    seen.set_if_empty(1)
}

fn main() {}
