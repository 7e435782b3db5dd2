//! The state of one key as two strings of bytes, which is its form on disk and in large checkpoints.
//!
//! docs/checkpoint-format.md defines them.

use bytes::Bytes;
use itertools::Itertools;

use crate::{Result, Timestamp};

/// The bytes before the encoded key: its key group, and more of its hash so that keys sort quickly.
const HASH_BYTES: usize = 4;

/// The bytes before those, in a store with namespaces.
const NAMESPACE_BYTES: usize = 8;

/// All the entries of one key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EncodedRow {
    /// Any namespace, the key group and the key. Rows are ordered by these bytes.
    pub key: Bytes,
    /// For each entry: the number of its state, and its index and value. A *tombstone* has none, and stands for
    /// a row that has been removed.
    pub entries: Bytes,
}

/// Rows in the order of their keys.
pub type RowStream = Box<dyn Iterator<Item = Result<EncodedRow>> + Send>;

/// Rows whose checksum was right, but which no encoder writes.
#[derive(Debug, thiserror::Error)]
#[error("a stored row is malformed")]
pub struct MalformedRow;

impl EncodedRow {
    /// Whether it stands for a row that has been removed.
    pub fn is_tombstone(&self) -> bool {
        self.entries.is_empty()
    }

    /// Appends a row to `block`.
    #[inline]
    pub fn append(block: &mut Vec<u8>, key: &[u8], entries: &[u8]) {
        append_counted(block, key);
        append_counted(block, entries);
    }

    /// Takes the first row off a `block` to which rows were [appended](Self::append).
    #[inline]
    pub fn take(block: &mut Bytes) -> Result<Self, MalformedRow> {
        let mut rest = &block[..];
        let [key, entries] = [take_counted(&mut rest)?, take_counted(&mut rest)?];
        let row = Self { key: block.slice_ref(key), entries: block.slice_ref(entries) };
        bytes::Buf::advance(block, block.len() - rest.len());
        Ok(row)
    }
}

/// What the keys of a namespace start with. It sorts as the namespaces do.
pub fn namespace_prefix(namespace: Timestamp) -> [u8; NAMESPACE_BYTES] {
    (namespace.as_millis() ^ i64::MIN).to_be_bytes()
}

/// Appends what lies between the namespace and the key.
pub(crate) fn append_hash(key: &mut Vec<u8>, group: usize, hash: u32) {
    let ([.., high, low], [first, second, ..]) = (group.to_be_bytes(), hash.to_le_bytes());
    key.extend([high, low, first, second]);
}

/// The key group and the encoded key within the key of a row.
pub(crate) fn split_key(key: &[u8], has_namespace: bool) -> Result<(usize, &[u8]), MalformedRow> {
    let rest = key.get(if has_namespace { NAMESPACE_BYTES } else { 0 }..).ok_or(MalformedRow)?;
    let (&[high, low, ..], key) = rest.split_first_chunk::<HASH_BYTES>().ok_or(MalformedRow)?;
    Ok((u16::from_be_bytes([high, low]).into(), key))
}

#[inline]
pub(crate) fn append_entry(entries: &mut Vec<u8>, state: usize, index_and_value: &[u8]) {
    append_number(entries, state);
    append_counted(entries, index_and_value);
}

/// Takes the first of `entries`: the number of its state, and its index and value.
#[inline]
pub(crate) fn take_entry<'a>(entries: &mut &'a [u8]) -> Result<(usize, &'a [u8]), MalformedRow> {
    Ok((take_number(entries)?, take_counted(entries)?))
}

#[inline]
fn append_number(to: &mut Vec<u8>, number: usize) {
    leb128::write::unsigned(to, number as u64).expect("a `Vec` takes any bytes");
}

#[inline]
fn append_counted(to: &mut Vec<u8>, bytes: &[u8]) {
    append_number(to, bytes.len());
    to.extend_from_slice(bytes);
}

#[inline]
fn take_number(from: &mut &[u8]) -> Result<usize, MalformedRow> {
    leb128::read::unsigned(from).ok().and_then(|it| it.try_into().ok()).ok_or(MalformedRow)
}

#[inline]
pub(crate) fn take_counted<'a>(from: &mut &'a [u8]) -> Result<&'a [u8], MalformedRow> {
    let count = take_number(from)?;
    from.split_off(..count).ok_or(MalformedRow)
}

/// All the rows of `streams`, by their keys without the first `skip` bytes, and then by their streams. An error
/// comes as soon as it is met.
fn interleave(streams: Vec<RowStream>, skip: usize) -> impl Iterator<Item = Result<EncodedRow>> {
    let numbered =
        streams.into_iter().enumerate().map(|(number, rows)| rows.map(move |it| (it, number)));
    let merged = numbered.kmerge_by(move |a, b| match (a, b) {
        ((Ok(a), first), (Ok(b), second)) => (&a.key[skip..], first) < (&b.key[skip..], second),
        ((a, _), _) => a.is_err(),
    });
    merged.map(|(row, _)| row)
}

/// The rows of one key in each of the `namespaces`, then those of the next key, and so on.
pub(crate) fn by_key(namespaces: Vec<RowStream>) -> impl Iterator<Item = Result<EncodedRow>> {
    interleave(namespaces, NAMESPACE_BYTES)
}

/// For each key, the row of the first of `streams` that has one.
pub fn newest_rows(streams: Vec<RowStream>) -> RowStream {
    match <[_; 1]>::try_from(streams) {
        Ok([sole]) => sole,
        Err(streams) => Box::new(
            interleave(streams, 0)
                .dedup_by(|a, b| matches!((a, b), (Ok(a), Ok(b)) if a.key == b.key)),
        ),
    }
}
