use chainfuse::prelude::*;

#[operator] //~ goes on a function or on an `impl` block
struct Double;

pub fn still_there() -> impl Sized {
    Double
}

fn main() {}
