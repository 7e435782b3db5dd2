//! The staging table, which holds batches from their writing until their checkpoint is complete.
//!
//! Each subtask of each run is a *writer* with a random id, and numbers its batches from 1. Publishing deletes them,
//! except that the last stays without its rows. That is the writer's *marker*, which tells a batch that has been
//! published from one that is lost.

use postgres::Transaction;

use super::apply::Applier;
use super::batch::Batch;
use super::session::{Failure, describe};
use super::table::quoted;

const NAME: &str = "chainfuse_batches";

/// The version of the table's layout, and of the text in `rows`.
const FORMAT: i16 = 1;

const COLUMNS: &str = "writer bigint, number bigint, PRIMARY KEY (writer, number), format smallint NOT NULL, \
    sink bigint NOT NULL, subtask integer NOT NULL, staged_at timestamptz NOT NULL DEFAULT now(), \
    is_stored boolean NOT NULL DEFAULT false, is_last boolean NOT NULL DEFAULT false, \
    target text NOT NULL, columns text[] NOT NULL, keys text[] NOT NULL, rows bytea";

/// The key of the advisory lock under which the table is created: "chainfus" in ASCII.
const CREATION_LOCK: i64 = 0x6368_6169_6e66_7573;

/// The staging table of one schema.
pub struct Staging {
    pub schema: String,
    /// With its schema, and quoted.
    name: String,
}

/// One subtask of one run.
#[derive(Clone, Copy)]
pub struct Writer {
    pub id: i64,
    /// The sink's identity, which is the same in all runs with one checkpoint folder.
    pub sink: i64,
    pub subtask: i32,
    pub subtasks: i32,
}

/// What to do about rows that cannot be published.
#[derive(Clone, Copy, Default)]
pub struct Leniency {
    pub skips_refused_rows: bool,
    pub assumes_published: bool,
    /// Whether a writer of which there is no trace, as in another database, counts as having published all.
    pub accepts_unknown_writers: bool,
}

impl Staging {
    pub fn of(schema: &str) -> Self {
        Self { schema: schema.to_owned(), name: format!("{}.{NAME}", quoted(schema)) }
    }

    pub fn exists(&self, transaction: &mut Transaction<'_>) -> Result<bool, Failure> {
        // Unlike `to_regclass`, this sees at once what another session has just created.
        let query = "SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = $2";
        Ok(transaction.query_opt(query, &[&self.schema, &NAME])?.is_some())
    }

    /// Creates the table if it is missing, and checks that this role may use it.
    pub fn prepare(&self, transaction: &mut Transaction<'_>) -> Result<(), Failure> {
        let name = &self.name;
        // Compressing the rows would take longer than all else.
        let create = format!(
            "CREATE TABLE {name} ({COLUMNS}); ALTER TABLE {name} ALTER rows SET STORAGE EXTERNAL"
        );
        let refusal = |statement: &str, error: postgres::Error| match error.code() {
            Some(&postgres::error::SqlState::INSUFFICIENT_PRIVILEGE) => Failure::Lasting(format!(
                "the sink needs the staging table {name}: {}\n\
                 help: have the owner of the schema run: {statement}GRANT SELECT, INSERT, UPDATE, DELETE ON {name} TO ROLE",
                describe(&error)
            )),
            _ => error.into(),
        };
        if !self.exists(transaction)? {
            transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&CREATION_LOCK])?;
            if !self.exists(transaction)? {
                transaction
                    .batch_execute(&create)
                    .map_err(|error| refusal(&format!("{create}; "), error))?;
            }
        }
        let trial = format!(
            "INSERT INTO {name} SELECT * FROM {name} WHERE false; \
             UPDATE {name} SET rows = NULL WHERE false; DELETE FROM {name} WHERE false"
        );
        transaction.batch_execute(&trial).map_err(|error| refusal("", error))
    }

    /// Adds `batches`, with the numbers that follow `after`.
    pub fn stage(
        &self,
        transaction: &mut Transaction<'_>,
        Writer { id, sink, subtask, .. }: Writer,
        after: i64,
        batches: &[Batch],
    ) -> Result<(), Failure> {
        let insert = transaction.prepare(&format!(
            "INSERT INTO {} (writer, number, format, sink, subtask, target, columns, keys, rows) \
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING",
            self.name
        ))?;
        for (number, Batch { table, columns, keys, rows }) in (after + 1..).zip(batches) {
            transaction.execute(
                &insert,
                &[&id, &number, &FORMAT, &sink, &subtask, table, columns, keys, rows],
            )?;
        }
        Ok(())
    }

    /// Notes that a checkpoint may refer to the batches of `writer`, which must then outlast any time.
    pub fn mark_stored(
        &self,
        transaction: &mut Transaction<'_>,
        writer: i64,
    ) -> Result<(), Failure> {
        let update = format!(
            "UPDATE {} SET is_stored = true WHERE writer = $1 AND NOT is_stored",
            self.name
        );
        Ok(transaction.execute(&update, &[&writer]).map(drop)?)
    }

    /// Notes that no batch of `writer` follows the one with this `number`.
    pub fn mark_last(
        &self,
        transaction: &mut Transaction<'_>,
        writer: i64,
        number: i64,
    ) -> Result<(), Failure> {
        let update =
            format!("UPDATE {} SET is_last = true WHERE writer = $1 AND number = $2", self.name);
        Ok(transaction.execute(&update, &[&writer, &number]).map(drop)?)
    }

    /// Moves the batches of `writer` up to the number `through` to their tables, unless that has been done. Returns how
    /// many rows were skipped.
    pub fn publish(
        &self,
        transaction: &mut Transaction<'_>,
        (writer, through): (i64, i64),
        leniency: Leniency,
    ) -> Result<u64, Failure> {
        let name = &self.name;
        // The locks wait for any earlier process whose own attempt is still under way.
        let list = format!(
            "SELECT number, rows IS NULL FROM {name} WHERE writer = $1 ORDER BY number FOR UPDATE"
        );
        let (mut published, mut pending) = (0, Vec::new());
        for row in transaction.query(&list, &[&writer])? {
            match (row.try_get(0)?, row.try_get(1)?) {
                (number, true) => published = number,
                (number, false) => pending.extend((number <= through).then_some(number)),
            }
        }
        if !pending.iter().copied().eq(published + 1..=through) {
            self.accept_loss(leniency, published == 0 && pending.is_empty())?;
        }
        let mut skipped = 0;
        for number in &pending {
            let batch = self.load(transaction, writer, *number)?;
            if !batch.rows.is_empty() {
                skipped +=
                    Applier::apply(transaction, &self.schema, &batch, leniency.skips_refused_rows)?;
            }
        }
        if let Some(last) = pending.last() {
            transaction.execute(
                &format!("DELETE FROM {name} WHERE writer = $1 AND number < $2"),
                &[&writer, last],
            )?;
            let mark = format!("UPDATE {name} SET rows = NULL WHERE writer = $1 AND number = $2");
            transaction.execute(&mark, &[&writer, last])?;
        }
        Ok(skipped)
    }

    /// Publishes all that the subtasks of one run have staged, after the last of them has finished.
    pub fn publish_run(
        &self,
        transaction: &mut Transaction<'_>,
        writer: Writer,
        leniency: Leniency,
    ) -> Result<u64, Failure> {
        let list = format!(
            "SELECT writer, number FROM {} WHERE sink = $1 AND is_last ORDER BY subtask",
            self.name
        );
        let ends = transaction.query(&list, &[&writer.sink])?;
        if i32::try_from(ends.len()) != Ok(writer.subtasks) {
            return Err(format!("the rows of a subtask are gone from {}", self.name).into());
        }
        let leniency = Leniency { assumes_published: false, ..leniency };
        ends.iter()
            .map(|end| self.publish(transaction, (end.try_get(0)?, end.try_get(1)?), leniency))
            .sum()
    }

    pub fn accept_loss(&self, leniency: Leniency, is_writer_unknown: bool) -> Result<(), Failure> {
        if is_writer_unknown && leniency.accepts_unknown_writers {
            tracing::warn!(
                "{} has no trace of the rows that this job has published last",
                self.name
            );
            return Ok(());
        }
        let problem =
            format!("rows are gone from {}, and are not known to have been published", self.name);
        if leniency.assumes_published {
            tracing::warn!("{problem}; going on as if they were");
            return Ok(());
        }
        Err(Failure::Lasting(format!(
            "{problem}\nhelp: check that this is the job's database; if they were published or may be lost, \
             give the sink `.assume_published()`"
        )))
    }

    fn load(
        &self,
        transaction: &mut Transaction<'_>,
        writer: i64,
        number: i64,
    ) -> Result<Batch, Failure> {
        let name = &self.name;
        let query = format!(
            "SELECT format, target, columns, keys, rows FROM {name} WHERE writer = $1 AND number = $2"
        );
        let row = transaction.query_one(&query, &[&writer, &number])?;
        match row.try_get(0)? {
            FORMAT => Ok(Batch {
                table: row.try_get(1)?,
                columns: row.try_get(2)?,
                keys: row.try_get(3)?,
                rows: row.try_get(4)?,
            }),
            other => Err(format!(
                "a later version of Chainfuse has staged rows in {name}, in its format {other}"
            )
            .into()),
        }
    }

    /// Deletes the batches that nothing will publish: those of earlier runs that `writer` answers for, once it has
    /// published those in its checkpoint, and anybody's that have been in no checkpoint for a week.
    pub fn sweep(&self, transaction: &mut Transaction<'_>, writer: Writer) -> Result<(), Failure> {
        let Writer { id, sink, subtask, subtasks } = writer;
        let delete = format!(
            "DELETE FROM {} WHERE rows IS NOT NULL AND writer <> $1 \
             AND (sink = $2 AND subtask % $3 = $4 OR NOT is_stored AND staged_at < now() - interval '7 days')",
            self.name
        );
        Ok(transaction.execute(&delete, &[&id, &sink, &subtasks, &subtask]).map(drop)?)
    }

    /// Deletes the batches of `writer` that no checkpoint can refer to, or those of its whole run.
    pub fn discard(
        &self,
        transaction: &mut Transaction<'_>,
        writer: Writer,
        whole_run: bool,
    ) -> Result<(), Failure> {
        let delete = format!(
            "DELETE FROM {} WHERE NOT is_stored AND (writer = $1 OR sink = $2 AND $3)",
            self.name
        );
        Ok(transaction.execute(&delete, &[&writer.id, &writer.sink, &whole_run]).map(drop)?)
    }
}
