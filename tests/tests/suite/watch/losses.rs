//! What the user is told when files go while the job is down.

use std::thread;

use super::{Follower, Logs, OFTEN};
use crate::support::{finish, piped, published, sorted, wait_until};

/// Reads the line `a` from `app.log`, and makes a `change` while the job is down. Returns the
/// warnings of the next run, which has to read these sorted `words`.
fn warnings_after(change: impl FnOnce(&Logs), words: &str) -> Vec<String> {
    let logs = Logs::new();
    logs.append("app.log", "a\n");
    let mut follower = Follower::of_lines(&logs, "");
    follower.expect("a");
    follower.expect_nothing();
    follower.stop();
    change(&logs);

    let options = "run flaky --input watched --checkpoint-dir saved --checkpoint-interval 10ms";
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_interrupted-jobs"));
    let mut child = piped(command.args(options.split(' ')).current_dir(logs.0.path()));
    let read = || sorted(published(&logs.path("../out")));
    wait_until(|| read().len() >= words.split(' ').count());
    thread::sleep(20 * OFTEN);
    child.kill().unwrap();
    let log = finish(child, b"").stderr;
    assert_eq!(read().join(" "), words);
    log.lines().filter_map(|line| Some(line[line.find("in/app.log")?..].to_owned())).collect()
}

/// Leaves `a b` in `app.log.3.gz`, `c` in `app.log.2.gz`, `d` in `app.log.1` and `e` in the log.
fn rotate_three_times(logs: &Logs) {
    for line in ["b\n", "c\n", "d\n"] {
        logs.append("app.log", line);
        logs.rotate("app.log");
    }
    logs.append("app.log", "e\n");
}

#[test]
fn generations_that_are_all_there_are_no_cause_for_a_warning() {
    assert_eq!(warnings_after(rotate_three_times, "b c d e"), [""; 0]);
}

#[test]
fn a_delivered_file_may_be_cleared_away_without_a_warning() {
    let clear_away = |logs: &Logs| {
        logs.remove("app.log");
        logs.append("next", "b\n");
    };
    assert_eq!(warnings_after(clear_away, "b"), [""; 0]);
}

#[test]
fn a_generation_that_was_being_read_and_has_rotated_away_is_named() {
    let rotate_away = |logs: &Logs| {
        rotate_three_times(logs);
        logs.remove("app.log.3.gz");
    };
    let expected = "in/app.log was removed or replaced after it was last read; \
                    any records from line 2 on are lost, as are any later generations that are gone";
    assert_eq!(warnings_after(rotate_away, "c d e"), [expected]);
}

#[test]
fn a_gap_in_the_numbering_is_named() {
    let leave_a_gap = |logs: &Logs| {
        rotate_three_times(logs);
        logs.remove("app.log.2.gz");
    };
    let expected = "in/app.log was rotated 3 times since it was last read, \
                    and in/app.log.2 is missing; any records that it had are lost";
    assert_eq!(warnings_after(leave_a_gap, "b d e"), [expected]);
}

#[test]
fn a_copy_that_may_be_a_backup_is_named() {
    let back_up = |logs: &Logs| {
        logs.copy("app.log", "app.log.20240131");
        logs.append("app.log", "b\n");
    };
    let expected = "in/app.log begins with all of in/app.log.20240131, and is read from its start \
                    as after a truncation; if that copy is a backup, its records come twice";
    assert_eq!(warnings_after(back_up, "a b"), [expected]);
}
