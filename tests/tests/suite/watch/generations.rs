//! Which of the files that are named after a log are its generations.

use std::fs::File;
use std::io::Write;
use std::thread;

use chainfuse::prelude::*;

use super::{Follower, Logs, OFTEN, gzip};
use crate::support::{job, run};

/// Runs `test` on a log that has had the lines `1` and `2`, watched by its path and by a glob.
fn with_a_log(prepare: impl Fn(&Logs), test: impl Fn(&Logs, &mut Follower<'_>)) {
    for pattern in ["app.log", "*.log"] {
        let logs = Logs::new();
        prepare(&logs);
        logs.append("app.log", "1\n2\n");
        let mut follower = Follower::of_lines(&logs, pattern);
        follower.expect("1 2");
        test(&logs, &mut follower);
        follower.expect_nothing();
        follower.during(true, || {});
        follower.expect_nothing();
    }
}

#[test]
fn an_old_generation_that_is_compressed_or_deleted_hides_no_new_one() {
    for is_deleted in [false, true] {
        // It is as long as the generation `c`.
        let prepare = |logs: &Logs| logs.append("app.log.1", "o\n");
        with_a_log(prepare, |logs, follower| {
            follower.during(true, || {
                if is_deleted {
                    logs.remove("app.log.1");
                }
                for line in ["b\n", "c\n", "d\n"] {
                    logs.append("app.log", line);
                    logs.rotate("app.log");
                }
                logs.append("app.log", "e\n");
            });
            follower.expect("b c d e");
        });
    }
}

#[test]
fn generations_are_read_although_no_file_was_known() {
    for (pattern, has_existed) in [("*.log", false), ("*.log", true), ("app.log", true)] {
        let logs = Logs::new();
        if has_existed {
            logs.append("app.log", "first\n");
        }
        let mut follower = Follower::of_lines(&logs, pattern);
        if has_existed {
            follower.expect("first");
            logs.remove("app.log");
        }
        for _ in 0..2 {
            follower.expect_nothing();
            follower.during(true, || {});
        }
        follower.during(true, || {
            logs.append("app.log.7", "old\n");
            logs.age("app.log.7");
            logs.append("app.log", "a\n");
            logs.rotate("app.log");
            logs.append("app.log", "b\n");
        });
        follower.expect("a b");
        follower.expect_nothing();
    }
}

#[test]
fn a_sibling_of_a_log_that_was_not_rotated_is_left_alone() {
    for is_down in [false, true] {
        let logs = Logs::new();
        logs.append("node", "a\n");
        let mut follower = Follower::of_lines(&logs, "node");
        follower.expect("a");
        follower.expect_nothing();
        follower.during(is_down, || {
            logs.append("node-2", "other\n");
            logs.append("node", "b\n");
        });
        follower.expect("b");
        follower.expect_nothing();
        follower.during(is_down, || {
            logs.append("node-2", "more\n");
            logs.rotate("node");
            logs.append("node", "c\n");
        });
        follower.expect("c");
        follower.expect_nothing();
    }
}

#[test]
fn a_temporary_file_is_read_only_once_it_has_replaced_the_log() {
    for is_down in [false, true] {
        with_a_log(
            |_| {},
            |logs, follower| {
                follower.during(is_down, || logs.append("app.log.4711", "1\n2\n3\n"));
                follower.expect_nothing();
                follower.during(is_down, || {
                    logs.rename("app.log.4711", "app.log");
                    logs.append("app.log.4712", "1\n2\n3\n4\n");
                });
                follower.expect("3");
                follower.expect_nothing();
                follower.during(is_down, || logs.rename("app.log.4712", "app.log"));
                follower.expect("4");
            },
        );
    }
}

#[test]
fn a_temporary_file_that_has_been_the_log_is_a_generation() {
    for rotations in [1, 2] {
        with_a_log(
            |_| {},
            |logs, follower| {
                logs.append("app.log.4711", "x\n");
                follower.expect_nothing();
                follower.during(true, || {
                    logs.rename("app.log.4711", "app.log");
                    for _ in 0..rotations {
                        logs.rotate("app.log");
                        logs.append("app.log", "");
                    }
                });
                follower.expect("x");
            },
        );
    }
}

#[test]
fn an_old_archive_does_not_stand_in_for_an_empty_log_that_is_gone() {
    let prepare = |logs: &Logs| logs.append("app.log.9.gz", gzip(b"old\n"));
    with_a_log(prepare, |logs, follower| {
        logs.overwrite("app.log", "");
        follower.expect_nothing();
        follower.during(true, || logs.replace("app.log", "a\n"));
        follower.expect("a");
    });
}

#[test]
fn a_truncated_log_that_begins_as_it_did_is_read_anew() {
    for (copy, unread, anew, expected) in [
        ("app.log.1", "", "1\n2\n3\n", "1 2 3"),
        ("app.log.1", "3\n", "1\n2\n", "3 1 2"),
        ("app.log-20240131", "x\n", "1\n2\ny\n", "x 1 2 y"),
    ] {
        with_a_log(
            |_| {},
            |logs, follower| {
                follower.during(true, || {
                    logs.append("app.log", unread);
                    logs.copy("app.log", copy);
                    logs.overwrite("app.log", anew);
                });
                follower.expect(expected);
            },
        );
    }
}

#[test]
fn generations_with_the_same_content_are_each_read() {
    with_a_log(
        |_| {},
        |logs, follower| {
            follower.during(true, || {
                logs.copy("app.log", "app.log.2");
                logs.copy("app.log", "app.log.1");
                logs.overwrite("app.log", "1\n2\n3\n");
            });
            follower.expect("1 2 1 2 3");
        },
    );
}

#[test]
fn a_compressed_log_is_not_continued_by_a_new_one_that_begins_alike() {
    with_a_log(
        |_| {},
        |logs, follower| {
            follower.during(true, || {
                logs.append("app.log", "x\n");
                logs.compress("app.log", "app.log.1.gz");
                logs.append("app.log", "1\n2\ny\n");
            });
            follower.expect_unordered("1 2 x y");
        },
    );
}

#[test]
fn a_backup_is_no_sign_of_a_truncation() {
    for backup in ["app.log.bak", "app.log.4711"] {
        with_a_log(
            |_| {},
            |logs, follower| {
                follower.during(true, || {
                    logs.copy("app.log", backup);
                    logs.append("app.log", "3\n");
                });
                follower.expect("3");
            },
        );
    }
}

#[test]
fn a_log_that_is_written_again_just_as_it_was_is_read_anew() {
    let cases = ["app.log.1", "app.log-20240131", "app-2024-01-31.log"].map(|copy| {
        [(2, false, ""), (2, true, "x\n"), (20_000, false, ""), (20_000, true, "x\n")]
            .map(|(count, is_down, more)| (copy, count, is_down, more))
    });
    thread::scope(|scope| {
        for case @ (copy, count, is_down, more) in cases.concat() {
            scope.spawn(move || {
                let (logs, beats) = (Logs::new(), "beat\n".repeat(count));
                logs.append("app.log", &beats);
                let mut follower = Follower::of_lines(&logs, "app.log");
                assert_eq!(follower.next(count).len(), count);
                let anew = beats + more;
                follower.during(is_down, || {
                    logs.copy("app.log", copy);
                    // The times of files are coarser than the clock.
                    thread::sleep(2 * OFTEN);
                    // In place, so that no look finds the log shorter.
                    let log = File::options().write(true).open(logs.path("app.log"));
                    log.unwrap().write_all(anew.as_bytes()).unwrap();
                });
                let lines = follower.next(anew.lines().count());
                assert!(lines.into_iter().eq(anew.lines()), "{case:?}");
                follower.expect_nothing();
            });
        }
    });
}

#[test]
fn a_backup_that_the_running_job_has_seen_is_no_sign_of_a_truncation() {
    for is_down in [false, true] {
        with_a_log(
            |_| {},
            |logs, follower| {
                logs.copy("app.log", "app.log.20240131");
                // The look that finds this line has found the backup too.
                logs.append("app.log", "3\n");
                follower.expect("3");
                follower.during(is_down, || logs.append("app.log", "4\n"));
                follower.expect("4");
            },
        );
    }
}

#[test]
fn the_archive_of_an_earlier_generation_is_no_copy_of_a_log_that_begins_alike() {
    with_a_log(
        |_| {},
        |logs, follower| {
            logs.append("app.log", "a\n");
            logs.rotate("app.log");
            logs.append("app.log", "1\n2\n");
            follower.expect("a 1 2");
            follower.during(true, || {
                logs.compress("app.log.1", "app.log.1.gz");
                logs.append("app.log", "b\n");
            });
            follower.expect("b");
        },
    );
}

#[test]
fn a_copy_that_waits_for_the_truncation_may_be_compressed_before_the_next_look() {
    with_a_log(
        |_| {},
        |logs, follower| {
            logs.copy("app.log", "app.log.1");
            follower.expect_nothing();
            follower.during(true, || {
                logs.overwrite("app.log", "a\n");
                logs.compress("app.log.1", "app.log.2.gz");
                logs.rename("app.log", "app.log.1");
                logs.append("app.log", "b\n");
            });
            follower.expect("a b");
        },
    );
}

#[test]
fn generations_are_read_although_their_log_is_missing() {
    for is_down in [false, true] {
        let logs = Logs::new();
        logs.append("other.log.1", "old\n");
        logs.append("app.log", "a\n");
        let mut follower = Follower::of_lines(&logs, "*.log");
        follower.expect("a");
        logs.rotate("app.log");
        follower.expect_nothing();
        follower.during(true, || {
            logs.append("app.log", "b\n");
            logs.rotate("app.log");
        });
        follower.expect("b");
        follower.during(is_down, || {
            logs.replace("new.log.1", "c\n");
            logs.replace("new.log-20240131.gz", gzip(b"d\n"));
            logs.append("upload.log.4711", "temporary\n");
            logs.append("notes.txt.1", "unrelated\n");
        });
        follower.expect_unordered("c d");
        follower.expect_nothing();
    }
}

#[test]
fn a_rotation_before_the_first_checkpoint_is_not_lost_in_a_crash() {
    let logs = Logs::new();
    logs.append("app.log.2", "old\n");
    logs.append("app.log", "1\n2\n");
    logs.age("app.log");
    // The times of files are coarser than the clock.
    let pause = || thread::sleep(5 * OFTEN);
    pause();
    let crashing = job(|env| {
        let lines = env.source(files(logs.path("app.log")).lines().watch(OFTEN)).uid("in");
        lines.for_each(|line| assert_ne!(line, "2", "a planned crash"));
    });
    assert!(run(crashing, logs.config(1).checkpoint_interval(HOUR)).is_err());
    pause();
    logs.rename("app.log", "app.log.1");
    logs.append("app.log", "3\n");

    let mut follower = Follower::of_lines(&logs, "app.log");
    follower.expect("1 2 3");
    follower.expect_nothing();
}
