use chainfuse::prelude::*;

#[operator]
fn first(_: &u64, #[state(event_time)] seen: &mut Value<()>) -> bool { //~ `event_time` is the clock of a `ttl`
    seen.set_if_empty(())
}

fn main() {}
