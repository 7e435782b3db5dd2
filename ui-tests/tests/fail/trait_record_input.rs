use chainfuse::prelude::*;

pub struct Wrapped(u64);

#[operator]
pub fn unwrap(wrapped: Wrapped) -> u64 { //~ `Wrapped` cannot be a record
    wrapped.0
}

fn main() {}
