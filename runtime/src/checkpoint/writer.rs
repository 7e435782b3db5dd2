//! Writes to a [`Storage`] one file at a time, and tries again after a failure that may pass.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use chainfuse_core::task::Fence;
use chainfuse_core::{Error, ErrorKind};
use parking_lot::Mutex;

use super::Storage;

/// The pauses before further tries double from this, and come to about six seconds.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const RETRIES: u32 = 6;

/// Hears that a try has failed, waits for so long, and says whether to try again.
pub type Patience<'a> = &'a dyn Fn(Duration) -> bool;

/// For what is not tried again.
pub const IMPATIENT: Patience<'static> = &|_| false;

#[derive(Debug)]
pub struct Writer {
    pub storage: Arc<dyn Storage>,
    /// A storage need not allow two files to be published at once.
    turn: Mutex<()>,
}

impl Writer {
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, turn: Mutex::new(()) }
    }

    pub fn publish(
        &self,
        name: &str,
        pieces: &[&[u8]],
        patience: Patience<'_>,
    ) -> Result<(), Error> {
        self.retry(("write", name), patience, || {
            let _turn = self.turn.lock();
            self.storage.publish(name, pieces)
        })
    }

    pub fn list(&self, patience: Patience<'_>) -> Result<Vec<String>, Error> {
        self.retry(("list", ""), patience, || self.storage.list())
    }

    /// Turns an I/O error into "cannot `verb` LOCATION: CAUSE".
    pub fn cannot(&self, verb: &str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |error| {
            Error::new(
                ErrorKind::Checkpoint,
                format!("cannot {verb} {}: {error}", self.storage.locate(name)),
            )
        }
    }

    fn retry<T>(
        &self,
        (verb, name): (&str, &str),
        patience: Patience<'_>,
        call: impl Fn() -> io::Result<T>,
    ) -> Result<T, Error> {
        let mut pauses = (0..RETRIES).map(|retry| FIRST_PAUSE * (1 << retry));
        loop {
            let error = match call() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let (pause, error) =
                (pauses.next().filter(|_| may_pass(&error)), self.cannot(verb, name)(error));
            if !pause.is_some_and(patience) {
                return Err(error);
            }
            tracing::warn!("{error}; trying again");
        }
    }
}

/// A storage that can be taken over refuses to be listed once it has been.
impl Fence for Writer {
    fn check(&self) -> chainfuse_core::Result<()> {
        Ok(self.list(IMPATIENT).map(drop)?)
    }
}

/// Whether waiting may help. These kinds need a person to act.
fn may_pass(error: &io::Error) -> bool {
    use io::ErrorKind as Kind;
    !matches!(
        error.kind(),
        Kind::AlreadyExists
            | Kind::FileTooLarge
            | Kind::InvalidInput
            | Kind::NotFound
            | Kind::PermissionDenied
            | Kind::QuotaExceeded
            | Kind::ReadOnlyFilesystem
            | Kind::StorageFull
            | Kind::Unsupported
    )
}
