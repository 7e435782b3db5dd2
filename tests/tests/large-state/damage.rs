//! Checkpoints whose runs are no longer as they were written.

use std::fs;

use chainfuse::ErrorKind;
use chainfuse::prelude::*;

use super::rounds::Rounds;
use super::{accounts, checkpointed, expected_accounts, run_files};
use crate::support::{assert_contains, at, job, run, sorted};

const SIZE: (u64, usize) = (12, 1);

#[test]
fn any_truncation_changed_byte_swap_or_loss_is_refused_by_name() {
    let (folder, source) = (tempfile::tempdir().unwrap(), Rounds::new([12, 2, 1, 12]));
    let config = checkpointed(1, folder.path()).state_memory(0).keep_checkpoints(1);
    run(accounts(source.failing_before(3), SIZE, &collect()), config).unwrap_err();
    let (files, out) = (run_files(folder.path()), collect());
    let restore = || run(accounts(source.clone(), SIZE, &out), at(2).restore_from(folder.path()));
    let mut needed = 0;
    for (file, other) in files.iter().zip(files.iter().cycle().skip(1)) {
        let (whole, name) = (fs::read(file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        fs::remove_file(file).unwrap();
        // A merge may have been under way when the job failed.
        let Err(missing) = restore() else {
            assert_eq!(sorted(out.take()), expected_accounts(source.end(), SIZE));
            continue;
        };
        assert_contains(missing, &format!("{name} is missing"));
        needed += 1;
        let flipped =
            |at: usize| [&whole[..at], &[whole[at] ^ 1 << (at % 8)], &whole[at + 1..]].concat();
        let damaged = (0..whole.len()).flat_map(|at| [whole[..at].to_vec(), flipped(at)]);
        for content in damaged.chain(fs::read(other)) {
            fs::write(file, content).unwrap();
            let error = restore().unwrap_err();
            assert_eq!((error.kind(), out.take()), (ErrorKind::Checkpoint, vec![]));
            assert_contains(error, &format!("{name} is damaged"));
        }
        fs::write(file, whole).unwrap();
    }
    assert!(needed >= 2, "{files:?}");
    restore().unwrap();
    assert_eq!(sorted(out.take()), expected_accounts(source.end(), SIZE));
}

#[test]
fn a_run_that_is_deleted_under_a_job_is_made_up_for_by_a_whole_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let (path, sums) = (folder.path().to_owned(), collect());
    let sum = |source: Rounds| {
        let path = path.clone();
        let delete = move |n: u64| {
            run_files(&path).iter().filter(|_| n == 100).for_each(|file| _ = fs::remove_file(file));
            (n % 100, 1)
        };
        job(|env| {
            let ones = env.source(source).uid("numbers").map(delete).key_by(|one| &one.0);
            ones.window(EndOfInput)
                .fold(0, |sum, one| *sum += one.1)
                .uid("sums")
                .map(|it| it.value)
                .sink(sums.clone());
        })
    };
    let (source, config) =
        (Rounds::new([100, 1, 1, 1, 1, 96]), checkpointed(1, folder.path()).state_memory(0));
    run(sum(source.failing_before(5)), config.clone()).unwrap_err();
    run(sum(source), config).unwrap();
    assert_eq!(sums.take(), [2_u64; 100]);
}
