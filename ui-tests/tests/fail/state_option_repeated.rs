use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, #[state(ttl = DAY, ttl = HOUR)] seen: &mut Value<()>) -> bool { //~ given twice
    seen.set_if_empty(())
}

fn main() {}
