//! Checkpoints and inputs that are no longer as they were written.

use std::fs;

use chainfuse::checkpoint::Checkpoint;

use super::{RUNNING_TOTALS, Sandbox};
use crate::support::{assert_contains, published};

const RUN: &str = "run --input in --output out --checkpoint-dir saved";

fn after_two_runs() -> Sandbox {
    let sandbox = Sandbox::new(RUNNING_TOTALS);
    sandbox.write("in/a.jsonl", "{\"key\":\"a\",\"value\":3}\n".repeat(2));
    sandbox.succeed(RUN);
    sandbox.succeed(RUN);
    sandbox
}

#[test]
fn any_truncation_or_changed_byte_is_refused_by_name() {
    let sandbox = after_two_runs();
    let (path, folder) = (sandbox.path("saved/checkpoint-00000002"), sandbox.path("saved"));
    let whole = fs::read(&path).unwrap();
    for place in 0..whole.len() {
        let flipped =
            |bits: u8| [&whole[..place], &[whole[place] ^ bits], &whole[place + 1..]].concat();
        for damaged in [whole[..place].to_vec(), flipped(1 << (place % 8)), flipped(0xff)] {
            fs::write(&path, damaged).unwrap();
            assert_contains(Checkpoint::open(&folder).unwrap_err(), "checkpoint-00000002 ");
        }
    }
}

#[test]
fn going_back_past_a_damaged_checkpoint_takes_a_flag() {
    let sandbox = after_two_runs();
    sandbox.write("saved/checkpoint-00000002", "chainfuse checkpoint\n\x01\0\0\0and no more");
    let error = sandbox.fail(RUN);
    assert_contains(&error, "checkpoint-00000002 is damaged: its checksum does not match");
    assert_contains(error, "`--from saved/checkpoint-00000001` goes back");

    fs::copy(sandbox.path("saved/checkpoint-00000001"), sandbox.path("foreign")).unwrap();
    assert_contains(sandbox.fail(&format!("{RUN} --from foreign")), "00000002 is damaged");

    sandbox.succeed(&format!("{RUN} --from saved/checkpoint-00000001"));
    sandbox.succeed(RUN);
    assert_eq!(published(&sandbox.path("out")).len(), 2);
}

#[test]
fn a_newer_format_is_named() {
    let sandbox = after_two_runs();
    sandbox.write("saved/checkpoint-00000003", "chainfuse checkpoint\n\x07\0\0\0who knows what");
    assert_contains(sandbox.fail(RUN), "checkpoint-00000003 has format version 7, and this build");
}

#[test]
fn the_other_files_of_the_folder_hold_nothing_that_could_change_a_result() {
    let sandbox = after_two_runs();
    for name in ["id", ".lock", ".unpublished", "checkpoint-00000001", "checkpoint-9", "notes"] {
        sandbox.write(&format!("saved/{name}"), "x");
        sandbox.succeed(RUN);
    }
    assert_eq!(published(&sandbox.path("out")).len(), 2);
}

#[test]
fn a_folder_that_cannot_be_written_is_named_before_any_record() {
    let sandbox = after_two_runs();
    for flag in ["--checkpoint-dir", "--savepoint"] {
        let error = sandbox.fail(&format!("run --input in --output other {flag} in/a.jsonl/below"));
        assert_contains(error, "cannot use in/a.jsonl/below: ");
    }
    assert!(!sandbox.path("other").exists());
}
