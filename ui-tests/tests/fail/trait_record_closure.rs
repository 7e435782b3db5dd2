use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

#[job]
fn example(env: &Env) {
    env.source(numbers()).map(std::rc::Rc::new).for_each(drop); //~ `Rc<u64>` cannot be a record
}

fn main() {}
