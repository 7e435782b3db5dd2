//! Turns the rows of one store into [`EncodedRow`](crate::snapshot::EncodedRow)s, and back.

use crate::codec::{Decoder, Encoder};
use crate::key::{KeyGroups, key_hash};
use crate::schema::ReadBack;
use crate::snapshot::row::{MalformedRow, append_hash, split_key, take_entry};
use crate::snapshot::{EntryWriter, RowLayout, RowWriter, Unstorable, namespace_prefix};
use crate::state::binding::RowPart;
use crate::{Key, Result, Timestamp};

pub struct RowCodec<K, R> {
    /// The keyed states, of which there is at least one.
    pub parts: Vec<RowPart<K, R>>,
    groups: KeyGroups,
    keys: ReadBack<K>,
    /// The key and the entries that were encoded last.
    key: Vec<u8>,
    writer: RowWriter,
}

impl<K: Key, R> RowCodec<K, R> {
    pub fn new(parts: Vec<RowPart<K, R>>, groups: KeyGroups) -> Self {
        let encoder = Encoder::with_dictionary(Vec::new());
        let writer = RowWriter { state: 0, encoder, entries: Vec::new() };
        Self { parts, groups, keys: ReadBack::new(), key: Vec::new(), writer }
    }

    pub fn has_namespaces(&self) -> bool {
        self.parts[0].has_namespaces
    }

    pub fn layout(&self) -> RowLayout {
        RowLayout {
            states: self.parts.iter().map(|part| (part.name.clone(), part.ttl)).collect(),
            names: self.writer.encoder.dictionary().to_vec(),
            has_namespaces: self.has_namespaces(),
        }
    }

    /// Goes on with the `layout` of earlier rows, and returns whether that fits these states. It must not have
    /// encoded anything yet.
    pub fn adopt(&mut self, layout: &RowLayout) -> bool {
        self.writer.encoder = Encoder::with_dictionary(layout.names.clone());
        self.layout() == *layout
    }

    /// The first key of `namespace`.
    pub fn start_of(&self, namespace: Timestamp) -> Vec<u8> {
        if self.has_namespaces() { namespace_prefix(namespace).into() } else { Vec::new() }
    }

    /// The key and the entries of `row`, or without one those of a tombstone.
    pub fn encode(
        &mut self,
        namespace: Timestamp,
        key: &K,
        row: Option<&mut R>,
    ) -> Result<(&[u8], &[u8]), Unstorable> {
        self.encode_key(namespace, key).map_err(|it| Unstorable::new(&self.parts[0].name, it))?;
        self.writer.entries.clear();
        if let Some(row) = row {
            for (number, part) in self.parts.iter().enumerate() {
                self.writer.state = number;
                let saved = (part.save)(namespace, key, row, EntryWriter::Row(&mut self.writer));
                saved.map_err(|error| Unstorable::new(&part.name, error))?;
            }
        }
        Ok((&self.key, &self.writer.entries))
    }

    fn encode_key(&mut self, namespace: Timestamp, key: &K) -> Result<()> {
        self.key.clear();
        if self.has_namespaces() {
            self.key.extend(namespace_prefix(namespace));
        }
        let (hash, encoder) = (key_hash(key)?, &mut self.writer.encoder);
        append_hash(&mut self.key, self.groups.group_of(hash), hash);
        encoder.clear();
        encoder.canonically(|encoder| self.keys.write_key(encoder, key))?;
        self.key.extend_from_slice(encoder.as_bytes());
        Ok(())
    }

    pub fn decode_key(&self, key: &[u8]) -> Result<K> {
        Ok(self.decoder(split_key(key, self.has_namespaces())?.1).read()?)
    }

    pub fn decode(&self, mut entries: &[u8]) -> Result<R> {
        let mut row = None;
        while !entries.is_empty() {
            let (state, entry) = take_entry(&mut entries)?;
            (self.parts.get(state).ok_or(MalformedRow)?.load)(&mut row, &mut self.decoder(entry))?;
        }
        Ok(row.ok_or(MalformedRow)?)
    }

    fn decoder<'a>(&'a self, bytes: &'a [u8]) -> Decoder<'a> {
        Decoder::with_dictionary(bytes, self.writer.encoder.dictionary())
    }
}
