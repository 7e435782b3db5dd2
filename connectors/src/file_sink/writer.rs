//! One subtask of a file sink.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::time::{Instant, SystemTime};

use chainfuse_core::Setup;
use chainfuse_core::connector::TwoPhaseWriter;
use chainfuse_core::plan::Subtask;
use chainfuse_core::snapshot::{Barrier, RestorePoint};
use chainfuse_core::{BoxError, Result};

use super::encode::{Encoder, Format};
use super::folder::Listing;
use super::lock::WriterLock;
use super::name::Owner;
use super::part::{Part, cannot, commit, sync_names};
use super::partition::Partition;
use super::restore::Restore;
use super::{FileSink, SaveMode};

/// How much one subtask gathers, over all its partitions, before it writes.
const BUFFER_BYTES: usize = 1 << 20;

/// How much memory it lets encoders hold, over all its partitions. That leaves room within 64 MiB
/// for a column that grows, and for a row group that is being encoded.
const HELD_BYTES: usize = 40 << 20;

pub struct FileWriter<T, F: Format<T>> {
    sink: FileSink<T, F>,
    subtask: Subtask,
    owner: Owner,
    restore_point: Option<RestorePoint>,
    /// Whether a checkpoint of this run may refer to its files, which then have to outlive it.
    is_in_checkpoint: bool,
    /// Held from its first file on disk until then.
    lock: Option<WriterLock>,
    /// The output of earlier runs, until it has something to publish in its place. Every subtask
    /// knows all of it, since any may be the first.
    replaced: Vec<Part>,
    open: HashMap<Partition, Draft<F::Encoder>>,
    /// The encoders that go on from a file that has rolled.
    successors: HashMap<Partition, F::Encoder>,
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
        F::start(sink.options.clone())?;
        let missing = sink.folder.ancestors().take_while(|folder| !folder.exists()).count();
        sink.folder = fs::create_dir_all(&sink.folder)
            .and_then(|()| std::path::absolute(&sink.folder))
            .map_err(|error| cannot("create", &sink.folder, &error))?;
        sink.folder.ancestors().skip(1).take(missing).try_for_each(sync_names)?;
        Ok(Self {
            sink,
            subtask: setup.subtask(),
            owner: Owner { sink: setup.identity(), subtask: setup.subtask().index() },
            restore_point: setup.restore_point(),
            is_in_checkpoint: false,
            lock: None,
            replaced: Vec::new(),
            open: HashMap::new(),
            successors: HashMap::new(),
            rolled: Vec::new(),
            buffered: 0,
            held: 0,
            last_millis: 0,
        })
    }

    fn start(&mut self, partition: &Partition) -> Result<Draft<F::Encoder>> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        self.last_millis = now.max(self.last_millis + 1);
        let part = Part {
            root: self.sink.folder.clone(),
            subfolder: partition.subfolder(),
            name: self.owner.new_part_name(self.last_millis, F::extension(&self.sink.options)),
            owner: self.owner.to_string(),
            length: 0,
            is_open: true,
        };
        let successor = self.successors.remove(partition);
        let mut encoder = successor.map_or_else(|| F::start(self.sink.options.clone()), Ok)?;
        encoder.place(partition);
        self.held += encoder.held();
        Ok(Draft { part, encoder, buffer: Vec::new(), created: Instant::now(), durable: 0 })
    }

    /// Completes the files whose partition and draft are `due`, to be published at the next barrier.
    fn roll(&mut self, due: impl Fn(&Partition, &Draft<F::Encoder>) -> bool) -> Result<()> {
        for (partition, mut draft) in self.open.extract_if(|name, draft| due(name, draft)) {
            let buffered = draft.buffer.len();
            let finished = draft.encoder.finish(&mut draft.buffer);
            self.buffered += draft.buffer.len() - buffered;
            self.successors.extend(draft.encoder.successor().map(|next| (partition, next)));
            self.rolled.push(draft);
            finished.map_err(Self::unwritable)?;
        }
        self.held = self.open.values().map(|draft| draft.encoder.held()).sum();
        Ok(())
    }

    /// Frees a quarter of [`HELD_BYTES`], by writing out the records of the files that hold back the most.
    /// Files are closed early only if even those without records take most of the memory.
    #[cold]
    fn shed(&mut self) -> Result<()> {
        self.lock_folder();
        let mut drafts: Vec<_> = self.open.values_mut().collect();
        drafts.sort_unstable_by_key(|draft| Reverse(draft.encoder.pending()));
        for draft in drafts {
            if self.held <= HELD_BYTES / 4 * 3 {
                break;
            }
            self.held -= draft.encoder.held();
            draft.encoder.release(&mut draft.buffer).map_err(Self::unwritable)?;
            draft.write_buffer(false)?;
            self.held += draft.encoder.held();
        }
        let pending: usize = self.open.values().map(|draft| draft.encoder.pending()).sum();
        if self.held - pending > HELD_BYTES / 4 * 3 {
            self.roll(|_, _| true)?;
        }
        Ok(())
    }

    #[allow(clippy::needless_pass_by_value, reason = "it maps an error")]
    fn unwritable(error: BoxError) -> BoxError {
        format!("cannot write a record to a .{} file: {error}", F::EXTENSION).into()
    }

    fn drafts(&mut self) -> impl Iterator<Item = &mut Draft<F::Encoder>> {
        self.rolled.iter_mut().chain(self.open.values_mut())
    }

    /// Called before anything is written to disk.
    fn lock_folder(&mut self) {
        let has_files = self.drafts().next().is_some();
        if has_files && !self.is_in_checkpoint && self.lock.is_none() {
            self.lock = WriterLock::acquire(self.sink.folder.join(self.owner.lock_name()));
        }
    }

    fn write_buffers(&mut self, durably: bool) -> Result<()> {
        self.lock_folder();
        self.buffered = 0;
        self.drafts().try_for_each(|draft| draft.write_buffer(durably))
    }

    fn unlock(&mut self) -> Result<()> {
        self.lock.take().map_or(Ok(()), WriterLock::release)
    }

    fn list_folder(&self) -> Listing<'_> {
        Listing::of(&self.sink.folder, self.owner, self.subtask)
    }
}

impl<T: 'static, F: Format<T>> TwoPhaseWriter<T> for FileWriter<T, F> {
    type Prepared = Part;

    fn write(&mut self, record: T) -> Result<()> {
        let partition = match &self.sink.partition {
            Some(name) => F::partition(name(&record), &record).map_err(Self::unwritable)?,
            None => Partition::default(),
        };
        let draft = if let Some(draft) = self.open.get_mut(&partition) {
            draft
        } else {
            let draft = self.start(&partition)?;
            self.open.entry(partition.clone()).or_insert(draft)
        };
        let (buffered, held) = (draft.buffer.len(), draft.encoder.held());
        draft.encoder.encode(&record, &mut draft.buffer).map_err(Self::unwritable)?;
        if draft.encoder.is_outgrown() {
            self.roll(|it, _| *it == partition)?;
            return self.write(record);
        }
        let enough = self.sink.roll_at_bytes.unwrap_or(u64::MAX);
        // What is held back shrinks when it is encoded, so only that tells whether the file is full.
        if draft.encoder.pending() as u64 >= enough.saturating_sub(draft.length()).max(enough / 4) {
            draft.encoder.release(&mut draft.buffer).map_err(Self::unwritable)?;
        }
        self.buffered += draft.buffer.len() - buffered;
        self.held = self.held + draft.encoder.held() - held;
        if draft.length() >= enough {
            self.roll(|it, _| *it == partition)?;
        }
        if self.held >= HELD_BYTES {
            self.shed()?;
        }
        if self.buffered >= BUFFER_BYTES {
            self.write_buffers(false)?;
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

        if barrier.is_stored() {
            self.is_in_checkpoint = true;
            self.unlock()?;
        }
        self.write_buffers(true)?;
        let mut new_names = BTreeSet::new();
        for draft in self.drafts() {
            if std::mem::replace(&mut draft.durable, draft.part.length) == 0 {
                let Part { root, subfolder, .. } = &draft.part;
                new_names.extend(subfolder.ancestors().map(|folder| root.join(folder)));
            }
        }
        new_names.iter().try_for_each(|folder| sync_names(folder))?;

        let mut closed: Vec<_> = self.rolled.drain(..).map(|draft| draft.part).collect();
        if barrier.is_last() || !closed.is_empty() {
            closed.append(&mut self.replaced);
        }
        // What another subtask has removed need not fill this one's checkpoints.
        self.replaced.retain(|part| !matches!(part.published().try_exists(), Ok(false)));
        let closed = closed.into_iter().map(|part| Part { is_open: false, ..part });
        let open = self.open.values().map(|draft| &draft.part).chain(&self.replaced);
        Ok(closed.chain(open.cloned()).collect())
    }

    fn commit(&mut self, mut parts: Vec<Part>) -> Result<()> {
        parts.retain(|part| !part.is_open);
        commit(&parts)?;
        self.unlock()
    }

    fn recover(&mut self, mut parts: Vec<Part>) -> Result<()> {
        let FileSink { ref folder, mode, assume_published, ref partition, .. } = self.sink;
        if let Some(point) = self.restore_point {
            if let Some((author, time)) = point.taken_by().filter(|_| mode != SaveMode::Append) {
                self.list_folder().refuse_other_successors(author, time)?;
            }
            // An overwrite that has not begun is off if the job no longer asks for it.
            parts.retain(|part| {
                mode == SaveMode::Overwrite || !(part.is_replaced() && part.is_open)
            });
            let restore = Restore { folder, is_committed: point.is_committed(), assume_published };
            self.replaced = restore.run(parts)?;
            return self.list_folder().remove_leftovers();
        }
        let listing = self.list_folder();
        listing.remove_leftovers()?;
        match mode {
            SaveMode::Append => {}
            SaveMode::Refuse => {
                listing.refuse_earlier_output()?;
                listing.refuse_other_writers()?;
            }
            SaveMode::Overwrite => {
                listing.refuse_other_writers()?;
                self.replaced = listing.to_overwrite(partition.is_some())?;
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if self.lock.is_some() {
            // No checkpoint will publish its files, not even those that were prepared.
            self.list_folder().remove_leftovers()?;
        }
        for draft in self.drafts().filter(|draft| draft.durable == 0) {
            // It may not have been created yet, and if it stays it stays hidden.
            _ = fs::remove_file(draft.part.hidden());
        }
        self.unlock()
    }
}
