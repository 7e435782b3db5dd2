use chainfuse::prelude::*;

struct Scale(u64);

#[operator]
impl Scale {
    #[open]
    fn by(factor: u64) -> Self { //~ mark this argument `#[param]`
        Self(factor)
    }

    #[input]
    fn scale(&self, n: u64) -> u64 {
        self.0 * n
    }
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).apply(Scale::by(2)).sink(print());
}

fn main() {}
