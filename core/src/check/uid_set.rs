//! Finds a uid or a `uid_hash` that two operators share.
//!
//! An operator appears in the type of every stream after it, so meeting a uid twice proves nothing
//! by itself. But a stream that is not boxed has one owner, and is closed at most once. So two uses
//! of a uid are two operators, unless the first was in a stream that stayed open and the second
//! comes only from the type of a later stream.

use super::script::Script;
use crate::rules::str_eq;

/// The table is kept at most half full. Further uids are left to the planner.
const BUCKETS: usize = 1024;

/// One uid or `uid_hash` on one operator.
#[derive(Clone, Copy)]
pub(super) struct UidUse {
    pub value: &'static str,
    pub is_hash: bool,
    pub operator: &'static str,
    pub run: usize,
    pub site: usize,
    /// Whether a later type may show this operator with this value again.
    pub may_recur: bool,
    /// Whether only a type shows it, rather than a call in the job's own code.
    pub from_type: bool,
}

/// The uids seen so far. It is a hash table, since the compiler limits how long a constant may run.
pub(super) struct UidSet {
    buckets: [Option<UidUse>; BUCKETS],
    len: usize,
}

impl UidSet {
    #[allow(clippy::large_stack_arrays, reason = "only the compiler runs this")]
    pub const fn new() -> Self {
        Self { buckets: [None; BUCKETS], len: 0 }
    }

    /// Adds `new`, or returns the use of the same value by another operator.
    pub const fn add(&mut self, new: UidUse, script: &Script) -> Option<UidUse> {
        let mut bucket = hash(new.value);
        while let Some(old) = self.buckets[bucket] {
            let equal = match (old.is_hash, new.is_hash) {
                (false, false) => str_eq(old.value, new.value),
                (true, true) => old.value.eq_ignore_ascii_case(new.value),
                _ => false,
            };
            let distinct = old.run == new.run || !(old.may_recur && new.from_type);
            if equal && distinct && script.runs_both(old.run, new.run) {
                return Some(old);
            }
            bucket = (bucket + 1) % BUCKETS;
        }
        if self.len < BUCKETS / 2 {
            self.buckets[bucket] = Some(new);
            self.len += 1;
        }
        None
    }
}

const fn hash(text: &str) -> usize {
    let (mut bytes, mut hash) = (text.as_bytes(), 0_u32);
    while let [byte, rest @ ..] = bytes {
        // Setting this bit ignores ASCII case, as the comparison of two `uid_hash`es does.
        (bytes, hash) = (rest, (hash ^ (*byte | 0x20) as u32).wrapping_mul(0x9e37_79b1));
    }
    (hash >> 16) as usize % BUCKETS
}
