//! The sink with its options, and both phases of its commit.

use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::panic::resume_unwind;
use std::thread;

use chainfuse_core::connector::{Sink, TwoPhase, TwoPhaseWriter};
use chainfuse_core::metrics::Counter;
use chainfuse_core::schema::{Shape, shape_of};
use chainfuse_core::snapshot::{Barrier, RestorePoint};
use chainfuse_core::{Record, Result, Setup};
use derive_where::derive_where;
use postgres::Transaction;
use serde::{Deserialize, Serialize};

use super::Postgres;
use super::apply::Applier;
use super::batch::{Batch, Buffer};
use super::row::{NO_FIELDS, RowEncoder};
use super::session::{Failure, Session};
use super::staging::{Leniency, Staging, Writer};
use super::table::Table;
use crate::excerpt::excerpt;

/// How many bytes of rows a subtask gathers before it stages them.
const BUFFER_BYTES: usize = 4 << 20;

/// Writes records to a table, exactly once. See [`Postgres::insert`] and [`Postgres::upsert`].
///
/// Rows appear when their checkpoint is complete. Without checkpoints they all appear at once, when the job ends or
/// stops.
#[derive_where(Clone, Debug)]
#[must_use]
pub struct PostgresSink<T> {
    database: Postgres,
    table: String,
    /// Present for an upsert.
    keys: Option<Vec<String>>,
    #[derive_where(skip(Debug))]
    leniency: Leniency,
    #[derive_where(skip(Debug))]
    records: PhantomData<fn(T)>,
}

impl Postgres {
    /// Adds a row to `table` for each record. Its fields meet the columns by name, and the table needs no key.
    pub fn insert<T>(&self, table: impl Into<String>) -> PostgresSink<T> {
        PostgresSink {
            database: self.clone(),
            table: table.into(),
            keys: None,
            leniency: Leniency::default(),
            records: PhantomData,
        }
    }

    /// Keeps a row in `table` with the last record for each value of the columns `keys`, which need a primary key or a
    /// unique index.
    pub fn upsert<T>(
        &self,
        table: impl Into<String>,
        keys: impl IntoIterator<Item = impl Into<String>>,
    ) -> PostgresSink<T> {
        PostgresSink {
            keys: Some(keys.into_iter().map(Into::into).collect()),
            ..self.insert(table)
        }
    }
}

impl<T> PostgresSink<T> {
    /// Logs a row that the server or a column refuses and goes on, rather than failing the job. The counter `refused_rows` counts
    /// them.
    pub fn skip_refused_rows(mut self) -> Self {
        self.leniency.skips_refused_rows = true;
        self
    }

    /// Lets a restore go on if the rows of its checkpoint are gone from the staging table, as after a move to another
    /// database. Any that had not been published are lost.
    pub fn assume_published(mut self) -> Self {
        self.leniency.assumes_published = true;
        self
    }

    fn task(&self) -> String {
        format!("write to the table {:?}", self.table)
    }
}

impl<T: Record> PostgresSink<T> {
    /// Connects, and refuses a table that could take no record of the type.
    fn connect(&self) -> Result<(Session, RowEncoder)> {
        let mut session = Session::new(&self.database)?;
        let encoder = session.transact(&self.task(), |transaction| self.examine(transaction))?;
        Ok((session, encoder))
    }

    fn examine(&self, transaction: &mut Transaction<'_>) -> Result<RowEncoder, Failure> {
        let table = Table::find(transaction, &self.table)?;
        let columns_for = |names: &[String]| {
            names.iter().map(|name| table.column_for(name)).collect::<Result<Vec<_>, _>>()
        };
        let keys = match self.keys.as_deref() {
            Some([]) => {
                return Err("`upsert` needs the name of at least one column".to_owned().into());
            }
            keys => columns_for(keys.unwrap_or_default())?,
        };
        let columns = match fields_of::<T>()? {
            Some(fields) => {
                let mut columns = columns_for(&fields)?;
                columns.sort_unstable();
                table.check(&columns, &keys)?;
                columns
            }
            None => keys.clone(),
        };
        if !columns.is_empty() {
            // Writing no rows tries the privileges, and the index that an upsert needs.
            let (columns, keys) = (table.names(&columns), table.names(&keys));
            let nothing = Batch { table: table.name.clone(), columns, keys, rows: Vec::new() };
            Applier::apply(&mut transaction.transaction()?, &table.schema, &nothing, false)?;
        }
        Staging::of(&table.schema).prepare(transaction)?;
        Ok(RowEncoder::new(table, keys))
    }
}

/// The names of the fields of `T`. `None` if only a record tells them, as with a map or `flatten`.
fn fields_of<T: Record>() -> Result<Option<Vec<String>>, String> {
    match shape_of::<T>() {
        (Shape::Struct(fields), notes) => {
            let names = fields.into_iter().map(|field| field.name);
            Ok(Some(
                names.filter(|name| !notes.aliases.contains_key(&format!(".{name}"))).collect(),
            ))
        }
        (Shape::Map(..) | Shape::Any, _) => Ok(None),
        _ => Err(NO_FIELDS.into()),
    }
}

impl<T: Record> Sink<T> for PostgresSink<T> {
    type Writer = TwoPhase<TableWriter, T>;
    const NAME: &'static str = "postgres";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        let (session, encoder) = self.connect()?;
        let subtask = setup.subtask();
        if !setup.is_checkpointed() && subtask.index() == 0 {
            tracing::info!(
                "without checkpoints, rows appear in {:?} only when the job ends or stops",
                self.table
            );
        }
        let writer = Writer {
            // A seed of the user's must not make it come twice.
            id: RandomState::new().hash_one(()).cast_signed(),
            sink: setup.identity().cast_signed(),
            subtask: subtask.index().try_into()?,
            subtasks: subtask.count().try_into()?,
        };
        let writer = TableWriter {
            task: self.task(),
            session,
            staging: Staging::of(&encoder.table.schema),
            encoder,
            buffer: Buffer::default(),
            writer,
            leniency: self.leniency,
            restore_point: setup.restore_point(),
            refused_rows: setup.counter("refused_rows"),
            staged: 0,
            prepared: 0,
            phase: Phase::Writing,
        };
        Ok(TwoPhase::new(writer, setup))
    }

    /// The client has a runtime of tokio's inside, which panics on a thread where the caller runs another.
    fn check(&self) -> Result<()> {
        let checked = thread::scope(|scope| scope.spawn(|| self.connect().map(drop)).join());
        checked.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn depends_on_order(&self) -> bool {
        self.keys.is_some()
    }
}

/// What a checkpoint stores: the batches of one writer up to a number, in the staging table of a schema.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    schema: String,
    writer: i64,
    through: i64,
}

pub struct TableWriter {
    task: String,
    session: Session,
    staging: Staging,
    encoder: RowEncoder,
    buffer: Buffer,
    writer: Writer,
    leniency: Leniency,
    restore_point: Option<RestorePoint>,
    refused_rows: Counter,
    /// The number of the last batch that is staged.
    staged: i64,
    /// The number of the last batch before a barrier.
    prepared: i64,
    phase: Phase,
}

/// A run that stores nothing has no later one to finish its commit. So its first subtask publishes the rows of all in
/// one transaction, and a failure leaves none behind to be doubled by the next try.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Writing,
    /// Such a run has staged all its rows.
    Finished,
    /// They are the first subtask's to publish, and to delete.
    HandedOver,
}

impl TableWriter {
    /// Stages `batches`, and does `more` in the same transaction with the number of the last.
    fn stage(
        &mut self,
        batches: &[Batch],
        more: impl Fn(&Staging, &mut Transaction<'_>, i64) -> Result<(), Failure>,
    ) -> Result<()> {
        let last = self.staged + i64::try_from(batches.len())?;
        self.session.transact(&self.task, |transaction| {
            self.staging.stage(transaction, self.writer, self.staged, batches)?;
            more(&self.staging, transaction, last)
        })?;
        self.staged = last;
        Ok(())
    }

    /// Skips a `record` that makes no row, or fails with it.
    #[cold]
    fn refuse(&self, record: &impl Serialize, cause: &str) -> Result<()> {
        let record = excerpt(&serde_json::to_string(record).unwrap_or_default());
        if !self.leniency.skips_refused_rows {
            let help = "help: `.skip_refused_rows()` on the sink logs such a record and goes on";
            return Err(format!(
                "cannot {}: {cause}\nnote: the record is {record}\n{help}",
                self.task
            )
            .into());
        }
        tracing::warn!("the record {record} is skipped: {cause}");
        self.refused_rows.inc();
        Ok(())
    }

    fn publish(&mut self, prepared: &[Staged], leniency: Leniency) -> Result<()> {
        let skipped = self.session.transact(&self.task, |transaction| {
            let publish = |Staged { schema, writer, through }: &Staged| {
                let staging = Staging::of(schema);
                if *schema != self.staging.schema && !staging.exists(transaction)? {
                    return staging.accept_loss(leniency, true).map(|()| 0);
                }
                staging.publish(transaction, (*writer, *through), leniency)
            };
            prepared.iter().map(publish).sum()
        })?;
        self.refused_rows.add(skipped);
        Ok(())
    }
}

impl<T: Record> TwoPhaseWriter<T> for TableWriter {
    type Prepared = Staged;

    fn write(&mut self, record: T) -> Result<()> {
        if let Err(cause) = self.encoder.load(&record) {
            return self.refuse(&record, &cause);
        }
        self.buffer.push(&self.encoder);
        if self.buffer.bytes < BUFFER_BYTES {
            return Ok(());
        }
        let batches = self.buffer.take(&self.encoder);
        self.stage(&batches, |_, _, _| Ok(()))
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Vec<Staged>> {
        let (mut batches, writer) = (self.buffer.take(&self.encoder), self.writer.id);
        if !barrier.is_stored() {
            // Even a subtask without rows has to show that it has finished.
            batches.push(Batch::default());
            self.stage(&batches, |staging, transaction, last| {
                staging.mark_last(transaction, writer, last)
            })?;
            self.phase = Phase::Finished;
        } else if batches.is_empty() && self.staged == self.prepared {
            return Ok(Vec::new());
        } else {
            self.stage(&batches, |staging, transaction, _| {
                staging.mark_stored(transaction, writer)
            })?;
        }
        self.prepared = self.staged;
        Ok(vec![Staged { schema: self.staging.schema.clone(), writer, through: self.staged }])
    }

    fn commit(&mut self, prepared: Vec<Staged>) -> Result<()> {
        if prepared.is_empty() {
            return Ok(());
        } else if self.phase == Phase::Writing {
            return self.publish(&prepared, Leniency { assumes_published: false, ..self.leniency });
        }
        self.phase = Phase::HandedOver;
        if self.writer.subtask == 0 {
            let publish = |transaction: &mut Transaction<'_>| {
                self.staging.publish_run(transaction, self.writer, self.leniency)
            };
            self.refused_rows.add(self.session.transact(&self.task, publish)?);
        }
        Ok(())
    }

    fn recover(&mut self, prepared: Vec<Staged>) -> Result<()> {
        // Even what was committed is looked at, since a failover may have undone that.
        let is_committed = self.restore_point.is_some_and(RestorePoint::is_committed);
        self.publish(
            &prepared,
            Leniency { accepts_unknown_writers: is_committed, ..self.leniency },
        )?;
        self.session
            .transact(&self.task, |transaction| self.staging.sweep(transaction, self.writer))
    }

    /// What cannot be deleted now is left to the sweep of a later run.
    fn close(&mut self) -> Result<()> {
        let whole_run = self.phase == Phase::HandedOver;
        if self.staged > 0 && (!whole_run || self.writer.subtask == 0) {
            self.session
                .tidy(|transaction| self.staging.discard(transaction, self.writer, whole_run));
        }
        Ok(())
    }
}
