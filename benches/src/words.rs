//! A word count over lines of ten words, from a vocabulary of 50,000.

use std::sync::Arc;

use chainfuse::prelude::*;

use crate::{Checksum, share, splitmix};

const VOCABULARY: u64 = 50_000;
const POOL: u64 = 1_000_000;

/// The lines that the workload cycles through. They are built before the clock starts.
#[derive(Debug, Clone)]
pub struct Pool(Arc<[String]>);

impl Pool {
    /// Enough lines for a run of `records`.
    pub fn new(records: u64) -> Self {
        let vocabulary: Vec<_> = (0..VOCABULARY).map(vocabulary_word).collect();
        let word = |place: u64| {
            let random = splitmix(place);
            let rank = (1 << (random >> 60)) - 1;
            nth(&vocabulary, (rank + (random & rank)) % VOCABULARY).as_str()
        };
        let line = |line: u64| (10 * line..10 * line + 10).map(word).collect::<Vec<_>>().join(" ");
        Self((0..records.min(POOL)).map(line).collect())
    }

    /// All of them.
    pub fn lines(&self) -> &[String] {
        &self.0
    }
}

fn vocabulary_word(index: u64) -> String {
    let random = splitmix(index);
    let unique = (0..4).map(|digit| index / 26_u64.pow(digit));
    let padding = (0..(random >> 48) % 7).map(|byte| (random >> (8 * byte)) & 0xFF);
    unique
        .chain(padding)
        .map(|letter| char::from(*nth(b"abcdefghijklmnopqrstuvwxyz", letter % 26)))
        .collect()
}

#[allow(clippy::cast_possible_truncation, reason = "the index is in bounds")]
fn nth<T>(items: &[T], index: u64) -> &T {
    &items[index as usize]
}

#[operator]
fn lines(
    subtask: Subtask,
    #[param] pool: Pool,
    #[param] records: u64,
) -> impl Iterator<Item = String> {
    share(subtask, records).map(move |index| nth(&pool.0, index % POOL).clone())
}

/// Emits the words of a line.
#[operator]
pub fn split(line: &str, out: &mut impl Emit<SmallString>) {
    for word in line.split_ascii_whitespace() {
        out.emit(word.into());
    }
}

/// Describes the workload.
pub fn describe(env: &Env, pool: Pool, records: u64, checksum: &Checksum) {
    let term = |Windowed { key: word, value: count, .. }: Windowed<SmallString, u64>| {
        let hash =
            word.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        splitmix(splitmix(hash).wrapping_add(count))
    };
    env.source(lines(pool, records))
        .apply(split())
        .key_by(|word| word)
        .window(EndOfInput)
        .count()
        .uid("counts")
        .sink(checksum.of(term));
}
