//! A failure at each step of writing a checkpoint and of committing its output.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use chainfuse::checkpoint::{Folder, Storage};
use chainfuse::connectors::{Barrier, Sink, TwoPhase, TwoPhaseWriter};
use chainfuse::prelude::*;
use chainfuse::{Error, Summary};

use super::paced::{ALL, Paced};
use crate::support::{assert_contains, at, files_in, is_hidden, job, published, run, sorted};

const STEPS: [&str; 10] = [
    "write",
    "prepare",
    "prepared",
    "list",
    "publish",
    "published",
    "remove",
    "commit",
    "committed",
    "recover",
];

/// Fails one step at its nth time.
#[derive(Debug, Clone, Default)]
struct Fault(Arc<Mutex<Option<(&'static str, usize)>>>);

impl Fault {
    fn at(step: &'static str, nth: usize) -> Self {
        Self(Arc::new(Mutex::new(Some((step, nth)))))
    }

    fn pass(&self, step: &str) -> io::Result<()> {
        let due = self.0.lock().unwrap().take_if(|(planned, left)| {
            *left -= usize::from(*planned == step);
            *left == 0
        });
        due.map_or(Ok(()), |_| Err(io::Error::new(io::ErrorKind::StorageFull, "injected")))
    }
}

#[derive(Debug)]
struct Faulty(Folder, Fault);

impl Storage for Faulty {
    fn locate(&self, name: &str) -> String {
        self.0.locate(name)
    }

    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
        self.0.lock()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.1.pass("list").and_then(|()| self.0.list())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.0.read(name)
    }

    fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        self.1.pass("publish")?;
        self.0.publish(name, pieces)?;
        self.1.pass("published")
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.1.pass("remove").and_then(|()| self.0.remove(name))
    }
}

/// Transactions by their random ids, so that a batch which is written twice shows.
type Ledger = Arc<Mutex<BTreeMap<u64, Vec<String>>>>;

#[derive(Clone)]
struct Clerk {
    ledger: Ledger,
    fault: Fault,
    batch: Vec<String>,
}

impl Sink<String> for Clerk {
    type Writer = TwoPhase<Self, String>;
    const NAME: &str = "clerk";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        Ok(TwoPhase::new(self, setup))
    }
}

impl TwoPhaseWriter<String> for Clerk {
    type Prepared = (u64, Vec<String>);

    fn write(&mut self, line: String) -> Result<()> {
        self.batch.push(line);
        Ok(self.fault.pass("write")?)
    }

    fn prepare(&mut self, _: Barrier) -> Result<Vec<Self::Prepared>> {
        self.fault.pass("prepare")?;
        let halves = [self.batch.split_off(self.batch.len() / 2), std::mem::take(&mut self.batch)];
        self.fault.pass("prepared")?;
        Ok(halves.map(|half| (fastrand::u64(..), half)).into())
    }

    fn commit(&mut self, transactions: Vec<Self::Prepared>) -> Result<()> {
        transactions.into_iter().try_for_each(|(id, lines)| {
            self.fault.pass("commit")?;
            self.ledger.lock().unwrap().insert(id, lines);
            Ok(self.fault.pass("committed")?)
        })
    }

    fn recover(&mut self, transactions: Vec<Self::Prepared>) -> Result<()> {
        self.fault.pass("recover")?;
        self.commit(transactions)
    }
}

fn count(folder: &Path, ledger: &Ledger, fault: &Fault, config: Config) -> Result<Summary, Error> {
    let job = job(|env| {
        let ones = env.source(Paced).uid("numbers").map(|n| (n % 7, 1_u64)).key_by(|one| &one.0);
        let counts = ones.reduce(|count, one| count.1 += one.1).uid("count");
        let (lines, copy) = counts.map(|(key, count)| format!("{key} {count}")).tee();
        let clerk = Clerk { ledger: ledger.clone(), fault: fault.clone(), batch: Vec::new() };
        lines.sink(clerk).uid("ledger");
        copy.rebalance().sink(file_sink(folder.join("out")).lines()).uid("files");
    });
    let storage = Faulty(Folder::new(folder.join("saved")), fault.clone());
    let config = config.checkpoint_storage(storage).keep_checkpoints(1);
    run(job, config.checkpoint_interval(Duration::from_millis(1)))
}

#[track_caller]
fn assert_exactly_once(folder: &Path, ledger: &Ledger, case: &str) {
    let expected = sorted(ALL.map(|n| format!("{} {}", n % 7, n / 7 + 1)).collect());
    let booked = ledger.lock().unwrap().values().flatten().cloned().collect();
    assert_eq!(sorted(booked), expected, "{case}");
    assert_eq!(sorted(published(&folder.join("out"))), expected, "{case}");
    assert!(!files_in(&folder.join("out")).iter().any(|file| is_hidden(file)), "{case}");
}

#[test]
fn a_failure_at_any_step_and_another_in_the_restore_lose_and_repeat_nothing() {
    let mut random = fastrand::Rng::with_seed(3);
    for (step, nth) in STEPS.into_iter().flat_map(|step| [1, 2, 3].map(|nth| (step, nth))) {
        let (folder, ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
        let mut attempt = |fault: &Fault, fewest_subtasks| {
            let config = at(random.usize(fewest_subtasks..=4)).chaining(random.bool());
            count(folder.path(), &ledger, fault, config)
        };
        let fault = Fault::at(step, nth);
        let first = attempt(&fault, 3);
        assert!(fault.0.lock().unwrap().is_none(), "`{step}` is not reached {nth} times");
        // An old checkpoint that cannot be found or removed does no harm.
        let is_pruning = step == "remove" || (step, nth) == ("list", 3);
        assert_eq!(first.is_ok(), is_pruning, "{step} {nth}: {first:?}");
        // Neither of these completes a checkpoint, so the same one is restored three times.
        attempt(&Fault::at("committed", 1), 1).unwrap_err();
        attempt(&Fault::at("publish", 1), 1).unwrap_err();
        attempt(&Fault::default(), 1).unwrap();
        assert_exactly_once(folder.path(), &ledger, &format!("{step} {nth}"));
    }
}

#[test]
fn a_full_disk_names_the_checkpoint_and_leaves_the_one_before() {
    let (folder, ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
    // The first file that is published is the folder's id.
    let error = count(folder.path(), &ledger, &Fault::at("publish", 4), at(2)).unwrap_err();
    let saved = folder.path().join("saved");
    let failed = saved.join("checkpoint-00000003");
    assert_contains(error, &format!("cannot write {}: injected", failed.display()));
    chainfuse::checkpoint::Checkpoint::open(saved.join("checkpoint-00000002")).unwrap();
}

#[test]
fn a_job_restarts_by_itself_as_often_as_it_may() {
    for step in ["write", "published", "committed"] {
        let (folder, ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
        let summary = count(folder.path(), &ledger, &Fault::at(step, 4), at(2).restarts(1));
        assert_eq!(summary.unwrap().restarts, 1);
        assert_exactly_once(folder.path(), &ledger, step);
    }

    let (folder, opened) = (tempfile::tempdir().unwrap(), collect());
    let seen = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&seen);
    let hopeless = job(|env| {
        let fail = move |n: u64| -> u64 {
            *counter.lock().unwrap() += 1;
            panic!("not {n}")
        };
        env.source(Paced).uid("numbers").map(fail).sink(opened.clone());
    });
    let error = run(hopeless, at(1).checkpoint_dir(folder.path()).restarts(2)).unwrap_err();
    assert_eq!((error.operator(), *seen.lock().unwrap()), (Some("map"), 3));
}
