//! The chains that the next checkpoint of a storage builds on, and the thread that keeps them short.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use chainfuse_core::Result;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::snapshot::{Extent, SubtaskRows};

use super::Checkpoint;
use super::chain::{Chain, without_tombstones};
use super::run::{Run, RunId};
use super::writer::{Patience, Writer};

/// If merging falls so far behind that a chain has this many runs, the next checkpoint is whole.
const MOST_RUNS: usize = 32;

/// So many threads may merge at once, so that the deltas which come during a long merge need not wait for it.
const MOST_THREADS: usize = 3;

/// An operator, and the index of a subtask.
type Owner = (OperatorId, usize);

#[derive(Default)]
pub struct Heads {
    chains: HashMap<Owner, Chain>,
    merging: Vec<Merging>,
    /// Whether a chain has turned out to be unreadable.
    is_broken: bool,
}

/// Merges that are under way. No checkpoint waits for them: the first after their end takes their results.
struct Merging {
    merges: Vec<Merge>,
    is_cancelled: Arc<AtomicBool>,
    thread: JoinHandle<Result<Vec<Run>>>,
}

#[derive(Clone)]
struct Merge {
    owner: Owner,
    chain: Chain,
    /// How many of its newest runs are merged, and what the result will be called.
    count: usize,
    id: RunId,
}

impl Heads {
    /// Has the next checkpoint build on this one, which is stored.
    pub fn set(&mut self, checkpoint: &Checkpoint) {
        self.chains = checkpoint.chains().map(|(owner, chain)| (owner, chain.clone())).collect();
    }

    /// Has the next checkpoint of `owner` build on its stored `rows`, or on nothing.
    pub fn set_one(&mut self, owner: Owner, rows: Option<&SubtaskRows>) {
        self.chains.remove(&owner);
        self.chains.extend(rows.and_then(Chain::of).map(|chain| (owner, chain.clone())));
    }

    /// The runs that the next checkpoint may build on.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.chains.values().flat_map(|chain| &chain.runs)
    }

    /// Whether the next checkpoint has to be whole. Asking counts as having it made so.
    pub fn take_need_for_whole(&mut self) -> bool {
        std::mem::take(&mut self.is_broken)
            || self.chains.values().any(|it| it.runs.len() >= MOST_RUNS)
    }

    /// Stores the `rows` of `owner`, and makes them stand for their chain. Returns the bytes written.
    pub fn store(
        &self,
        owner: Owner,
        rows: &mut SubtaskRows,
        writer: &Writer,
        patience: Patience<'_>,
    ) -> Result<u64> {
        let (mut runs, mut stream) = (Vec::new(), rows.source.open());
        if let Extent::Delta { floor } = rows.extent {
            runs.clone_from(&self.chains.get(&owner).ok_or("a delta has no base")?.runs);
            let floor = rows.layout.has_namespaces.then_some(floor.as_millis());
            for run in &mut runs {
                run.floor = run.floor.max(floor);
            }
        } else {
            stream = without_tombstones(stream);
        }
        let run = Run::write(RunId::random(), stream, &mut |name, file| {
            Ok(writer.publish(name, &[file], patience)?)
        })?;
        let bytes = run.bytes();
        runs.splice(..0, (bytes > 0).then_some(run));
        (rows.source, rows.extent) =
            (Arc::new(Chain { storage: Arc::clone(&writer.storage), runs }), Extent::Base);
        Ok(bytes)
    }

    /// Shortens the chains by any merges that have ended.
    pub fn take_merged(&mut self) {
        let ended: Vec<_> = self.merging.extract_if(.., |it| it.thread.is_finished()).collect();
        for Merging { merges, thread, .. } in ended {
            match thread.join().unwrap_or_else(|_| Err("its thread has panicked".into())) {
                Ok(runs) => {
                    for (Merge { owner, chain, count, .. }, run) in merges.into_iter().zip(runs) {
                        self.chains
                            .entry(owner)
                            .and_modify(|it| it.replace(&chain.runs[..count], run));
                    }
                }
                Err(error) => {
                    self.give_up(&format_args!("cannot merge the files of checkpoints: {error}"));
                }
            }
        }
    }

    /// Looks for the files of the chains among those that the storage has.
    pub fn check_present(&mut self, files: &HashSet<String>) {
        let is_missing = |chain: &Chain| {
            let name =
                chain.runs.iter().flat_map(Run::file_names).find(|name| !files.contains(name))?;
            Some(chain.storage.locate(&name))
        };
        if let Some(missing) = self.chains.values().find_map(is_missing) {
            self.give_up(&format_args!("{missing} is missing, and the newest checkpoint needs it"));
        }
    }

    fn give_up(&mut self, reason: &dyn std::fmt::Display) {
        tracing::warn!("{reason}; the next checkpoint will be whole");
        self.is_broken = true;
    }

    /// Starts the merges that are due among the runs that no merge has yet.
    pub fn start_merging(&mut self, writer: &Arc<Writer>) {
        let taken: HashSet<_> = self.runs_being_merged().collect();
        let due = self.chains.iter().filter_map(|(&owner, chain)| {
            let free = chain.runs.iter().take_while(|run| !taken.contains(&run.id)).count();
            Some(Merge {
                owner,
                count: chain.due_for_merging(free)?,
                chain: chain.clone(),
                id: RunId::random(),
            })
        });
        let merges: Vec<_> = due.collect();
        if merges.is_empty() || self.merging.len() == MOST_THREADS {
            return;
        }
        let is_cancelled = Arc::new(AtomicBool::new(false));
        let (own_merges, writer, own_flag) =
            (merges.clone(), Arc::clone(writer), Arc::clone(&is_cancelled));
        let thread = thread::Builder::new().name("checkpoint merger".to_owned());
        match thread
            .spawn(move || own_merges.into_iter().map(|it| it.run(&writer, &own_flag)).collect())
        {
            Ok(thread) => self.merging.push(Merging { merges, is_cancelled, thread }),
            Err(error) => tracing::warn!("cannot start a thread to merge checkpoints: {error}"),
        }
    }

    /// Ends any merges that are under way, and drops their results.
    pub fn stop_merging(&mut self) {
        for Merging { is_cancelled, thread, .. } in self.merging.drain(..) {
            is_cancelled.store(true, Relaxed);
            _ = thread.join();
        }
    }

    /// The runs that are being read or written by merges, although no checkpoint may have them.
    pub fn runs_being_merged(&self) -> impl Iterator<Item = &RunId> {
        let merges = self.merging.iter().flat_map(|merging| &merging.merges);
        merges.flat_map(|it| it.chain.runs[..it.count].iter().map(|run| &run.id).chain([&it.id]))
    }
}

impl Drop for Heads {
    fn drop(&mut self) {
        self.stop_merging();
    }
}

impl Merge {
    fn run(self, writer: &Writer, is_cancelled: &AtomicBool) -> Result<Run> {
        let goes_on = || !is_cancelled.load(Relaxed);
        let patience = |pause| {
            thread::sleep(pause);
            goes_on()
        };
        Run::write(self.id, self.chain.read(self.count), &mut |name, file| {
            if goes_on() {
                Ok(writer.publish(name, &[file], &patience)?)
            } else {
                Err("it is cancelled".into())
            }
        })
    }
}
