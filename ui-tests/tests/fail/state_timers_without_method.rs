use chainfuse::prelude::*;

#[operator]
fn remind(_: u64, timers: &mut EventTimers, context: &Context) { //~ these timers have nothing to call
    timers.set(context.timestamp());
}

fn main() {}
