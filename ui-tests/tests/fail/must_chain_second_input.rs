use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let both = env.source(numbers()).connect(env.source(numbers()));
    both.apply(Merge).must_chain().sink(print()); //~ but `Merge` has more than one input
}

fn main() {}
