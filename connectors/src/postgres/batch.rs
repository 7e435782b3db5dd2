//! Gathers rows in memory until they are staged.

use hashbrown::HashMap;

use super::row::RowEncoder;

/// About the memory that a row of an upsert takes beside its text.
const ENTRY_BYTES: usize = 64;

/// Rows for one statement.
pub struct Batch {
    pub table: String,
    pub columns: Vec<String>,
    /// Empty for an insert.
    pub keys: Vec<String>,
    /// In the text format of `COPY`.
    pub rows: Vec<u8>,
}

#[derive(Default)]
pub struct Buffer {
    groups: Vec<Group>,
    pub bytes: usize,
    /// The number of rows so far, which orders those of an upsert.
    count: u64,
    key: Vec<u8>,
}

/// Rows that fill the same columns.
#[derive(Default)]
struct Group {
    columns: Vec<usize>,
    /// The rows of an insert.
    rows: Vec<u8>,
    /// For an upsert, the last row of each key, after its number.
    by_key: HashMap<Vec<u8>, (u64, Vec<u8>)>,
}

impl Buffer {
    /// Adds the row that `encoder` has loaded.
    pub fn push(&mut self, encoder: &RowEncoder) {
        let is_upsert = !encoder.keys.is_empty();
        // An upsert must not move a row ahead of an earlier one, which may have the same key.
        let open = if is_upsert { self.groups.len().saturating_sub(1) } else { 0 };
        let fitting =
            (open..self.groups.len()).find(|&it| self.groups[it].columns == encoder.columns);
        let index = fitting.unwrap_or_else(|| {
            self.groups.push(Group { columns: encoder.columns.clone(), ..Group::default() });
            self.groups.len() - 1
        });
        let group = &mut self.groups[index];
        let rows = if is_upsert {
            self.key.clear();
            encoder.write_key(&mut self.key);
            let (number, row) = group.by_key.entry_ref(&*self.key).or_insert_with(|| {
                self.bytes += ENTRY_BYTES;
                (0, Vec::new())
            });
            (self.count, self.bytes) = (self.count + 1, self.bytes - row.len());
            *number = self.count;
            row.clear();
            row
        } else {
            &mut group.rows
        };
        let start = rows.len();
        encoder.write_line(rows);
        self.bytes += rows.len() - start;
    }

    pub fn take(&mut self, encoder: &RowEncoder) -> Vec<Batch> {
        let table = &encoder.table;
        let batch = |Group { columns, mut rows, by_key }| {
            // Keys that differ as text may be equal for the server, so the order still counts.
            let mut last: Vec<(u64, Vec<u8>)> = by_key.into_values().collect();
            last.sort_unstable_by_key(|(number, _)| *number);
            for (_, row) in last {
                rows.extend(row);
            }
            Batch {
                table: table.name.clone(),
                columns: table.names(&columns),
                keys: table.names(&encoder.keys),
                rows,
            }
        };
        self.bytes = 0;
        self.groups.drain(..).map(batch).collect()
    }
}
