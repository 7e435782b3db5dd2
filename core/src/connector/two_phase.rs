//! Sinks whose output appears exactly once.

use std::cell::RefCell;
use std::rc::Rc;

use derive_where::derive_where;

use super::{SinkState, SinkWriter};
use crate::schema::{Redistribution, StateSpec};
use crate::snapshot::{Barrier, COMMITS, RestoredState, SinkRun, Snapshot, StateDescriptor};
use crate::task::Committer;
use crate::{Record, Result, Setup};

/// Writes the records of one subtask so that each appears exactly once, whenever the job crashes.
///
/// What it writes stays hidden. At a checkpoint it *prepares*: it makes that durable, and returns
/// values that say how to publish it. Those go into the checkpoint, and once that is complete they
/// are *committed*. A job without checkpoints does both once, when it ends or stops.
///
/// A [`Sink`](super::Sink) returns it inside a [`TwoPhase`]:
///
/// ```
/// use std::collections::BTreeMap;
/// use std::sync::{Arc, Mutex};
///
/// use chainfuse::connectors::{Barrier, Sink, TwoPhase, TwoPhaseWriter};
/// use chainfuse::prelude::*;
///
/// /// Stands for a database: batches by their id, so that a second commit changes nothing.
/// #[derive(Clone, Default)]
/// struct Ledger(Arc<Mutex<BTreeMap<u64, Vec<u64>>>>);
///
/// impl Sink<u64> for Ledger {
///     type Writer = TwoPhase<Clerk, u64>;
///     const NAME: &str = "ledger";
///
///     fn open(self, setup: &Setup) -> Result<Self::Writer> {
///         Ok(TwoPhase::new(Clerk { ledger: self, batch: Vec::new() }, setup))
///     }
/// }
///
/// struct Clerk {
///     ledger: Ledger,
///     batch: Vec<u64>,
/// }
///
/// impl TwoPhaseWriter<u64> for Clerk {
///     /// The batch itself goes into the checkpoint, under the id of its first record.
///     type Prepared = Vec<u64>;
///
///     fn write(&mut self, id: u64) -> Result<()> {
///         self.batch.push(id);
///         Ok(())
///     }
///
///     fn prepare(&mut self, _: Barrier) -> Result<Vec<Vec<u64>>> {
///         Ok(if self.batch.is_empty() { vec![] } else { vec![std::mem::take(&mut self.batch)] })
///     }
///
///     fn commit(&mut self, batches: Vec<Vec<u64>>) -> Result<()> {
///         self.ledger.0.lock().unwrap().extend(batches.into_iter().map(|batch| (batch[0], batch)));
///         Ok(())
///     }
/// }
///
/// let ledger = Ledger::default();
/// Job::build("book", |env| {
///     env.source(iter(1..=3)).sink(ledger.clone());
/// })?
/// .run(Config::new().parallelism(1))?;
/// assert_eq!(ledger.0.lock().unwrap()[&1], [1, 2, 3]);
/// # Ok::<(), chainfuse::Error>(())
/// ```
pub trait TwoPhaseWriter<T>: 'static {
    /// All that any subtask, in any later process, needs in order to publish some output.
    type Prepared: Record;

    /// Writes one record where nobody sees it yet.
    fn write(&mut self, record: T) -> Result<()>;

    /// Makes what has been written since the last call durable, so that committing it cannot fail
    /// for good.
    fn prepare(&mut self, barrier: Barrier) -> Result<Vec<Self::Prepared>>;

    /// Publishes what was prepared, oldest first. An error fails the job, and a restore tries again.
    fn commit(&mut self, prepared: Vec<Self::Prepared>) -> Result<()>;

    /// Comes first in every run. It commits what the restored checkpoint holds, which may have been
    /// committed already, in whole or in part. Then it should discard what else earlier runs left.
    ///
    /// Subtask `i` of `n` answers for each earlier subtask whose index is `i` modulo `n`.
    /// [`Setup::identity`] tells this sink's leftovers from those of others, and
    /// [`Setup::restore_point`] whether there is a checkpoint, and what is known of its output.
    fn recover(&mut self, prepared: Vec<Self::Prepared>) -> Result<()> {
        self.commit(prepared)
    }

    /// Releases what the writer holds, however the job ends. What was prepared has to stay.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The [`SinkWriter`] of a [`TwoPhaseWriter`]. Another writer may wrap it.
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct TwoPhase<W: TwoPhaseWriter<T>, T>(Rc<RefCell<Transactions<W, T>>>);

impl<W: TwoPhaseWriter<T>, T: 'static> TwoPhase<W, T> {
    /// Wraps `writer`, and has it take part in the checkpoints of the sink that is opening.
    pub fn new(writer: W, setup: &Setup) -> Self {
        let committers = setup.committers.upgrade();
        let phase = match committers {
            Some(_) => Phase::Opened(setup.context.take_restored()),
            None => Phase::Detached,
        };
        let transactions =
            Transactions { writer, phase, prepared: Vec::new(), setup: setup.clone() };
        let transactions = Rc::new(RefCell::new(transactions));
        if let Some(committers) = committers {
            committers.borrow_mut().push(transactions.clone());
        }
        Self(transactions)
    }
}

impl<W: TwoPhaseWriter<T>, T: 'static> SinkWriter<T> for TwoPhase<W, T> {
    #[inline]
    fn write(&mut self, record: T) -> Result<()> {
        let transactions = &mut *self.0.borrow_mut();
        if !matches!(transactions.phase, Phase::Writing) {
            // A wrapper may write as it opens, before the operator is told to restore.
            transactions.recover()?;
        }
        transactions.writer.write(record)
    }

    fn state() -> SinkState {
        SinkState(Some(prepared_state::<W::Prepared>().declare()))
    }
}

/// A writer, and what it has prepared but not committed.
struct Transactions<W: TwoPhaseWriter<T>, T> {
    writer: W,
    phase: Phase,
    /// Each with the number of its barrier, oldest first.
    prepared: Vec<(u64, W::Prepared)>,
    setup: Setup,
}

enum Phase {
    /// The writer was not opened by a sink, so no barrier reaches it.
    Detached,
    /// The writer has yet to commit what this restored state holds.
    Opened(RestoredState),
    Writing,
    /// The last barrier has passed.
    Ended,
}

/// A record that an exactly-once writer could never publish.
#[derive(Debug, thiserror::Error)]
enum Unpublishable {
    #[error(
        "its exactly-once writer was not opened with a sink, so nothing would be published\n\
         help: open that writer inside `Sink::open`"
    )]
    Detached,
    #[error(
        "a record comes too late for its exactly-once writer to publish\n\
         help: pass records on in `flush` or `finish`, not in `close`"
    )]
    TooLate,
}

fn prepared_state<P: Record>() -> StateDescriptor<(), (), P> {
    StateDescriptor::new(COMMITS, "prepared output", Redistribution::Subtask)
}

impl<W: TwoPhaseWriter<T>, T> Committer for Transactions<W, T> {
    fn state(&self) -> StateSpec {
        prepared_state::<W::Prepared>().declare().spec
    }

    #[cold]
    fn recover(&mut self) -> Result<()> {
        let prepared = match &self.phase {
            Phase::Opened(restored) => prepared_state().read_all(&restored.subtasks)?,
            Phase::Writing => return Ok(()),
            Phase::Detached => return Err(Unpublishable::Detached.into()),
            Phase::Ended => return Err(Unpublishable::TooLate.into()),
        };
        self.writer.recover(prepared.into_iter().map(|((), each)| each).collect())?;
        self.phase = Phase::Writing;
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<()> {
        let new = self.writer.prepare(barrier)?;
        self.prepared.extend(new.into_iter().map(|each| (barrier.number, each)));
        if barrier.is_last() {
            self.phase = Phase::Ended;
        }
        Ok(())
    }

    fn snapshot(&self, snapshot: &mut Snapshot) -> Result<()> {
        let (time, identity) = (self.setup.context.host.now(), self.setup.identity());
        snapshot.state().author = Some(SinkRun { time, identity });
        prepared_state().write(snapshot, |entries| {
            self.prepared.iter().try_for_each(|(_, each)| entries.put(&(), &(), each))
        })
    }

    fn commit(&mut self, complete: u64) -> Result<()> {
        let covered = self.prepared.partition_point(|(number, _)| *number <= complete);
        self.writer.commit(self.prepared.drain(..covered).map(|(_, each)| each).collect())
    }

    fn close(&mut self) -> Result<()> {
        self.writer.close()
    }
}
