//! Where records leave a job.

use std::path::Path;

use derive_where::derive_where;

use crate::Result;
use crate::Setup;
use crate::rules::Hints;
use crate::snapshot::DeclaredState;

/// Where records of type `T` leave a job.
///
/// A plain [`SinkWriter`] gets every record at least once: after a crash, those since the last
/// checkpoint come again. For exactly once, see [`TwoPhaseWriter`](super::TwoPhaseWriter).
///
/// ```
/// use std::sync::mpsc::{Sender, channel};
///
/// use chainfuse::connectors::{Sink, SinkWriter};
/// use chainfuse::prelude::*;
///
/// #[derive(Clone)]
/// struct Mail(Sender<u64>);
///
/// impl Sink<u64> for Mail {
///     type Writer = Self;
///     const NAME: &str = "mail";
///
///     fn open(self, _: &Setup) -> Result<Self> {
///         Ok(self)
///     }
/// }
///
/// impl SinkWriter<u64> for Mail {
///     fn write(&mut self, record: u64) -> Result<()> {
///         Ok(self.0.send(record)?)
///     }
/// }
///
/// let (sender, receiver) = channel();
/// Job::build("mail", |env| {
///     env.source(iter(1..=3)).sink(Mail(sender));
/// })?
/// .run(Config::new())?;
/// assert_eq!(receiver.try_iter().sum::<u64>(), 6);
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for records of type `{T}`",
    label = "this stream holds `{T}`",
    note = "a sink is a connector such as `print()`, or an `#[operator]` that takes a record and returns nothing",
    note = "a folder or a topic needs its format, as in `file_sink(..).json_lines()`"
)]
pub trait Sink<T>: Clone + Send + 'static {
    /// What writes the records of one subtask.
    type Writer: SinkWriter<T>;

    /// Its name in plans and errors, unless the job gives another.
    const NAME: &'static str;
    /// The options of an `#[operator]` that is a sink, such as its uid. A wrapper passes on those of the
    /// sink inside, and any other sink keeps the default.
    const HINTS: Hints<'static> = Hints::named(Self::NAME);

    /// Creates the writer of one subtask, on that subtask's thread.
    fn open(self, setup: &Setup) -> Result<Self::Writer>;

    /// Fails if it can tell that [`open`](Self::open) would. Batch mode asks before the first stage, since it opens the
    /// sink only with its own.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Whether its result depends on the order of its records, as that of an upsert does. The job then keeps the
    /// order of its input up to this sink, as it does for a keyed operator.
    fn depends_on_order(&self) -> bool {
        false
    }

    /// The local file or folder that it writes to, if any. A URI there is refused before the job creates
    /// anything.
    fn path(&self) -> Option<&Path> {
        None
    }
}

/// Writes the records of one subtask of a [`Sink`].
///
/// A writer that wraps another forwards every method, and opens it in [`Sink::open`]. Around an
/// exactly-once sink, it is exactly once too if [`flush`](Self::flush) passes on all that it holds.
///
/// ```
/// use chainfuse::connectors::{Hints, Sink, SinkState, SinkWriter};
/// use chainfuse::prelude::*;
///
/// #[derive(Clone)]
/// struct Shouting<Inner>(Inner);
///
/// impl<S: Sink<String>> Sink<String> for Shouting<S> {
///     type Writer = Shouting<S::Writer>;
///     const NAME: &str = S::NAME;
///     const HINTS: Hints<'static> = S::HINTS;
///
///     fn open(self, setup: &Setup) -> Result<Self::Writer> { self.0.open(setup).map(Shouting) }
///     fn check(&self) -> Result<()> { self.0.check() }
///     fn depends_on_order(&self) -> bool { self.0.depends_on_order() }
///     fn path(&self) -> Option<&std::path::Path> { self.0.path() }
/// }
///
/// impl<W: SinkWriter<String>> SinkWriter<String> for Shouting<W> {
///     fn write(&mut self, line: String) -> Result<()> { self.0.write(line.to_uppercase()) }
///     fn flush(&mut self) -> Result<()> { self.0.flush() }
///     fn sync(&mut self) -> Result<()> { self.0.sync() }
///     fn finish(&mut self) -> Result<()> { self.0.finish() }
///     fn close(&mut self) -> Result<()> { self.0.close() }
///     fn state() -> SinkState { W::state() }
/// }
///
/// #[job]
/// fn shout(env: &Env) {
///     env.source(stdin_text()).sink(Shouting(file_sink("out").lines())).uid("out");
/// }
/// ```
pub trait SinkWriter<T>: 'static {
    /// Writes or buffers one record.
    fn write(&mut self, record: T) -> Result<()>;

    /// Writes what is buffered. It is called when the task runs out of work, at the job's flush
    /// interval, before each checkpoint, and when the job stops or ends.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits until all that has been flushed is safe. It is called before each checkpoint, and when
    /// the job stops or ends.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// Hears that the input has ended. A job that is stopped or fails does not call it.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Releases what the writer holds, however the job ends.
    fn close(&mut self) -> Result<()> {
        Ok(())
    }

    /// What it keeps in checkpoints, which a job's plan has to know before any writer is opened.
    ///
    /// Only a wrapper implements it, by returning that of the writer inside. If it does not, and that
    /// is an exactly-once writer, a job that takes checkpoints is refused.
    fn state() -> SinkState {
        SinkState(None)
    }
}

/// What a writer keeps in checkpoints. See [`SinkWriter::state`].
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct SinkState(pub(crate) Option<DeclaredState>);
