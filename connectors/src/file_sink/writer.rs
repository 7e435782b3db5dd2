//! One subtask of a file sink.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use chainfuse_core::Result;
use chainfuse_core::connector::TwoPhaseWriter;
use chainfuse_core::operator::{Setup, Subtask};
use chainfuse_core::snapshot::Barrier;
use walkdir::WalkDir;

use super::FileSink;
use super::format::Encode;
use super::part::{Part, cannot, owner_of, sync_names};
use super::partition::subfolder;

/// How much one subtask gathers, over all its partitions, before it writes.
const BUFFER_BYTES: usize = 1 << 20;

pub struct FileWriter<T> {
    sink: FileSink<T>,
    subtask: Subtask,
    identity: String,
    /// By partition value.
    open: HashMap<String, Draft<T>>,
    /// What has rolled since the last barrier.
    rolled: Vec<Draft<T>>,
    buffered: usize,
    /// The time in the name of the last file, which rises so that names sort in order.
    last_millis: u128,
}

/// A file that is being written.
struct Draft<T> {
    part: Part,
    encode: Encode<T>,
    buffer: Vec<u8>,
    created: Instant,
    /// The length that a checkpoint may count on.
    durable: u64,
}

impl<T> Draft<T> {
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

impl<T> FileWriter<T> {
    pub(super) fn open(mut sink: FileSink<T>, setup: &Setup) -> Result<Self> {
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
            last_millis: 0,
        })
    }

    fn start(&mut self, partition: &str) -> Draft<T> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        self.last_millis = now.max(self.last_millis + 1);
        let (index, unique, format) = (self.subtask.index(), fastrand::u32(..), &self.sink.format);
        let part = Part {
            root: self.sink.folder.clone(),
            subfolder: subfolder(partition),
            name: format!(
                "part-{:013}-{index}-{unique:08x}.{}",
                self.last_millis, format.extension
            ),
            owner: format!("{}{index}", self.identity),
            length: 0,
            is_open: true,
        };
        Draft {
            part,
            encode: (format.start)(),
            buffer: Vec::new(),
            created: Instant::now(),
            durable: 0,
        }
    }

    fn drafts(&mut self) -> impl Iterator<Item = &mut Draft<T>> {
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

impl<T: 'static> TwoPhaseWriter<T> for FileWriter<T> {
    type Prepared = Part;

    fn write(&mut self, record: T) -> Result<()> {
        let partition = self.sink.partition.as_ref().map(|name| name(&record)).unwrap_or_default();
        let draft = if let Some(draft) = self.open.get_mut(&partition) {
            draft
        } else {
            let draft = self.start(&partition);
            self.open.entry(partition.clone()).or_insert(draft)
        };
        let before = draft.buffer.len();
        (draft.encode)(&record, &mut draft.buffer).map_err(|error| {
            format!("cannot write a record to a .{} file: {error}", self.sink.format.extension)
        })?;
        self.buffered += draft.buffer.len() - before;
        if self.sink.roll_at_bytes.is_some_and(|enough| draft.length() >= enough) {
            self.rolled.extend(self.open.remove(&partition));
        }
        if self.buffered >= BUFFER_BYTES {
            self.buffered = 0;
            self.drafts().try_for_each(|draft| draft.write_buffer(false))?;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Vec<Part>> {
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

        let FileSink { roll_at_bytes, roll_after, .. } = self.sink;
        let is_due = |draft: &Draft<T>| match roll_after {
            Some(age) => draft.created.elapsed() >= age,
            None => roll_at_bytes.is_none(),
        };
        let due = self.open.extract_if(|_, draft| barrier.is_last() || is_due(draft));
        let closed = self.rolled.drain(..).chain(due.map(|(_, draft)| draft));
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
        for part in parts {
            // The folder may have been moved, or the job may write elsewhere now.
            for part in [Part { root: self.sink.folder.clone(), ..part.clone() }, part] {
                if exists(&part.hidden())? {
                    part.rewind()?;
                    hidden.push(part);
                    break;
                }
            }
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
