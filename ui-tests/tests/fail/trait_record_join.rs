use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).key_by(|n| n).connect(env.source(numbers()).key_by(|n| n));
    both.as_of_join(|_, _| std::time::Instant::now()).uid("join").for_each(drop); //~ `Instant` cannot be a record
}

fn main() {}
