//! A store in batch mode, where it works on one key at a time.
//!
//! The rows of that key stay in memory, and are dropped at its end. A backfill *parks* them instead, so that the timers
//! and windows of the next key, whose time starts anew, do not meet them. Parked rows spill as any others do.

use std::mem::{swap, take};

use super::KeyedStore;
use super::memory::Memory;
use crate::state::Table;
use crate::state::rows::{Ledger, Namespaces};
use crate::{Key, Result, Timestamp};

/// What the keys that have ended leave for the savepoint. Their timers are in their rows, and need no queue.
pub(super) struct Parked<K, R> {
    by_key: Table<K, R>,
    by_namespace: Namespaces<K, R>,
    memory: Option<Memory>,
    watermark: Timestamp,
}

impl<K, R> Parked<K, R> {
    pub fn new(memory: Option<Memory>) -> Self {
        Self {
            by_key: Table::default(),
            by_namespace: Namespaces::new(),
            memory,
            watermark: Timestamp::MIN,
        }
    }
}

impl<K: Key, R, S> KeyedStore<K, R, S> {
    /// Lets go of the current key, whose last watermark it has been given, and takes time back for the next.
    pub fn end_key(&mut self) -> Result<()> {
        let (rows, namespaces) = (take(&mut self.rows.by_key), take(&mut self.rows.by_namespace));
        let reached = std::mem::replace(&mut self.watermark, Timestamp::MIN);
        self.rows.ledger = Ledger::default();
        if self.parked.is_none() {
            return Ok(());
        }
        self.swap_parked();
        self.advance(reached);
        rows.into_iter().for_each(|(key, row)| self.rows.by_key.insert_new(key, row));
        for (namespace, rows) in namespaces {
            let table = self.rows.by_namespace.entry(namespace).or_default();
            rows.into_iter().for_each(|(key, row)| table.insert_new(key, row));
        }
        let balanced = self.balance_now_and_then();
        self.swap_parked();
        balanced
    }

    /// Takes the parked rows back for good.
    pub(super) fn unpark(&mut self) {
        self.swap_parked();
        self.parked = None;
    }

    fn swap_parked(&mut self) {
        let Some(parked) = &mut self.parked else { return };
        swap(&mut self.rows.by_key, &mut parked.by_key);
        swap(&mut self.rows.by_namespace, &mut parked.by_namespace);
        swap(&mut self.memory, &mut parked.memory);
        swap(&mut self.watermark, &mut parked.watermark);
    }
}
