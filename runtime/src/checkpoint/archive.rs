//! The numbered checkpoints in one [`Storage`]: finding the newest, adding one, deleting old ones.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use chainfuse_core::{BoxError, Error, ErrorKind, Timestamp, location};
use chainfuse_objects::{is_object, require_served};
use parking_lot::Mutex;

use super::format::{Checkpoint, DecodeError};
use super::heads::Heads;
use super::names::{name, numbers_among};
use super::run::{Run, RunId};
use super::writer::{IMPATIENT, Patience, Writer};
use super::{Receipt, Storage, storage_at};
use crate::clock::wall_clock;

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

/// A checkpoint that has been published.
pub struct Added {
    pub location: String,
    /// The bytes of all the files that it needs, and of those that were written for it.
    pub bytes: u64,
    pub written_bytes: u64,
}

/// A storage, with the lock that keeps other jobs out of it.
pub struct Archive {
    writer: Arc<Writer>,
    heads: Mutex<Heads>,
    /// The runs that each checkpoint needs, by its name, as far as they have been looked up.
    runs: Mutex<HashMap<String, Vec<RunId>>>,
    /// `None` while it is only read. It comes last, so that no merge outlasts it.
    lock: Option<Box<dyn Any + Send + Sync>>,
}

impl Archive {
    pub(super) fn unlocked(storage: Arc<dyn Storage>) -> Self {
        Self {
            writer: Arc::new(Writer::new(storage)),
            heads: Mutex::default(),
            runs: Mutex::default(),
            lock: None,
        }
    }

    pub fn open(storage: Arc<dyn Storage>) -> Result<Self, Error> {
        let mut this = Self::unlocked(storage);
        this.lock = Some(this.storage().lock().map_err(this.writer.cannot("use", ""))?);
        Ok(this)
    }

    fn storage(&self) -> &Arc<dyn Storage> {
        &self.writer.storage
    }

    /// Reads the lineage, or creates it in a new storage.
    pub fn lineage(&self) -> Result<Lineage, Error> {
        match self.storage().read(LINEAGE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (number, now) = (fastrand::u64(..), wall_clock().as_millis());
                let new = format!("{number:016x}\n{now}\n").into_bytes();
                self.writer.publish(LINEAGE, &[&new], IMPATIENT)?;
                Ok(Lineage::new(crc32fast::hash(&new)))
            }
            content => {
                let content = content.map_err(self.writer.cannot("read", LINEAGE))?;
                let millis = String::from_utf8_lossy(&content).lines().nth(1).map(str::parse);
                let earlier_start = millis.and_then(Result::ok).map(Timestamp::from_millis);
                Ok(Lineage { id: crc32fast::hash(&content), earlier_start })
            }
        }
    }

    /// The location of the newest checkpoint, for messages, and that checkpoint. The next will build on it.
    ///
    /// If it is damaged, this does not fall back to an older one: the output since then has been
    /// committed, and would be repeated.
    pub fn newest(&self) -> Result<Option<(String, Checkpoint)>, Error> {
        let Some(newest) = self.numbers(IMPATIENT)?.pop().map(name) else { return Ok(None) };
        let location = self.storage().locate(&newest);
        let bytes = self.storage().read(&newest).map_err(self.writer.cannot("read", &newest))?;
        let mut checkpoint =
            Checkpoint::decode(bytes.into(), Some(self.storage())).map_err(|problem| {
                let help =
                    self.help_for_damage().map(|help| format!("\n{help}")).unwrap_or_default();
                failure(Undecodable { location: location.clone(), problem, help })
            })?;
        Receipt::look_up(&**self.storage(), &newest, &mut checkpoint);
        self.heads.lock().set(&checkpoint);
        Ok(Some((location, checkpoint)))
    }

    /// What a user can do if the newest checkpoint is damaged.
    pub fn help_for_damage(&self) -> Option<String> {
        let older =
            self.storage().locate(&name(*self.numbers(IMPATIENT).ok()?.iter().nth_back(1)?));
        Some(format!("help: `--from {older}` goes back to the one before, which can repeat output"))
    }

    /// Whether the file at `path` is one of this archive's checkpoints.
    pub fn holds(&self, path: &Path) -> bool {
        let identity = |path: &Path| {
            if is_object(path) { Some(path.to_owned()) } else { path.canonicalize().ok() }
        };
        let wanted = identity(path);
        let is_wanted =
            |number| identity(Path::new(&self.storage().locate(&name(number)))) == wanted;
        wanted.is_some() && self.numbers(IMPATIENT).is_ok_and(|all| all.into_iter().any(is_wanted))
    }

    /// Whether the next checkpoint has to be whole. Asking counts as having it made so.
    pub fn take_need_for_whole(&self) -> bool {
        self.heads.lock().take_need_for_whole()
    }

    /// Publishes `checkpoint` as the newest. Its rows are written first, and from then on are read from here.
    pub fn add(&self, checkpoint: &mut Checkpoint, patience: Patience<'_>) -> Result<Added, Error> {
        let name = name(self.numbers(patience)?.last().map_or(1, |last| last.saturating_add(1)));
        let (mut heads, mut written_bytes) = (self.heads.lock(), 0);
        heads.take_merged();
        for operator in &mut checkpoint.operators {
            for (index, subtask) in operator.subtasks.iter_mut().enumerate() {
                let Some(rows) = &mut subtask.rows else { continue };
                written_bytes += heads
                    .store((operator.id, index), rows, &self.writer, patience)
                    .map_err(failure)?;
            }
        }
        let pieces = checkpoint.encode();
        let pieces: Vec<_> = pieces.iter().map(AsRef::as_ref).collect();
        self.runs.lock().remove(&name);
        self.writer.publish(&name, &pieces, patience)?;
        heads.set(checkpoint);
        self.runs
            .lock()
            .insert(name.clone(), checkpoint.runs().map(|run| run.id.clone()).collect());
        if let Some(receipt) = Receipt::found_with(checkpoint) {
            self.add_receipt(receipt);
        }
        let own: u64 = pieces.iter().map(|piece| piece.len() as u64).sum();
        let bytes = own + checkpoint.runs().map(Run::bytes).sum::<u64>();
        Ok(Added {
            location: self.storage().locate(&name),
            bytes,
            written_bytes: own + written_bytes,
        })
    }

    /// Records that the output in the newest checkpoint has been committed. A restore is correct
    /// without a receipt, so a failure is only logged.
    pub fn add_receipt(&self, receipt: Receipt) {
        let written = self.numbers(IMPATIENT).and_then(|numbers| {
            let Some(newest) = numbers.last().copied().map(name) else { return Ok(()) };
            self.writer.publish(&Receipt::name(&newest), &[&receipt.content()], IMPATIENT)
        });
        if let Err(error) = written {
            tracing::warn!("{error}");
        }
    }

    /// Deletes all but the newest `count` checkpoints, with their receipts, and the runs that none of those needs.
    /// It starts merging runs if `more_follow`.
    pub fn prune(&self, count: usize, more_follow: bool) -> Result<(), Error> {
        let mut heads = self.heads.lock();
        if !more_follow {
            heads.stop_merging();
        }
        let files: HashSet<_> = self.writer.list(IMPATIENT)?.into_iter().collect();
        let remove =
            |name: &String| self.storage().remove(name).map_err(self.writer.cannot("remove", name));
        heads.check_present(&files);
        if more_follow {
            heads.start_merging(&self.writer);
        }
        let names: Vec<_> = numbers_among(&files).into_iter().rev().map(name).collect();
        let (kept, old) = names.split_at(count.min(names.len()));
        let old = old.iter().flat_map(|name| [Receipt::name(name), name.clone()]);
        old.filter(|name| files.contains(name)).try_for_each(|name| remove(&name))?;

        let mut runs =
            files.iter().filter_map(|name| Some((name, RunId::of_file(name)?))).peekable();
        self.runs.lock().retain(|name, _| kept.contains(name));
        let Some(mut needed) = runs.peek().and_then(|_| self.runs_of(kept)) else { return Ok(()) };
        needed.extend(heads.runs_being_merged().cloned());
        runs.filter(|(_, id)| !needed.contains(id)).try_for_each(|(name, _)| remove(name))
    }

    /// The runs that the checkpoints with these `names` need. `None` if one of them cannot be read, and so may need any.
    fn runs_of(&self, names: &[String]) -> Option<HashSet<RunId>> {
        let mut known = self.runs.lock();
        for name in names {
            if !known.contains_key(name) {
                let checkpoint = Checkpoint::decode(
                    self.storage().read(name).ok()?.into(),
                    Some(self.storage()),
                );
                known.insert(
                    name.clone(),
                    checkpoint.ok()?.runs().map(|run| run.id.clone()).collect(),
                );
            }
        }
        Some(known.values().flatten().cloned().collect())
    }

    fn numbers(&self, patience: Patience<'_>) -> Result<Vec<u64>, Error> {
        self.writer.list(patience).map(|names| numbers_among(&names))
    }
}

impl Checkpoint {
    /// Writes it to the folder at `path` as a savepoint of its own, and returns where that is.
    #[doc(hidden)]
    pub fn save_as_new(mut self, path: &Path) -> Result<String, Error> {
        let path = &location::resolve(path);
        require_served("write to", path).map_err(failure)?;
        (self.id, self.origin) = (fastrand::u32(..), None);
        let archive = Archive::open(storage_at(path))?;
        if !archive.numbers(IMPATIENT)?.is_empty() {
            let problem = "holds a savepoint or a checkpoint, which the new one would hide";
            return Err(failure(format!(
                "{} {problem}\nhelp: choose another folder",
                path.display()
            )));
        }
        Ok(archive.add(&mut self, IMPATIENT)?.location)
    }
}

pub(super) fn failure(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Checkpoint, cause)
}
