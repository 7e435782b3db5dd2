use chainfuse::prelude::*;

#[job] //~ `#[job]` goes on a function
mod example {}

fn main() {}
