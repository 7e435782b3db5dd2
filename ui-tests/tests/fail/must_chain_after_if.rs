use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let numbers = env.source(numbers());
    let keyed = if std::env::args().count() > 1 { numbers.uid("a").global() } else { numbers.uid("b").global() };
    keyed.apply(fused()).sink(print()); //~ but `global` lies between them
}

fn main() {}
