//! One subtask of a file sink: an in-progress file for each partition, the rolling policy, and both
//! phases of the commit.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use chainfuse_core::Setup;
use chainfuse_core::connector::{Sink, TwoPhase, TwoPhaseWriter};
use chainfuse_core::plan::Subtask;
use chainfuse_core::snapshot::{Barrier, RestorePoint};
use chainfuse_core::{BoxError, Result};
use chainfuse_objects::{is_object, require_served};
use hashbrown::HashMap;

use super::encode::{Encoder, Format};
use super::folder::FolderListing;
use super::lock::WriterLock;
use super::part::{Part, cannot, commit, sync_names};
use super::partition::Partition;
use super::restore::Restore;
use super::staging::{LARGEST_OBJECT, Staging};
use super::write_behind::WriteBehind;
use super::{FileSink, SaveMode};
use crate::part_file::Owner;
use crate::storage;

/// How many bytes one subtask buffers, over all its partitions, before it writes them to disk.
const BUFFER_BYTES: usize = 1 << 20;

/// How much memory one subtask's encoders may hold, over all its partitions. That leaves room
/// within 64 MiB for a column that grows, and for a row group that is being encoded.
const HELD_BYTES: usize = 40 << 20;

impl<T: 'static, F: Format<T>> Sink<T> for FileSink<T, F> {
    type Writer = TwoPhase<FileWriter<T, F>, T>;
    const NAME: &'static str = "file_sink";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        require_served("write to", &self.folder)?;
        Ok(TwoPhase::new(FileWriter::open(self, setup)?, setup))
    }

    fn check(&self) -> Result<()> {
        require_served("write to", &self.folder)?;
        F::start(self.options.clone())?;
        if !is_object(&self.folder) {
            create_folder(&self.folder)?;
        }
        let stranger = Owner { sink: 0, subtask: 0 };
        let listing = FolderListing::of(&self.folder, stranger, Subtask::new(0, 1))?;
        if self.mode == SaveMode::Refuse { listing.refuse_earlier_output() } else { Ok(()) }
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.folder)
    }
}

pub struct FileWriter<T, F: Format<T>> {
    sink: FileSink<T, F>,
    subtask: Subtask,
    owner: Owner,
    restore_point: Option<RestorePoint>,
    /// Whether a checkpoint may refer to this writer's files, which then have to outlive the run.
    is_in_checkpoint: bool,
    /// Held from the first file on disk until `is_in_checkpoint`.
    lock: Option<WriterLock>,
    /// The files of earlier runs, which an overwrite removes once this writer has something to
    /// publish. Every subtask lists all of them, since any subtask may be the first to publish.
    replaced: Vec<Part>,
    open: HashMap<Partition, InProgressFile<F::Encoder>>,
    /// The encoder for each partition's next file, where it carries on from a file that has rolled.
    successors: HashMap<Partition, F::Encoder>,
    /// The files that have rolled since the last barrier.
    rolled: Vec<InProgressFile<F::Encoder>>,
    /// The bytes in the buffers of all files.
    buffered: usize,
    /// The memory that the encoders of the open files [hold](Encoder::held).
    held: usize,
    /// The time in the name of the last file. It always rises, so that names sort in the order of
    /// creation.
    last_millis: u128,
    write_behind: WriteBehind,
    /// Present if the folder is in object storage.
    staging: Option<Staging>,
}

/// A file that is being written.
struct InProgressFile<E> {
    part: Part,
    encoder: E,
    buffer: Vec<u8>,
    created: Instant,
    /// The length that was synced at the last barrier, on which a checkpoint may rely.
    durable: u64,
    /// Its length when a sync last began ahead of a barrier.
    synced_ahead: u64,
    /// Whether it has been closed and uploaded.
    is_uploaded: bool,
}

impl<E> InProgressFile<E> {
    fn length(&self) -> u64 {
        self.part.length + self.buffer.len() as u64
    }

    fn write_buffer(&mut self, durably: bool, staging: Option<&mut Staging>) -> Result<()> {
        let has_work = if durably { self.length() > self.durable } else { !self.buffer.is_empty() };
        match staging {
            None if has_work => self.part.append(&self.buffer, durably)?,
            Some(staging) if !self.is_uploaded && (has_work || !self.part.is_open) => {
                staging.append(&mut self.part, &self.buffer)?;
                if !self.part.is_open {
                    staging.upload(&self.part)?;
                    self.is_uploaded = true;
                } else if durably {
                    staging.upload_segment(&self.part)?;
                }
            }
            _ => {}
        }
        self.buffer.clear();
        Ok(())
    }
}

/// Creates `folder` durably, and returns its absolute path.
fn create_folder(folder: &Path) -> Result<PathBuf> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    let created = fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder));
    let folder = created.map_err(|error| cannot("create", folder, &error))?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_names)?;
    Ok(folder)
}

impl<T, F: Format<T>> FileWriter<T, F> {
    fn open(mut sink: FileSink<T, F>, setup: &Setup) -> Result<Self> {
        // A type that the format cannot hold is refused before its first record.
        F::start(sink.options.clone())?;
        let staging = is_object(&sink.folder).then(|| Staging::new(setup)).transpose()?;
        if staging.is_none() {
            sink.folder = create_folder(&sink.folder)?;
        }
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
            write_behind: WriteBehind::default(),
            staging,
        })
    }

    fn start(&mut self, partition: &Partition) -> Result<InProgressFile<F::Encoder>> {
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
        encoder.set_partition(partition);
        self.held += encoder.held();
        Ok(InProgressFile {
            part,
            encoder,
            buffer: Vec::new(),
            created: Instant::now(),
            durable: 0,
            synced_ahead: 0,
            is_uploaded: false,
        })
    }

    /// Closes the files for which `due` is true. The next checkpoint publishes them.
    fn roll(
        &mut self,
        due: impl Fn(&Partition, &InProgressFile<F::Encoder>) -> bool,
    ) -> Result<()> {
        for (partition, mut file) in self.open.extract_if(|name, file| due(name, file)) {
            let buffered = file.buffer.len();
            let finished = file.encoder.finish(&mut file.buffer);
            self.buffered += file.buffer.len() - buffered;
            self.successors.extend(file.encoder.successor().map(|next| (partition, next)));
            file.part.is_open = false;
            self.rolled.push(file);
            finished.map_err(Self::unwritable)?;
        }
        self.held = self.open.values().map(|file| file.encoder.held()).sum();
        Ok(())
    }

    /// Frees a quarter of [`HELD_BYTES`] by writing out buffered records, the largest buffers
    /// first. Files are rolled early only if their encoders would take most of the memory even
    /// without records.
    #[cold]
    fn free_memory(&mut self) -> Result<()> {
        self.lock_folder();
        let mut files: Vec<_> = self.open.values_mut().collect();
        files.sort_unstable_by_key(|file| Reverse(file.encoder.pending()));
        for file in files {
            if self.held <= HELD_BYTES / 4 * 3 {
                break;
            }
            self.held -= file.encoder.held();
            file.encoder.release(&mut file.buffer).map_err(Self::unwritable)?;
            file.write_buffer(false, self.staging.as_mut())?;
            file.buffer.shrink_to_fit();
            self.held += file.encoder.held();
        }
        let pending: usize = self.open.values().map(|file| file.encoder.pending()).sum();
        if self.held - pending > HELD_BYTES / 4 * 3 {
            self.roll(|_, _| true)?;
        }
        Ok(())
    }

    #[allow(clippy::needless_pass_by_value, reason = "it maps an error")]
    fn unwritable(error: BoxError) -> BoxError {
        format!("cannot write a record to a .{} file: {error}", F::EXTENSION).into()
    }

    fn files(&mut self) -> impl Iterator<Item = &mut InProgressFile<F::Encoder>> {
        self.rolled.iter_mut().chain(self.open.values_mut())
    }

    /// Takes the [`WriterLock`] if one is needed. It is called before anything is written to disk.
    fn lock_folder(&mut self) {
        let has_files = self.files().next().is_some();
        if has_files && self.staging.is_none() && !self.is_in_checkpoint && self.lock.is_none() {
            self.lock = WriterLock::acquire(self.sink.folder.join(self.owner.lock_name()));
        }
    }

    fn write_buffers(&mut self, durably: bool) -> Result<()> {
        self.lock_folder();
        self.buffered = 0;
        let mut files = self.rolled.iter_mut().chain(self.open.values_mut());
        files.try_for_each(|file| file.write_buffer(durably, self.staging.as_mut()))?;
        if durably {
            self.write_behind.wait()?;
        } else if self.staging.is_none() {
            for file in self.open.values_mut() {
                self.write_behind.offer(&file.part, &mut file.synced_ahead)?;
            }
        }
        // Idle partitions must hold no memory, but a sole open file would only grow its buffer again.
        let idle = self.rolled.len() + if self.open.len() > 1 { self.open.len() } else { 0 };
        self.files().take(idle).for_each(|file| file.buffer.shrink_to_fit());
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        self.lock.take().map_or(Ok(()), WriterLock::release)
    }

    fn list_folder(&self) -> Result<FolderListing<'_>> {
        let listing = FolderListing::of(&self.sink.folder, self.owner, self.subtask)?;
        self.staging.iter().try_for_each(Staging::check_fence).map(|()| listing)
    }
}

impl<T: 'static, F: Format<T>> TwoPhaseWriter<T> for FileWriter<T, F> {
    type Prepared = Part;

    fn write(&mut self, record: T) -> Result<()> {
        let partition = match &self.sink.partition {
            Some(name) => F::partition(name(&record), &record).map_err(Self::unwritable)?,
            None => Partition::default(),
        };
        let file = if let Some(file) = self.open.get_mut(&partition) {
            file
        } else {
            let file = self.start(&partition)?;
            self.open.entry(partition.clone()).or_insert(file)
        };
        let (buffered, held) = (file.buffer.len(), file.encoder.held());
        file.encoder.encode(&record, &mut file.buffer).map_err(Self::unwritable)?;
        if file.encoder.is_outgrown() {
            self.roll(|it, _| *it == partition)?;
            return self.write(record);
        }
        let largest = if self.staging.is_some() { LARGEST_OBJECT } else { u64::MAX };
        let enough = self.sink.roll_at_bytes.map_or(largest, |bytes| bytes.min(largest));
        // Buffered records shrink when they are encoded, so only encoding them tells whether the
        // file is full.
        if file.encoder.pending() as u64 >= enough.saturating_sub(file.length()).max(enough / 4) {
            file.encoder.release(&mut file.buffer).map_err(Self::unwritable)?;
        }
        self.buffered += file.buffer.len() - buffered;
        self.held = self.held + file.encoder.held() - held;
        if file.length() >= enough {
            self.roll(|it, _| *it == partition)?;
        }
        if self.held >= HELD_BYTES {
            self.free_memory()?;
        }
        if self.buffered >= BUFFER_BYTES {
            self.write_buffers(false)?;
        }
        Ok(())
    }

    fn prepare(&mut self, barrier: Barrier) -> Result<Vec<Part>> {
        let FileSink { roll_at_bytes, roll_after, .. } = self.sink;
        self.roll(|_, file| match roll_after {
            _ if barrier.is_last() || !F::CAN_STAY_OPEN => true,
            Some(age) => file.created.elapsed() >= age,
            None => roll_at_bytes.is_none(),
        })?;

        if barrier.is_stored() {
            self.is_in_checkpoint = true;
            self.unlock()?;
        }
        self.write_buffers(true)?;
        let mut new_names = BTreeSet::new();
        for file in self.files() {
            if std::mem::replace(&mut file.durable, file.part.length) == 0 {
                let Part { root, subfolder, .. } = &file.part;
                new_names.extend(subfolder.ancestors().map(|folder| root.join(folder)));
            }
        }
        new_names.iter().try_for_each(|folder| sync_names(folder))?;

        let mut closed: Vec<_> = self.rolled.drain(..).map(|file| file.part).collect();
        if barrier.is_last() || !closed.is_empty() {
            closed.append(&mut self.replaced);
        }
        // Files that another subtask has removed need not stay in this subtask's checkpoints.
        self.replaced.retain(|part| !matches!(storage::exists(&part.published()), Ok(false)));
        let closed = closed.into_iter().map(|part| Part { is_open: false, ..part });
        let open = self.open.values().map(|file| &file.part).chain(&self.replaced);
        Ok(closed.chain(open.cloned()).collect())
    }

    fn commit(&mut self, mut parts: Vec<Part>) -> Result<()> {
        parts.retain(|part| !part.is_open);
        commit(&parts)?;
        if let Some(staging) = &mut self.staging {
            parts.iter().try_for_each(|part| staging.remove_segments(part))?;
        }
        self.unlock()
    }

    fn recover(&mut self, mut parts: Vec<Part>) -> Result<()> {
        let FileSink { ref folder, mode, assume_published, ref partition, .. } = self.sink;
        if let Some(point) = self.restore_point {
            if let Some((author, time)) = point.taken_by().filter(|_| mode != SaveMode::Append) {
                self.list_folder()?.refuse_other_successors(author, time)?;
            }
            // An overwrite that has not begun is cancelled if the job no longer asks for it.
            parts.retain(|part| {
                mode == SaveMode::Overwrite || !(part.is_replaced() && part.is_open)
            });
            let restore = Restore {
                folder,
                is_committed: point.is_committed(),
                assume_published,
                staging: self.staging.as_ref(),
            };
            self.replaced = restore.run(parts)?;
            return self.list_folder()?.remove_leftovers();
        }
        let listing = self.list_folder()?;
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
        // What is being synced now is in no checkpoint, so the outcome does not matter.
        _ = self.write_behind.wait();
        if self.lock.is_some() {
            // No checkpoint will publish this writer's files, not even those that were prepared.
            self.list_folder()?.remove_leftovers()?;
        }
        for file in self
            .files()
            .filter(|file| file.durable == 0 && (file.is_uploaded || !file.part.is_object()))
        {
            // The file may not exist yet. If it cannot be removed, it stays hidden and does no
            // harm.
            _ = storage::remove(&file.part.hidden());
        }
        self.unlock()
    }
}
