//! Writes a batch to its table, and finds the row that the server refuses.

use std::io::Write;

use postgres::Transaction;

use super::batch::Batch;
use super::lines::{halves, last_of_each_key};
use super::session::{Failure, describe};
use super::table::quoted;
use crate::excerpt::excerpt;

/// How the SQLSTATEs of errors start that a row can cause: a key that comes twice, a bad value, a constraint, a check
/// option, a value that is too large, and an exception in a trigger.
const ROW_STATES: [&str; 6] = ["21", "22", "23", "44", "54", "P0"];

/// The statements that write the rows of one batch.
pub struct Applier<'a> {
    columns: &'a [String],
    /// The positions of an upsert's keys among the `columns`.
    keys: Vec<usize>,
    copy: String,
    /// For an upsert, what moves the rows on from the temporary table that they are copied to.
    merge: String,
    skips_refused_rows: bool,
    skipped: u64,
}

impl<'a> Applier<'a> {
    /// Writes `batch` to its table in `schema`, and returns how many rows were skipped.
    pub fn apply(
        transaction: &mut Transaction<'_>,
        schema: &str,
        batch: &'a Batch,
        skips_refused_rows: bool,
    ) -> Result<u64, Failure> {
        let list =
            |names: &[String]| names.iter().map(|it| quoted(it)).collect::<Vec<_>>().join(", ");
        let (table, columns) =
            (format!("{}.{}", quoted(schema), quoted(&batch.table)), list(&batch.columns));
        let (destination, merge) = if batch.keys.is_empty() {
            (table, String::new())
        } else {
            // A table for each batch would take more locks than a long transaction gets.
            let own = format!("pg_temp.chainfuse_{:x}", crc32fast::hash(table.as_bytes()));
            transaction.batch_execute(&format!(
                "CREATE TEMP TABLE IF NOT EXISTS {own} ON COMMIT DROP AS TABLE {table} WITH NO DATA"
            ))?;
            let merge = format!(
                "INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {own} \
                 ON CONFLICT ({}) DO {}; TRUNCATE {own};",
                list(&batch.keys),
                update(batch)
            );
            (own, merge)
        };
        let copy = format!("COPY {destination} ({columns}) FROM STDIN");
        let keys = (0..batch.columns.len())
            .filter(|&it| batch.keys.contains(&batch.columns[it]))
            .collect();
        let mut applier =
            Self { columns: &batch.columns, keys, copy, merge, skips_refused_rows, skipped: 0 };
        // A deferred constraint would fail only at the commit, where no row can be named.
        transaction.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?;
        applier.write(transaction, &batch.rows)?;
        Ok(applier.skipped)
    }

    /// Only some errors name a line, so rows that fail are halved until one is left. That also brings back the earlier
    /// rows of a key where they matter: before one that is refused, or where another unique column needs each step.
    fn write(&mut self, transaction: &mut Transaction<'_>, rows: &[u8]) -> Result<(), Failure> {
        transaction.batch_execute("SAVEPOINT batch")?;
        let mut copy = transaction.copy_in(&self.copy)?;
        copy.write_all(&last_of_each_key(rows, &self.keys))
            .map_err(|error| Failure::Passing(error.to_string()))?;
        let copied = copy.finish();
        let outcome = copied
            .and_then(|_| transaction.batch_execute(&format!("{} RELEASE batch", self.merge)));
        let Err(error) = outcome else { return Ok(()) };
        if rows.is_empty() || !error.code().is_some_and(|it| ROW_STATES.contains(&&it.code()[..2]))
        {
            return Err(error.into());
        }
        transaction.batch_execute("ROLLBACK TO batch; RELEASE batch")?;
        if let Some((first, second)) = halves(rows) {
            return self.write(transaction, first).and_then(|()| self.write(transaction, second));
        }
        let refusal = format!("it refuses the row {}: {}", self.show(rows), describe(&error));
        if !self.skips_refused_rows {
            return Err(Failure::Lasting(format!(
                "{refusal}\nhelp: change the table so that it takes the row, or give the sink `.skip_refused_rows()`"
            )));
        }
        tracing::warn!("a row is skipped, since {refusal}");
        self.skipped += 1;
        Ok(())
    }

    fn show(&self, row: &[u8]) -> String {
        let row = String::from_utf8_lossy(row);
        let cell = |(column, text)| match text {
            r"\N" => format!("{column}: NULL"),
            text => format!("{column}: '{}'", excerpt(text)),
        };
        let cells = self.columns.iter().zip(row.trim_end_matches('\n').split('\t')).map(cell);
        format!("({})", cells.collect::<Vec<_>>().join(", "))
    }
}

/// The action for a row whose key is in the table.
fn update(batch: &Batch) -> String {
    let others = batch.columns.iter().filter(|column| !batch.keys.contains(column));
    let assignments =
        others.map(|it| format!("{0} = excluded.{0}", quoted(it))).collect::<Vec<_>>();
    if assignments.is_empty() {
        "NOTHING".into()
    } else {
        format!("UPDATE SET {}", assignments.join(", "))
    }
}
