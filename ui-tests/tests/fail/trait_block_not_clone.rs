use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

struct Scale(u64);

#[operator]
impl Scale { //~ `Scale` cannot be given to an operator
    #[input]
    fn scale(&self, n: u64) -> u64 {
        self.0 * n
    }
}

#[job]
fn example(env: &Env) {
    env.source(numbers()).apply(Scale(2)).sink(print());
}

fn main() {}
