//! One subtask of a file sink.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use chainfuse_core::connector::TwoPhaseWriter;
use chainfuse_core::fusion::Setup;
use chainfuse_core::plan::Subtask;
use chainfuse_core::snapshot::Barrier;
use chainfuse_core::{BoxError, Result};
use walkdir::WalkDir;

use super::FileSink;
use super::encode::{Encoder, Format};
use super::part::{Part, cannot, owner_of, sync_names};
use super::partition::subfolder;

/// How much one subtask gathers, over all its partitions, before it writes.
const BUFFER_BYTES: usize = 1 << 20;

/// How much it lets encoders hold back, over all its partitions. It sizes Parquet's row groups.
const HELD_BYTES: usize = 64 << 20;

pub struct FileWriter<T, F: Format<T>> {
    sink: FileSink<T, F>,
    subtask: Subtask,
    identity: String,
    /// By partition value.
    open: HashMap<String, Draft<F::Encoder>>,
    /// What has rolled since the last barrier.
    rolled: Vec<Draft<F::Encoder>>,
    buffered: usize,
    /// What the encoders of the open files hold back.
    held: usize,
    /// The time in the name of the last file, which rises so that names sort in order.
    last_millis: u128,
}

/// A file that is being written.
struct Draft<E> {
    part: Part,
    encoder: E,
    buffer: Vec<u8>,
    created: Instant,
    /// The length that a checkpoint may count on.
    durable: u64,
}

impl<E> Draft<E> {
    fn length(&self) -> u64 {
        self.part.length + self.buffer.len() as u64
    }

    fn write_buffer(&mut self, durably: bool) -> Result<()> {
        let has_work = if durably { self.length() > self.durable } else { !self.buffer.is_empty() };
        if has_work {
            // Taken, so that a partition which falls silent holds no memory.
            self.part.append(&std::mem::take(&mut self.buffer), durably)?;
        }
        Ok(())
    }
}

impl<T, F: Format<T>> FileWriter<T, F> {
    pub(super) fn open(mut sink: FileSink<T, F>, setup: &Setup) -> Result<Self> {
        // A type that the format cannot hold is refused before its first record.
        F::start(sink.options)?;
        let missing = sink.folder.ancestors().take_while(|folder| !folder.exists()).count();
        sink.folder = fs::create_dir_all(&sink.folder)
            .and_then(|()| std::path::absolute(&sink.folder))
            .map_err(|error| cannot("create", &sink.folder, &error))?;
        sink.folder.ancestors().skip(1).take(missing).try_for_each(sync_names)?;
        Ok(Self {
            sink,
            subtask: setup.subtask(),
            identity: format!("{:016x}-", setup.identity()),
            open: HashMap::new(),
            rolled: Vec::new(),
            buffered: 0,
            held: 0,
            last_millis: 0,
        })
    }

    fn start(&mut self, partition: &str) -> Result<Draft<F::Encoder>> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        self.last_millis = now.max(self.last_millis + 1);
        let (index, unique) = (self.subtask.index(), fastrand::u32(..));
        let part = Part {
            root: self.sink.folder.clone(),
            subfolder: subfolder(partition),
            name: format!("part-{:013}-{index}-{unique:08x}.{}", self.last_millis, F::EXTENSION),
            owner: format!("{}{index}", self.identity),
            length: 0,
            is_open: true,
        };
        let encoder = F::start(self.sink.options)?;
        Ok(Draft { part, encoder, buffer: Vec::new(), created: Instant::now(), durable: 0 })
    }

    /// Completes the files whose partition and draft are `due`, to be published at the next barrier.
    fn roll(&mut self, due: impl Fn(&str, &Draft<F::Encoder>) -> bool) -> Result<()> {
        let first = self.rolled.len();
        self.rolled.extend(self.open.extract_if(|name, draft| due(name, draft)).map(|(_, it)| it));
        for draft in &mut self.rolled[first..] {
            draft.encoder.finish(&mut draft.buffer).map_err(Self::unwritable)?;
        }
        self.held = self.open.values().map(|draft| draft.encoder.held()).sum();
        Ok(())
    }

    #[allow(clippy::needless_pass_by_value, reason = "it maps an error")]
    fn unwritable(error: BoxError) -> BoxError {
        format!("cannot write a record to a .{} file: {error}", F::EXTENSION).into()
    }

    fn drafts(&mut self) -> impl Iterator<Item = &mut Draft<F::Encoder>> {
        self.rolled.iter_mut().chain(self.open.values_mut())
    }

    /// Whether this subtask answers for the unpublished file with that name.
    fn inherits(&self, name: &str) -> bool {
        let index =
            owner_of(name).and_then(|owner| owner.strip_prefix(&self.identity)?.parse().ok());
        index.is_some_and(|index: usize| index % self.subtask.count() == self.subtask.index())
    }

    fn remove_leftovers(&self) -> Result<()> {
        // Other subtasks rename and remove files meanwhile, and what cannot be listed stays hidden.
        let entries = WalkDir::new(&self.sink.folder).into_iter().flatten();
        entries
            .filter(|entry| entry.file_name().to_str().is_some_and(|name| self.inherits(name)))
            .try_for_each(|entry| {
                fs::remove_file(entry.path())
                    .map_err(|error| cannot("remove", entry.path(), &error))
            })
    }
}

impl<T: 'static, F: Format<T>> TwoPhaseWriter<T> for FileWriter<T, F> {
    type Prepared = Part;

    fn write(&mut self, record: T) -> Result<()> {
        let partition = self.sink.partition.as_ref().map(|name| name(&record)).unwrap_or_default();
        let draft = if let Some(draft) = self.open.get_mut(&partition) {
            draft
        } else {
            let draft = self.start(&partition)?;
            self.open.entry(partition.clone()).or_insert(draft)
        };
        let (buffered, held) = (draft.buffer.len(), draft.encoder.held());
        draft.encoder.encode(&record, &mut draft.buffer).map_err(Self::unwritable)?;
        self.buffered += draft.buffer.len() - buffered;
        self.held = self.held + draft.encoder.held() - held;
        let length = draft.length() + draft.encoder.held() as u64;
        if self.sink.roll_at_bytes.is_some_and(|enough| length >= enough) {
            self.buffered += draft.encoder.held();
            self.roll(|name, _| name == partition)?;
        }
        if self.held >= HELD_BYTES {
            self.buffered += std::mem::take(&mut self.held);
            for draft in self.open.values_mut() {
                draft.encoder.release(&mut draft.buffer).map_err(Self::unwritable)?;
            }
        }
        if self.buffered >= BUFFER_BYTES {
            self.buffered = 0;
            self.drafts().try_for_each(|draft| draft.write_buffer(false))?;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Vec<Part>> {
        let FileSink { roll_at_bytes, roll_after, .. } = self.sink;
        self.roll(|_, draft| match roll_after {
            _ if barrier.is_last() || !F::CAN_STAY_OPEN => true,
            Some(age) => draft.created.elapsed() >= age,
            None => roll_at_bytes.is_none(),
        })?;

        let mut new_names = BTreeSet::new();
        for draft in self.drafts() {
            draft.write_buffer(true)?;
            if std::mem::replace(&mut draft.durable, draft.part.length) == 0 {
                let Part { root, subfolder, .. } = &draft.part;
                new_names.extend(subfolder.ancestors().map(|folder| root.join(folder)));
            }
        }
        new_names.iter().try_for_each(|folder| sync_names(folder))?;
        self.buffered = 0;

        let closed = self.rolled.drain(..);
        let mut parts: Vec<_> = closed.map(|draft| Part { is_open: false, ..draft.part }).collect();
        parts.extend(self.open.values().map(|draft| draft.part.clone()));
        Ok(parts)
    }

    fn commit(&mut self, parts: Vec<Part>) -> Result<()> {
        publish(parts.iter().filter(|part| !part.is_open))
    }

    /// A part that is no longer hidden has been published, and may have been taken away since.
    fn recover(&mut self, parts: Vec<Part>) -> Result<()> {
        let mut hidden = Vec::new();
        // Checkpoints that never completed leave several lengths of one file, and the last counts.
        let latest: BTreeMap<_, _> = parts.into_iter().map(|part| (part.hidden(), part)).collect();
        for part in latest.into_values() {
            // The folder may have been moved, or the job may write elsewhere now.
            let here = Part { root: self.sink.folder.clone(), ..part.clone() };
            let found = match (exists(&here.hidden())?, exists(&part.hidden())?) {
                (true, _) => here,
                // The job that it belongs to may still be writing it.
                (false, true) if part.is_open => part.copy_to(&here).map(|()| here)?,
                (false, true) => part,
                (false, false) => continue,
            };
            found.rewind()?;
            hidden.push(found);
        }
        publish(hidden.iter())?;
        self.remove_leftovers()
    }

    fn close(&mut self) -> Result<()> {
        for draft in self.drafts().filter(|draft| draft.durable == 0) {
            // It may not have been created yet, and if it stays it stays hidden.
            _ = fs::remove_file(draft.part.hidden());
        }
        Ok(())
    }
}

fn publish<'a>(parts: impl Iterator<Item = &'a Part>) -> Result<()> {
    let folders = parts.map(|part| part.publish().map(|()| part.folder()));
    folders.collect::<Result<BTreeSet<PathBuf>>>()?.iter().try_for_each(|folder| sync_names(folder))
}

fn exists(path: &Path) -> Result<bool> {
    path.try_exists().map_err(|error| cannot("recover", path, &error))
}
