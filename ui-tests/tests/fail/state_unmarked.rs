use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, seen: &mut Value<()>) -> bool { //~ this state is not marked
    seen.set_if_empty(())
}

fn main() {}
