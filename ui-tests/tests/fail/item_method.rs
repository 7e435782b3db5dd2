use chainfuse::prelude::*;

pub struct Double;

impl Double {
    #[operator]
    pub fn double(&self, n: u64) -> u64 { //~ put it on the `impl` block
        2 * n
    }
}

fn main() {}
