use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    let narrow = env.source(numbers()).map(|n| n + 1).name("increment").parallelism(2);
    let wide = narrow.apply(fused()); //~ `fused` must chain to `increment`, but their parallelism differs: 2 and 3
    wide.parallelism(3).sink(print());
}

fn main() {}
