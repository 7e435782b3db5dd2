//! The numbered checkpoints in one [`Storage`]: finding the newest, adding one, deleting old ones.

use std::any::Any;
use std::io;
use std::path::Path;
use std::sync::Arc;

use chainfuse_core::{BoxError, Error, ErrorKind, Timestamp, location};

use super::format::{Checkpoint, DecodeError};
use super::{Folder, Receipt, Storage};
use crate::clock::wall_clock;

const PREFIX: &str = "checkpoint-";

/// The name of the file that holds the [`Lineage`].
const LINEAGE: &str = "id";

/// The identity that all runs with one checkpoint storage share, even before the first checkpoint.
#[derive(Debug, Clone, Copy)]
pub struct Lineage {
    /// Lets sinks tell the unfinished output of this job's earlier runs from that of other jobs.
    pub id: u32,
    /// When the first run began, or `None` in that run itself.
    pub earlier_start: Option<Timestamp>,
}

impl Lineage {
    /// The lineage of a first run.
    pub fn new(id: u32) -> Self {
        Self { id, earlier_start: None }
    }
}

/// The newest checkpoint of a storage is damaged, or has a newer format.
#[derive(Debug, thiserror::Error)]
#[error("{location} {problem}{help}")]
pub struct Undecodable {
    location: String,
    problem: DecodeError,
    help: String,
}

/// A storage, with the lock that keeps other jobs out of it.
pub struct Archive {
    storage: Arc<dyn Storage>,
    /// `None` while it is only read.
    lock: Option<Box<dyn Any + Send + Sync>>,
}

impl Archive {
    pub fn open(storage: Arc<dyn Storage>) -> Result<Self, Error> {
        let mut this = Self { storage, lock: None };
        this.lock = Some(this.storage.lock().map_err(this.cannot("use", ""))?);
        Ok(this)
    }

    /// Reads the lineage, or creates it in a new storage.
    pub fn lineage(&self) -> Result<Lineage, Error> {
        match self.storage.read(LINEAGE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (number, now) = (fastrand::u64(..), wall_clock().as_millis());
                let new = format!("{number:016x}\n{now}\n").into_bytes();
                self.storage.publish(LINEAGE, &[&new]).map_err(self.cannot("write", LINEAGE))?;
                Ok(Lineage::new(crc32fast::hash(&new)))
            }
            content => {
                let content = content.map_err(self.cannot("read", LINEAGE))?;
                let millis = String::from_utf8_lossy(&content).lines().nth(1).map(str::parse);
                let earlier_start = millis.and_then(Result::ok).map(Timestamp::from_millis);
                Ok(Lineage { id: crc32fast::hash(&content), earlier_start })
            }
        }
    }

    /// The location of the newest checkpoint, for messages, and that checkpoint.
    ///
    /// If it is damaged, this does not fall back to an older one: the output since then has been
    /// committed, and would be repeated.
    pub fn newest(&self) -> Result<Option<(String, Checkpoint)>, Error> {
        let mut names = self.numbers()?.into_iter().rev().map(name);
        let Some(newest) = names.next() else { return Ok(None) };
        let location = self.storage.locate(&newest);
        let bytes = self.storage.read(&newest).map_err(self.cannot("read", &newest))?;
        let mut checkpoint = Checkpoint::decode(bytes.into()).map_err(|problem| {
            let help = names.next().map_or_else(String::new, |older| {
                let older = self.storage.locate(&older);
                format!(
                    "\nhelp: `--from {older}` goes back to the one before, which can repeat output"
                )
            });
            failure(Undecodable { location: location.clone(), problem, help })
        })?;
        Receipt::look_up(&*self.storage, &newest, &mut checkpoint);
        Ok(Some((location, checkpoint)))
    }

    /// Whether the file at `path` is one of this archive's checkpoints.
    pub fn holds(&self, path: &Path) -> bool {
        let wanted = path.canonicalize().ok();
        let is_wanted =
            |number| Path::new(&self.storage.locate(&name(number))).canonicalize().ok() == wanted;
        wanted.is_some() && self.numbers().is_ok_and(|all| all.into_iter().any(is_wanted))
    }

    /// Publishes `checkpoint` as the newest, and returns its location and its size in bytes.
    pub fn add(&self, checkpoint: &Checkpoint) -> Result<(String, u64), Error> {
        let name = name(self.numbers()?.last().map_or(1, |last| last.saturating_add(1)));
        let pieces = checkpoint.encode();
        let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
        self.storage.publish(&name, &pieces).map_err(self.cannot("write", &name))?;
        if let Some(receipt) = Receipt::found_with(checkpoint) {
            self.add_receipt(receipt);
        }
        Ok((self.storage.locate(&name), pieces.iter().map(|piece| piece.len() as u64).sum()))
    }

    /// Records that the output in the newest checkpoint has been committed. A restore is correct
    /// without a receipt, so a failure is only logged.
    pub fn add_receipt(&self, receipt: Receipt) {
        let written = self.numbers().and_then(|numbers| {
            let Some(newest) = numbers.last().copied().map(name) else { return Ok(()) };
            let file = Receipt::name(&newest);
            self.storage.publish(&file, &[&receipt.content()]).map_err(self.cannot("write", &file))
        });
        if let Err(error) = written {
            tracing::warn!("{error}");
        }
    }

    /// Deletes all but the newest `count` checkpoints, with their receipts.
    pub fn prune(&self, count: usize) -> Result<(), Error> {
        let files = self.list()?;
        (numbers_among(&files).into_iter().rev().skip(count).map(name))
            .flat_map(|name| [Receipt::name(&name), name])
            .filter(|name| files.contains(name))
            .try_for_each(|name| self.storage.remove(&name).map_err(self.cannot("remove", &name)))
    }

    fn list(&self) -> Result<Vec<String>, Error> {
        self.storage.list().map_err(self.cannot("list", ""))
    }

    fn numbers(&self) -> Result<Vec<u64>, Error> {
        self.list().map(|names| numbers_among(&names))
    }

    /// Turns an I/O error into "cannot `verb` LOCATION: CAUSE".
    fn cannot(&self, verb: &str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |error| failure(format!("cannot {verb} {}: {error}", self.storage.locate(name)))
    }
}

impl Checkpoint {
    /// Reads the checkpoint file at `path`, or the newest in the folder there.
    ///
    /// A checkpoint that is damaged, or has a newer format, gives an error that names its file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = &location::resolve(path.as_ref());
        location::require_local("read", path).map_err(failure)?;
        let shown = path.display();
        if path.is_dir() {
            let newest = Archive { storage: Arc::new(Folder::new(path)), lock: None }.newest()?;
            let empty = || failure(format!("{shown} holds no savepoint or checkpoint"));
            return newest.map(|(_, checkpoint)| checkpoint).ok_or_else(empty);
        }
        let bytes = std::fs::read(path)
            .map_err(|error| failure(format!("cannot read {shown}: {error}")))?;
        let mut checkpoint =
            Self::decode(bytes.into()).map_err(|problem| failure(format!("{shown} {problem}")))?;
        if let Some((folder, name)) = path.parent().zip(path.file_name()) {
            Receipt::look_up(&Folder::new(folder), &name.to_string_lossy(), &mut checkpoint);
        }
        Ok(checkpoint)
    }
}

/// The numbers of the checkpoints among the files `names`, in ascending order.
fn numbers_among(names: &[String]) -> Vec<u64> {
    let number =
        |file: &String| file.strip_prefix(PREFIX)?.parse().ok().filter(|&n| name(n) == *file);
    let mut numbers: Vec<_> = names.iter().filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}

fn name(number: u64) -> String {
    format!("{PREFIX}{number:08}")
}

fn failure(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Checkpoint, cause)
}
