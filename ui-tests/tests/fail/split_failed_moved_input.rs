use chainfuse::prelude::*;

#[operator]
fn narrow(n: u64) -> Result<u8> {
    Ok(n.try_into()?)
}

#[job]
fn example(env: &Env) {
    let (_main, _failed) = env.source(iter([1])).apply(narrow()).split_failed(); //~ cannot hand on the records that it fails for
}

fn main() {}
