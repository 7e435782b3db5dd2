use chainfuse::prelude::*;

#[operator]
fn first_only(_: &u64, #[state(tll = DAY)] seen: &mut Value<()>) -> bool { //~ unknown option of `#[state]`
    seen.set_if_empty(())
}

fn main() {}
