//! Numbered checkpoints in a [`Storage`].

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use chainfuse_core::{Error, Timestamp};

use super::{Checkpoint, Receipt, Storage, failure};
use crate::clock::wall_clock;

const PREFIX: &str = "checkpoint-";

/// The file from which [`Archive::lineage`] comes.
const LINEAGE: &str = "id";

/// What all the runs with one storage share, also before its first checkpoint.
#[derive(Debug, Clone, Copy)]
pub struct Lineage {
    /// Tells what this job's sinks leave behind from what other jobs' do.
    pub id: u32,
    /// When the first of them began, unless that is this one.
    pub earlier_start: Option<Timestamp>,
}

impl Lineage {
    /// That of a first run.
    pub fn new(id: u32) -> Self {
        Self { id, earlier_start: None }
    }
}

/// A storage that this job has to itself.
pub struct Archive {
    storage: Arc<dyn Storage>,
    _lock: Box<dyn Any + Send + Sync>,
}

impl Archive {
    pub fn open(storage: Arc<dyn Storage>) -> Result<Self, Error> {
        let lock = storage.lock().map_err(|error| cannot("use", &*storage, "", &error))?;
        Ok(Self { storage, _lock: lock })
    }

    pub fn lineage(&self) -> Result<Lineage, Error> {
        let storage = &*self.storage;
        match storage.read(LINEAGE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (number, now) = (fastrand::u64(..), wall_clock().as_millis());
                let new = format!("{number:016x}\n{now}\n").into_bytes();
                storage
                    .publish(LINEAGE, &[&new])
                    .map_err(|error| cannot("write", storage, LINEAGE, &error))?;
                Ok(Lineage::new(crc32fast::hash(&new)))
            }
            Err(error) => Err(cannot("read", storage, LINEAGE, &error)),
            Ok(content) => {
                let text = String::from_utf8_lossy(&content);
                let millis = text.lines().nth(1).map(str::parse);
                let earlier_start = millis.and_then(Result::ok).map(Timestamp::from_millis);
                Ok(Lineage { id: crc32fast::hash(&content), earlier_start })
            }
        }
    }

    /// The newest checkpoint, and where it is.
    pub fn newest(&self) -> Result<Option<(String, Checkpoint)>, Error> {
        newest(&*self.storage)
    }

    /// Whether the file at `path` is one of its checkpoints.
    pub fn holds(&self, path: &Path) -> bool {
        let (storage, wanted) = (&*self.storage, path.canonicalize().ok());
        let is_wanted =
            |number| Path::new(&storage.locate(&name(number))).canonicalize().ok() == wanted;
        wanted.is_some() && numbers(storage).is_ok_and(|all| all.into_iter().any(is_wanted))
    }

    /// Publishes `checkpoint` as the newest, and returns where it is and its size.
    pub fn add(&self, checkpoint: &Checkpoint) -> Result<(String, u64), Error> {
        let storage = &*self.storage;
        let name = name(numbers(storage)?.last().map_or(1, |last| last.saturating_add(1)));
        let pieces = checkpoint.encode();
        let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
        storage.publish(&name, &pieces).map_err(|error| cannot("write", storage, &name, &error))?;
        if let Some(receipt) = Receipt::found_with(checkpoint) {
            self.add_receipt(receipt);
        }
        Ok((storage.locate(&name), pieces.iter().map(|piece| piece.len() as u64).sum()))
    }

    /// Records that the output in the newest checkpoint has been committed. The job is right
    /// without that, so a failure is only logged.
    pub fn add_receipt(&self, receipt: Receipt) {
        let storage = &*self.storage;
        let written = numbers(storage).and_then(|numbers| {
            let Some(newest) = numbers.last().copied().map(name) else { return Ok(()) };
            (receipt.write(storage, &newest))
                .map_err(|error| cannot("write", storage, &Receipt::name(&newest), &error))
        });
        if let Err(error) = written {
            tracing::warn!("{error}");
        }
    }

    /// Deletes all but the newest `count`, with their receipts.
    pub fn prune(&self, count: usize) -> Result<(), Error> {
        let storage = &*self.storage;
        let files = list(storage)?;
        (numbers_among(&files).into_iter().rev().skip(count).map(name))
            .flat_map(|name| [Receipt::name(&name), name])
            .filter(|name| files.contains(name))
            .try_for_each(|name| {
                storage.remove(&name).map_err(|error| cannot("remove", storage, &name, &error))
            })
    }
}

/// The cause of an error when a checkpoint was read, but is damaged or has a newer format.
#[derive(Debug)]
pub struct Undecodable(String);

impl fmt::Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Undecodable {}

/// An older checkpoint never stands in for a damaged one: what came after it has been published.
pub(super) fn newest(storage: &dyn Storage) -> Result<Option<(String, Checkpoint)>, Error> {
    let mut names = numbers(storage)?.into_iter().rev().map(name);
    let Some(newest) = names.next() else { return Ok(None) };
    let place = storage.locate(&newest);
    let bytes = storage.read(&newest).map_err(|error| cannot("read", storage, &newest, &error))?;
    match Checkpoint::decode(bytes.into()) {
        Ok(mut checkpoint) => {
            Receipt::look_up(storage, &newest, &mut checkpoint);
            Ok(Some((place, checkpoint)))
        }
        Err(problem) => {
            let help = names.next().map(|older| {
                let older = storage.locate(&older);
                format!(
                    "\nhelp: `--from {older}` goes back to the one before, which can repeat output"
                )
            });
            Err(failure(Undecodable(format!("{place} {problem}{}", help.unwrap_or_default()))))
        }
    }
}

fn list(storage: &dyn Storage) -> Result<Vec<String>, Error> {
    storage.list().map_err(|error| cannot("list", storage, "", &error))
}

fn numbers(storage: &dyn Storage) -> Result<Vec<u64>, Error> {
    list(storage).map(|names| numbers_among(&names))
}

/// Those of the checkpoints, in ascending order.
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

fn cannot(verb: &str, storage: &dyn Storage, name: &str, error: &io::Error) -> Error {
    failure(format!("cannot {verb} {}: {error}", storage.locate(name)))
}
