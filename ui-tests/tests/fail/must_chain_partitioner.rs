use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let spread = env.source(numbers()).rescale();
    loop {
        spread.apply(fused()).sink(print()); //~ but `rescale` lies between them
        break;
    }
}

fn main() {}
