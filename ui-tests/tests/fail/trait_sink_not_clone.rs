use chainfuse::prelude::*;

struct Total(u64);

#[operator]
impl Total { //~ Clone` is not satisfied
    #[input]
    fn add(&mut self, n: u64) {
        self.0 += n;
    }
}

#[job]
fn example(env: &Env) {
    env.source(iter([1])).sink(Total(0));
}

fn main() {}
