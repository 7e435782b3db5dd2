//! Operators and helpers that the cases use from another crate. Each operator's doc is its options.

pub mod hygiene;

use chainfuse::prelude::*;

/// A parallel source.
#[operator]
pub fn numbers(_: Subtask) -> Vec<u64> {
    vec![1, 2, 3]
}

macro_rules! operators {
    ($($name:ident($($option:tt)*);)*) => {$(
        #[doc = concat!("`#[operator(", stringify!($($option)*), ")]`")]
        #[operator($($option)*)]
        pub fn $name(n: u64) -> u64 {
            n
        }
    )*};
}

operators! {
    plain();
    fused(must_chain);
    head(chain = HEAD);
    never(chain = NEVER);
    reader(chain = HEAD_WITH_SOURCES);
    two(parallelism = 2);
    four(parallelism = 4);
    narrow(max_parallelism = 3);
    gpu(slot_sharing_group = "gpu");
    parse(uid = "parse");
    legacy(uid_hash = "0123456789abcdef0123456789abcdef");
}

/// An operator with two inputs.
#[derive(Debug, Clone)]
pub struct Merge;

#[operator]
impl Merge {
    #[input]
    fn left(n: u64) -> u64 {
        n
    }

    #[input]
    fn right(n: u64) -> u64 {
        n
    }
}

/// Applies `parse` and `fused`.
pub fn clean(numbers: impl Stream<Item = u64>) -> impl Stream<Item = u64> {
    numbers.apply(parse()).apply(fused())
}

/// Applies `four` and then `rebalance`.
pub fn spread(numbers: impl Stream<Item = u64>) -> impl Stream<Item = u64> {
    numbers.apply(four()).rebalance()
}

/// Breaks the `must_chain` of `fused`.
pub fn broken(numbers: impl Stream<Item = u64>) -> impl Stream<Item = u64> {
    numbers.rebalance().apply(fused())
}

/// Uses [`clean`] twice, in scopes.
pub fn clean_twice(env: &Env, numbers: impl Stream<Item = u64>) -> impl Stream<Item = u64> {
    let once = env.scope("once", || clean(numbers));
    env.scope("twice", || clean(once))
}
