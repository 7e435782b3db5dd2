use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).map(|n| std::rc::Rc::new(n)).for_each(drop); //~ `Rc<u64>` cannot be a record
}

fn main() {}
