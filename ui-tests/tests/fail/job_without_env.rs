use chainfuse::prelude::*;

#[job]
fn example() {} //~ must take `&Env` first

fn main() {}
