//! Logs that grow, and are renamed, truncated, compressed, replaced and deleted.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::{Follower, Logs, gzip};

/// Runs `test` on a log that has had the line `a`, for each way to watch it, with changes made
/// while the job runs and while it is down.
fn with_a_log(test: impl Fn(&Logs, &mut Follower<'_>, bool) + Sync) {
    thread::scope(|scope| {
        for (pattern, is_down) in
            ["", "*.log", "app.log"].map(|it| [(it, false), (it, true)]).concat()
        {
            let (test, name) = (&test, format!("{pattern:?}, is down: {is_down}"));
            let run = move || {
                let logs = Logs::new();
                logs.append("app.log", "a\n");
                let mut follower = Follower::of_lines(&logs, pattern);
                follower.expect("a");
                test(&logs, &mut follower, is_down);
                follower.during(true, || {});
                follower.expect_nothing();
            };
            thread::Builder::new().name(name).spawn_scoped(scope, run).unwrap();
        }
    });
}

/// Lines that are too many to be compared at every look.
fn long_text(tag: &str) -> String {
    (0..2000).map(|line| format!("{tag}{line:049}\n")).collect::<Vec<_>>().concat()
}

#[test]
fn a_line_waits_for_its_ending() {
    with_a_log(|logs, follower, is_down| {
        follower.during(is_down, || logs.append("app.log", b"b\nc\xc3"));
        follower.expect("b");
        follower.expect_nothing();
        follower.during(is_down, || logs.append("app.log", b"\xa9\r"));
        follower.expect_nothing();
        follower.during(is_down, || logs.append("app.log", "\nd\n"));
        follower.expect("cé d");
    });
}

#[test]
fn a_quiet_line_comes_without_its_ending_and_nothing_after_it_is_lost() {
    with_a_log(|logs, follower, is_down| {
        for (text, lines) in [("b", "b"), ("\r\nc", "c"), ("d\ne", "d e")] {
            follower.during(is_down, || {
                logs.append("app.log", text);
                logs.age("app.log");
            });
            follower.expect(lines);
        }
    });
}

#[test]
fn a_renamed_log_is_read_to_its_end_before_the_new_one() {
    with_a_log(|logs, follower, is_down| {
        follower.during(is_down, || {
            logs.append("app.log", "b\nc");
            logs.rename("app.log", "app.log.1");
            logs.append("app.log", "a\nd\n");
        });
        follower.expect("b c a d");
    });
}

#[test]
fn a_renamed_log_may_get_more_lines_whatever_its_name() {
    with_a_log(|logs, follower, is_down| {
        follower.during(is_down, || logs.rename("app.log", "previous"));
        follower.expect_nothing();
        follower.during(is_down, || logs.append("previous", "b\n"));
        follower.expect("b");
        follower.during(is_down, || logs.append("app.log", "c\n"));
        follower.expect("c");
    });
}

#[test]
fn generations_that_were_never_seen_are_read_from_the_oldest_on() {
    with_a_log(|logs, follower, _| {
        follower.during(true, || {
            logs.append("app.log", "b\n");
            logs.compress("app.log", "app.log.3.gz");
        });
        follower.expect("b");
        follower.during(true, || {
            logs.append("app.log.2", "c\n");
            let earlier = fs::metadata(logs.path("app.log.2")).unwrap().modified().unwrap();
            logs.append("app.log.1", "d\n");
            let later = File::options().append(true).open(logs.path("app.log.1")).unwrap();
            later.set_modified(earlier + super::OFTEN).unwrap();
            logs.append("app.log", "e\n");
        });
        follower.expect("c d e");
    });
}

#[test]
fn files_beside_a_watched_log_are_left_alone() {
    let logs = Logs::new();
    logs.append("app.log.1", "old\n");
    logs.append("app.log", "a\n");
    let mut follower = Follower::of_lines(&logs, "app.log");
    follower.expect("a");
    logs.append("app.log.lock", "lock\n");
    logs.append("app-2.log", "other\n");
    logs.copy("app.log", "app.log.20240131");
    follower.expect_nothing();
    follower.during(true, || {
        logs.compress("app.log.1", "app.log.2.gz");
        logs.rename("app.log", "app.log.1");
        logs.append("app.log", "b\n");
    });
    follower.expect("b");
    follower.expect_nothing();
}

#[test]
fn the_copy_of_a_truncated_log_is_read_on_where_the_log_was() {
    for copy in ["app.log.1", "app-2024-01-31.log", "app.log.bak"] {
        with_a_log(|logs, follower, is_down| {
            follower.during(is_down, || {
                logs.append("app.log", "b\n");
                logs.copy("app.log", copy);
                logs.overwrite("app.log", "c\nd\ne\n");
            });
            follower.expect("b c d e");
        });
    }
}

#[test]
fn a_copy_waits_for_the_truncation_while_the_log_goes_on() {
    with_a_log(|logs, follower, is_down| {
        logs.copy("app.log", "app.log.1");
        follower.expect_nothing();
        logs.append("app.log", "b\n");
        follower.expect("b");
        follower.during(is_down, || logs.overwrite("app.log", "c\n"));
        follower.expect("c");
    });
}

#[test]
fn a_truncation_ends_the_last_line() {
    with_a_log(|logs, follower, _| {
        logs.append("app.log", "b\nc");
        follower.expect("b");
        follower.expect_nothing();
        logs.overwrite("app.log", "");
        follower.expect("c");
        logs.append("app.log", "b\n");
        follower.expect("b");
    });
}

#[test]
fn the_hole_that_a_writer_leaves_after_a_truncation_is_no_line() {
    let logs = Logs::new();
    let mut writer = File::create(logs.path("app.log")).unwrap();
    let mut follower = Follower::of_lines(&logs, "");
    for line in ["first", "second", "third"] {
        writer.set_len(0).unwrap();
        writer.write_all(format!("{line}\n").as_bytes()).unwrap();
        follower.expect(line);
    }
}

#[test]
fn a_rotated_log_that_is_compressed_slowly_is_not_read_again() {
    with_a_log(|logs, follower, is_down| {
        logs.rename("app.log", "app.log.1");
        let archive = gzip(b"a\nb\n");
        logs.append("app.log.1.gz", &archive[..12]);
        follower.expect_nothing();
        follower.during(is_down, || {
            logs.append("app.log.1", "b\n");
            logs.remove("app.log.1");
        });
        follower.during(is_down, || logs.append("app.log.1.gz", &archive[12..]));
        follower.expect("b");
        follower.during(is_down, || logs.rename("app.log.1.gz", "app.log.2.gz"));
    });
}

#[test]
fn a_file_with_other_content_is_read_anew_even_at_the_same_length_and_time() {
    for change in [Logs::replace, Logs::overwrite] as [fn(&Logs, &str, &'static str); 2] {
        with_a_log(|logs, follower, is_down| {
            let modified = fs::metadata(logs.path("app.log")).unwrap().modified().unwrap();
            follower.during(is_down, || {
                change(logs, "app.log", "b\n");
                let file = File::options().append(true).open(logs.path("app.log")).unwrap();
                file.set_modified(modified).unwrap();
            });
            follower.expect("b");
        });
    }
}

#[test]
fn a_file_that_is_written_again_with_more_lines_is_read_on() {
    for change in [Logs::replace, Logs::overwrite] as [fn(&Logs, &str, &'static str); 2] {
        with_a_log(|logs, follower, is_down| {
            follower.during(is_down, || change(logs, "app.log", "a\nb\n"));
            follower.expect("b");
        });
    }
}

#[test]
fn a_long_file_that_differs_only_in_its_middle_is_read_anew() {
    for change in [Logs::replace, Logs::overwrite] as [fn(&Logs, &str, String); 2] {
        let (logs, text) = (Logs::new(), long_text("a"));
        logs.append("prices", &text);
        let mut follower = Follower::of_lines(&logs, "");
        follower.next(2000);
        let text = text.replace("01000\n", "other\n");
        follower.during(true, || change(&logs, "prices", text.clone()));
        assert!(follower.next(2000).into_iter().eq(text.lines()));
    }
}

#[test]
fn equal_and_empty_files_are_each_read() {
    for is_down in [false, true] {
        let logs = Logs::new();
        for (name, text) in [("one", "a\n"), ("two", "a\n"), ("three", ""), ("four", "")] {
            logs.append(name, text);
        }
        let mut follower = Follower::of_lines(&logs, "");
        follower.expect("a a");
        follower.during(is_down, || {
            // The next file is likely to get its inode.
            logs.remove("one");
            for name in ["five", "three", "four"] {
                logs.append(name, "a\nb\n");
            }
        });
        follower.expect_unordered("a a a b b b");
        follower.during(is_down, || {
            logs.copy("two", "two.1");
            logs.age("two.1");
        });
        follower.expect("a");
    }
}

#[cfg(unix)]
#[test]
fn a_log_that_is_moved_away_or_deleted_is_read_to_its_end() {
    for is_deleted in [false, true] {
        with_a_log(|logs, follower, _| {
            logs.append("app.log", "b\nc");
            if is_deleted {
                logs.remove("app.log");
            } else {
                logs.rename("app.log", "../archived");
            }
            logs.append("app.log", "d\n");
            follower.expect("b c d");
        });
    }
}

#[cfg(unix)]
#[test]
fn an_empty_log_that_gets_lines_and_is_replaced_at_once_is_read_once() {
    for (replacement, lines) in [("b\nc\n", "b c"), ("cc\n", "b cc")] {
        with_a_log(|logs, follower, _| {
            logs.overwrite("app.log", "");
            follower.expect_nothing();
            logs.append("app.log", "b\n");
            logs.replace("app.log", replacement);
            follower.expect(lines);
        });
    }
}

#[cfg(unix)]
#[test]
fn a_log_with_a_link_to_it_is_read_once() {
    let logs = Logs::new();
    logs.append("monday", "a\n");
    std::os::unix::fs::symlink("monday", logs.path("current")).unwrap();
    let mut follower = Follower::of_lines(&logs, "");
    follower.expect("a");
    logs.remove("current");
    logs.append("tuesday", "b\n");
    std::os::unix::fs::symlink("tuesday", logs.path("current")).unwrap();
    follower.expect("b");
    follower.expect_nothing();
}

#[test]
fn a_log_that_is_never_still_is_read_and_starves_no_other() {
    let (logs, is_over) = (Logs::new(), AtomicBool::new(false));
    let mut follower = Follower::of_lines(&logs, "");
    let mut lines = Vec::new();
    let written = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let numbers = (0..5_000_000).take_while(|_| !is_over.load(Ordering::Relaxed));
            numbers.inspect(|number| logs.append("busy", format!("{number}\n"))).count()
        });
        lines = follower.next(1);
        logs.append("calm", "calm\n");
        while !lines.iter().any(|line| line == "calm") {
            lines.extend(follower.next(1));
        }
        assert!(!writer.is_finished());
        is_over.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });
    lines.retain(|line| line != "calm");
    lines.extend(follower.next(written - lines.len()));
    assert!(lines.into_iter().eq((0..written).map(|number| number.to_string())));
}
