//! The names of checkpoints in a storage.

use std::hash::{BuildHasher, RandomState};

const PREFIX: &str = "checkpoint-";

pub fn name(number: u64) -> String {
    format!("{PREFIX}{number:08}")
}

/// The number of the checkpoint that is called `file`, if that is the name of one.
pub fn number(file: &str) -> Option<u64> {
    file.strip_prefix(PREFIX)?.parse().ok().filter(|&number| name(number) == file)
}

/// The numbers of the checkpoints among the files `names`, in ascending order.
pub fn numbers_among<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<u64> {
    let mut numbers: Vec<_> = names.into_iter().filter_map(|file| number(file)).collect();
    numbers.sort_unstable();
    numbers
}

/// A number that no other process gets, even if the user's code has seeded `fastrand`.
pub fn unseeded_random() -> u64 {
    RandomState::new().hash_one(0)
}
