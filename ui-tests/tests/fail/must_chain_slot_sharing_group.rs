use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let inherited = env.source(numbers()).apply(gpu()).apply(plain());
    if std::env::args().count() > 1 {
        inherited.apply(fused()).slot_sharing_group("cpu").sink(print()); //~ groups differ: "gpu" and "cpu"
    }
}

fn main() {}
