//! Where records leave a job.

use crate::Result;
use crate::fusion::{Setup, Signal};
use crate::rules::Hints;
use crate::snapshot::{Barrier, Declared};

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
    #[doc(hidden)]
    const HINTS: Hints<'static> = Hints::named(Self::NAME);

    /// Creates the writer of one subtask, on that subtask's thread.
    fn open(self, setup: &Setup) -> Result<Self::Writer>;
}

/// Writes the records of one subtask of a [`Sink`].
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

    #[doc(hidden)]
    fn states() -> Vec<Declared> {
        Vec::new()
    }

    #[doc(hidden)]
    fn signal(&mut self, signal: Signal) -> Result<()> {
        match signal {
            Signal::Flush => self.flush(),
            Signal::Barrier(Barrier { stores: true, .. }) | Signal::Stop => {
                self.flush().and_then(|()| self.sync())
            }
            Signal::Finish => self.flush().and_then(|()| self.sync()).and_then(|()| self.finish()),
            _ => Ok(()),
        }
    }
}
