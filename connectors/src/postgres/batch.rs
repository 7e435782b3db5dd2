//! Gathers rows in memory until they are staged.

use super::row::RowEncoder;

/// Rows for one statement.
#[derive(Default)]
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
    /// Each has rows that fill the same columns.
    groups: Vec<(Vec<usize>, Vec<u8>)>,
    pub bytes: usize,
}

impl Buffer {
    /// Adds the row that `encoder` has loaded.
    pub fn push(&mut self, encoder: &RowEncoder) {
        // An upsert must not move a row ahead of an earlier one, which may have the same key.
        let open = if encoder.keys.is_empty() { 0 } else { self.groups.len().saturating_sub(1) };
        let fitting = (open..self.groups.len()).find(|&it| self.groups[it].0 == encoder.columns);
        let index = fitting.unwrap_or_else(|| {
            self.groups.push((encoder.columns.clone(), Vec::new()));
            self.groups.len() - 1
        });
        let rows = &mut self.groups[index].1;
        let start = rows.len();
        encoder.write_line(rows);
        self.bytes += rows.len() - start;
    }

    pub fn take(&mut self, RowEncoder { table, keys, .. }: &RowEncoder) -> Vec<Batch> {
        let batch = |(columns, rows): (Vec<usize>, _)| Batch {
            table: table.name.clone(),
            columns: table.names(&columns),
            keys: table.names(keys),
            rows,
        };
        self.bytes = 0;
        self.groups.drain(..).map(batch).collect()
    }
}
