use chainfuse::prelude::*;

#[operator]
fn first(line: &str) -> Option<&str> { //~ a record owns its data
    line.split(' ').next()
}

fn main() {}
