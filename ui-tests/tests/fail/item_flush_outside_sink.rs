use chainfuse::prelude::*;

#[derive(Clone)]
struct Double;

#[operator]
impl Double {
    #[input]
    fn double(n: u64) -> u64 {
        n * 2
    }

    #[flush]
    fn flush(&mut self) {} //~ only a sink has `#[flush]`
}

fn main() {}
