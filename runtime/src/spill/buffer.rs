//! The newest writes to a tree. They take one allocation in all, where the tree's own buffer takes three for each.

use std::hash::BuildHasher;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

/// The last value of each key that has been written. `None` stands for a removal.
#[derive(Default)]
pub struct WriteBuffer {
    bytes: Vec<u8>,
    writes: HashTable<Write>,
    hasher: DefaultHashBuilder,
}

/// Where a key starts among the bytes. Its value follows it.
struct Write {
    start: usize,
    key: usize,
    value: Option<usize>,
}

impl Write {
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.key]
    }

    fn value<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        self.value.map(|length| &bytes[self.start + self.key..][..length])
    }
}

impl WriteBuffer {
    /// About how much memory its writes take.
    pub fn size(&self) -> usize {
        self.bytes.len() + 2 * self.writes.len() * size_of::<Write>()
    }

    /// The mean length of its keys.
    pub fn key_bytes(&self) -> usize {
        self.writes.iter().map(|it| it.key).sum::<usize>() / self.writes.len().max(1)
    }

    #[allow(clippy::option_option, reason = "a key is unknown here, removed or present")]
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        let write = self.writes.find(self.hasher.hash_one(key), |it| it.key(&self.bytes) == key)?;
        Some(write.value(&self.bytes))
    }

    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>) {
        let Self { bytes, writes, hasher } = self;
        let write = Write { start: bytes.len(), key: key.len(), value: value.map(<[u8]>::len) };
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value.unwrap_or_default());
        let rehash = |it: &Write| hasher.hash_one(it.key(bytes));
        Entry::insert(writes.entry(hasher.hash_one(key), |it| it.key(bytes) == key, rehash), write);
    }

    pub fn sorted(&self) -> Vec<(&[u8], Option<&[u8]>)> {
        let mut all: Vec<_> =
            self.writes.iter().map(|it| (it.key(&self.bytes), it.value(&self.bytes))).collect();
        all.sort_unstable_by_key(|(key, _)| *key);
        all
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.writes.clear();
    }
}
