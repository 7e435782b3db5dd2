//! What checkpoints write, keep and delete when little of a large state changes.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use chainfuse::checkpoint::{Checkpoint, Fate, Storage};
use chainfuse::prelude::*;

use super::rounds::Rounds;
use super::{Account, accounts, checkpointed, expected_accounts, run_files};
use crate::support::{Sandbox, assert_contains, at, job, run, sorted};

/// 20 MB in all.
const STATE: (u64, usize) = (10_000, 2000);

/// A round for all the keys, so many that change fifty each, and one more for all.
fn rounds(small: usize) -> Rounds {
    Rounds::new([STATE.0].into_iter().chain(vec![50; small]).chain([STATE.0]))
}

/// A user's own storage, with only the required methods.
#[derive(Debug, Clone, Default)]
struct Counting {
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    written: Arc<AtomicUsize>,
    /// Every third write times out while this is above zero.
    failures: Arc<AtomicUsize>,
    writes: Arc<AtomicUsize>,
}

impl Storage for Counting {
    fn locate(&self, name: &str) -> String {
        format!("counting:{name}")
    }

    fn lock(&self) -> io::Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(()))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().unwrap().keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.files.lock().unwrap().get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn publish(&self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        if self.writes.fetch_add(1, SeqCst) % 3 == 2
            && self.failures.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.written.fetch_add(pieces.iter().map(|piece| piece.len()).sum(), SeqCst);
        self.files.lock().unwrap().insert(name.to_owned(), pieces.concat());
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().unwrap().remove(name);
        Ok(())
    }
}

impl Counting {
    fn config(&self, subtasks: usize) -> Config {
        at(subtasks).checkpoint_storage(self.clone()).checkpoint_interval(SECOND / 200)
    }
}

#[test]
fn a_checkpoint_writes_what_has_changed_also_after_a_restore_and_the_chain_stays_short() {
    for memory in [1 << 30, 1 << 20] {
        let (storage, source, out) = (Counting::default(), rounds(60), collect());
        let config = storage.config(2).state_memory(memory).keep_checkpoints(1);
        // What the job starts from is copied in as one run for each subtask, so no merge is due.
        let (first, start) =
            (|| accounts(source.failing_before(1), STATE, &out), tempfile::tempdir().unwrap());
        run(first(), checkpointed(2, start.path())).unwrap_err();
        run(first(), config.clone().restore_from(start.path())).unwrap_err();
        assert!(storage.written.swap(0, SeqCst) > 20_000_000);

        // The changes come to 6 MB. Merging writes them again twice, and each checkpoint has a manifest.
        run(accounts(source.failing_before(61), STATE, &out), config.clone()).unwrap_err();
        let written = storage.written.load(SeqCst);
        assert!((6_000_000..20_000_000).contains(&written), "{written}");
        let files = storage.files.lock().unwrap().clone();
        assert!(files.len() < 40, "{:?}", files.keys());
        assert!(files.values().map(Vec::len).sum::<usize>() < 35_000_000);

        run(accounts(source.clone(), STATE, &out), config.parallelism(3)).unwrap();
        assert!(sorted(out.take()) == expected_accounts(source.end(), STATE));
    }
}

#[test]
fn a_write_that_times_out_is_tried_again_and_counted() -> Result<()> {
    let (storage, source, out) = (Counting::default(), Rounds::new([10; 5]), collect());
    storage.failures.store(2, SeqCst);
    let running = accounts(source, (10, 1), &out).start(storage.config(2))?;
    let monitor = running.monitor();
    assert_eq!(running.wait()?.restarts, 0);
    assert_eq!(monitor.metrics().checkpoints.failed, 2);
    assert_eq!(sorted(out.take()), expected_accounts(50, (10, 1)));
    Ok(())
}

#[test]
fn every_checkpoint_that_is_kept_restores_and_no_other_file_stays() {
    let (folder, source, size) = (
        tempfile::tempdir().unwrap(),
        Rounds::new([400; 1].into_iter().chain([20; 40]).chain([400])),
        (400, 10),
    );
    let config = checkpointed(2, folder.path()).state_memory(0).keep_checkpoints(4);
    run(accounts(source.failing_before(41), size, &collect()), config.clone()).unwrap_err();
    let names = fs::read_dir(folder.path())
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let kept: Vec<_> = names.filter(|name| name.starts_with("checkpoint-")).collect();
    assert_eq!(kept.len(), 4);
    for name in kept {
        let out = collect();
        run(accounts(source.clone(), size, &out), at(3).restore_from(folder.path().join(name)))
            .unwrap();
        assert_eq!(sorted(out.take()), expected_accounts(source.end(), size));
    }
    // In memory, so little state goes into the checkpoint's own file.
    run(accounts(source, size, &collect()), config.state_memory(1 << 30).keep_checkpoints(1))
        .unwrap();
    assert_eq!(run_files(folder.path()).len(), 0);
}

#[test]
fn a_savepoint_can_be_moved_shown_checked_and_migrated() -> Result<()> {
    #[derive(Debug, Clone, Serialize, Deserialize)]
    struct Visits(u64, u64);

    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-running-totals"));
    let (source, size) = (Rounds::new([500, 20, 20, 20, 500]), (500, 10));
    let config =
        checkpointed(2, &sandbox.path("saved")).state_memory(0).savepoint(sandbox.path("point"));
    run(accounts(source.failing_before(3), size, &collect()), config.clone()).unwrap_err();
    run(accounts(Rounds::new([500, 20, 20, 20]), size, &collect()), config)?;
    fs::remove_dir_all(sandbox.path("saved"))?;
    fs::rename(sandbox.path("point"), sandbox.path("moved"))?;
    assert_eq!(run_files(&sandbox.path("moved")).len(), 2);

    assert_contains(
        sandbox.succeed("state list moved --operator accounts").stdout,
        r#""entries":500"#,
    );
    let dump = sandbox.succeed("state dump moved --operator accounts").stdout;
    assert_eq!((dump.lines().count(), dump.matches(r#""visits":2"#).count()), (500, 60));

    let totals = collect();
    let migrated = || {
        job(|env| {
            let visits = env
                .source(iter((0..500).map(|key| Visits(key, 1))))
                .uid("more")
                .key_by(|visits| &visits.0);
            let sums =
                visits.reduce(|total, next| total.1 += next.1).uid("accounts").state_version(2);
            sums.migrate_state(1, |(_, old): (u64, Account)| Visits(old.key, 10 * old.visits))
                .sink(totals.clone());
        })
    };
    let fates = migrated().check_from(&Checkpoint::open(sandbox.path("moved"))?, &at(1))?;
    assert!(matches!(fates[0].fate, Fate::Migrated(_)), "{fates:?}");
    let config = checkpointed(2, &sandbox.path("new")).state_memory(0).drop_unclaimed_state(true);
    run(migrated(), config.restore_from(sandbox.path("moved")))?;
    assert_eq!(totals.take().iter().map(|visits| visits.1).sum::<u64>(), 10 * 560 + 500);
    let fates = migrated().check_from(&Checkpoint::open(sandbox.path("new"))?, &at(1))?;
    assert_eq!(fates[0].fate, Fate::Kept);
    Ok(())
}
