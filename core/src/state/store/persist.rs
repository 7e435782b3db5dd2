//! A store's way into a checkpoint, and back.

use std::rc::Rc;

use super::KeyedStore;
use crate::snapshot::{
    EntryWriter, Extent, RestoredState, Snapshot, StatePart, SubtaskRows, SubtaskState,
};
use crate::state::backing::SharedBackend;
use crate::state::{Context, Table};
use crate::{Key, Result, Timestamp};

/// Rows that take less memory than this are written whole at each checkpoint, into its own file. They need not be
/// marked as they change, and that file needs no other.
const SMALL_STATE: usize = 4 << 20;

impl<K: Key, R, S> KeyedStore<K, R, S> {
    /// Writes the times, and the rows or what has changed in them.
    pub fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.unpark();
        // The end of time is not stored, since a job that has been drained may go on.
        let stored = |time| if time < Timestamp::MAX { time } else { Timestamp::MIN };
        let state = snapshot.state();
        (state.watermark, state.peak) = (stored(self.watermark), stored(self.peak));
        self.shared_savers.iter().try_for_each(|save| save(&mut self.rows.shared, snapshot))?;
        let Some(backend) = &self.backend.clone() else { return Ok(()) };
        if self.measure().rows < SMALL_STATE && self.rows.total(Table::evicted) == 0 {
            backend.borrow_mut().reset_log(false);
            return self.write_parts(backend, snapshot);
        }
        snapshot.state().rows = Some(self.save_rows(backend, snapshot.is_whole)?);
        Ok(())
    }

    fn write_parts(
        &mut self,
        backend: &SharedBackend<K, R>,
        snapshot: &mut Snapshot,
    ) -> Result<()> {
        backend.borrow().codec.parts.iter().try_for_each(|part| {
            snapshot.write(&part.name, snapshot.key_groups, &mut |to| {
                self.rows.tables().try_for_each(|(namespace, table)| {
                    let mut rows = table.iter_mut();
                    rows.try_for_each(|(key, row)| {
                        (part.save)(namespace, key, row, EntryWriter::Parts(to))
                    })
                })
            })
        })
    }

    /// All the rows are saved where that costs at most twice what the changes would, or where most of what the
    /// last checkpoint has is gone. It spares the work of merging, and the space.
    fn save_rows(
        &mut self,
        backend: &SharedBackend<K, R>,
        must_be_whole: bool,
    ) -> Result<SubtaskRows> {
        self.rows.tables().for_each(|(namespace, table)| table.back(backend, namespace));
        let (count, logged) = (self.row_count(), backend.borrow().logged_rows());
        let changed = logged.map(|logged| logged + self.rows.total(Table::changed));
        let is_whole =
            must_be_whole || changed.is_none_or(|it| 2 * it >= count) || 2 * count < self.most_rows;
        if is_whole {
            backend.borrow_mut().reset_log(true);
            self.rows.tables().for_each(|(_, table)| table.mark_all_changed());
        }
        self.most_rows = if is_whole { count } else { self.most_rows.max(count) };
        self.rows.tables().try_for_each(|(_, table)| table.log_changes())?;
        Ok(backend.borrow_mut().take_log(is_whole, self.rows.first_namespace()))
    }

    /// Takes on the rows and the times of a checkpoint.
    pub fn restore(&mut self, restored: &RestoredState) -> Result<()> {
        self.advance(restored.watermark.unwrap_or(Timestamp::MIN));
        restored.subtasks.iter().try_for_each(|subtask| self.load(subtask))
    }

    /// Takes on the rows and the peak of a `stored` subtask, and leaves the watermark as it is.
    pub(crate) fn load(&mut self, stored: &SubtaskState) -> Result<()> {
        let times =
            Context { timestamp: self.watermark, watermark: self.watermark, now: self.host.now() };
        stored
            .parts
            .iter()
            .try_for_each(|part| self.load_part(part, times, Self::balance_now_and_then))?;
        stored.rows.iter().try_for_each(|rows| self.load_rows(rows, times))?;
        self.peak = self.peak.max(stored.peak);
        self.await_processing_timer();
        Ok(())
    }

    fn load_rows(&mut self, rows: &SubtaskRows, times: Context) -> Result<()> {
        let Some(backend) = self.backend.as_ref().map(Rc::clone) else { return Ok(()) };
        let is_base = rows.extent == Extent::Base && backend.borrow_mut().codec.adopt(&rows.layout);
        let names: Vec<_> = self.restorers.iter().map(|(name, _)| name.clone()).collect();
        rows.read(&|state| names.iter().any(|name| name == state), &mut |parts| {
            // All the entries of a key come at once, so none of these keys has been evicted.
            let evicted = self.rows.by_key.hide_evicted();
            parts.iter().try_for_each(|part| self.load_part(part, times, |_| Ok(())))?;
            self.rows.by_key.show_evicted(evicted);
            self.balance(parts.iter().map(|part| part.entries).sum())
        })?;
        if is_base {
            backend.borrow_mut().reset_log(true);
            for (namespace, table) in self.rows.tables() {
                table.back(&backend, namespace);
                table.mark_all_stored();
            }
            self.most_rows = self.row_count();
        }
        Ok(())
    }

    fn load_part(
        &mut self,
        part: &StatePart,
        times: Context,
        after_each: fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Some(state) = self.restorers.iter().position(|(name, _)| *name == part.state) else {
            return Ok(());
        };
        let mut decoder = part.decoder();
        while !decoder.is_at_end() {
            (self.restorers[state].1)(&mut self.rows, &mut decoder, times)?;
            after_each(self)?;
        }
        Ok(())
    }
}
