use chainfuse::prelude::*;

pub struct Reading;

#[operator]
pub fn readings() -> impl Iterator<Item = Reading> { //~ `Reading` cannot be a record
    std::iter::once(Reading)
}

fn main() {}
