//! A folder that is watched for new files.

use std::fs;
use std::path::Path;

use chainfuse::prelude::*;

use super::OFTEN;
use crate::support::{assert_contains, at, folder, job, published, run, sorted, wait_until};

fn deliver(folder: &Path, name: &str, text: &str) {
    fs::write(folder.join(".new"), format!("{text}\n")).unwrap();
    fs::rename(folder.join(".new"), folder.join(name)).unwrap();
}

#[test]
fn each_file_is_read_once_across_restarts_and_rescaling() {
    let root = folder(&[("in/sub/first", b"first\n")]);
    let [inbox, out, saved] = ["in", "out", "saved"].map(|name| root.path().join(name));
    let copying = |is_watched: bool| {
        let lines = files(&inbox).lines();
        let lines = if is_watched { lines.watch(OFTEN) } else { lines };
        job(|env| _ = env.source(lines).uid("in").sink(file_sink(&out).lines()).uid("out"))
    };
    let config = |parallelism| at(parallelism).checkpoint_dir(&saved).checkpoint_interval(OFTEN);
    let mut expected = vec!["first".to_owned()];
    for (round, parallelism) in [2, 3, 1, 2].into_iter().enumerate() {
        let mut add = |name: String| {
            deliver(&inbox, &name, &name);
            expected.push(name);
        };
        add(format!("{round}-before"));
        let running = copying(true).start(config(parallelism)).unwrap();
        (0..5).for_each(|file| add(format!("{round}-{file}")));
        wait_until(|| published(&out).len() >= expected.len());
        running.stopper().stop();
        running.wait().unwrap();
        assert_eq!(sorted(published(&out)), sorted(expected.clone()));
        // What has been read may be cleared away.
        fs::remove_file(inbox.join(format!("{round}-0"))).unwrap();
    }
    deliver(&inbox, "last", "last");
    assert_eq!(run(copying(false), config(1)).unwrap().records_in, 1);
}

#[test]
fn time_moves_on_with_the_files() {
    let (inbox, counts) = (folder(&[]), collect());
    let job = job(|env| {
        let times = files(inbox.path().join("*.jsonl")).json_lines::<Timestamp>();
        let times = times.time_unit(SECOND / 1000).watch(OFTEN);
        let times = env.source(times.event_time(|&time| time, Watermarks::bounded(Duration::ZERO)));
        let windows = times.window_all(Tumbling::event_time(SECOND));
        windows.count().map(|count| count.value).sink(counts.clone());
    });
    let (running, mut seen) = (job.start(at(1)).unwrap(), Vec::new());
    for (second, text) in ["100\n200\n1100", "1200\n1300\n2100"].into_iter().enumerate() {
        deliver(inbox.path(), &format!("{second}.jsonl"), text);
        wait_until(|| {
            seen.extend(counts.take());
            seen.len() > second
        });
    }
    running.stopper().stop();
    assert_eq!((running.wait().unwrap().late_records, seen), (0, vec![2, 3]));
}

#[test]
fn a_missing_folder_is_named() {
    for path in ["no/such", "no/such/*.txt"] {
        let job = job(|env| _ = env.source(files(path).lines().watch(OFTEN)).sink(print()));
        assert_contains(run(job, at(2)).unwrap_err(), "cannot read no/such");
    }
}

#[test]
fn a_file_that_is_removed_before_its_turn_is_passed_over() {
    let (inbox, lines) = (folder(&[("a", b"a\n"), ("b", b"b\n"), ("c", b"c\n")]), collect());
    let doomed = inbox.path().join("b");
    let job = job(|env| {
        let read = env.source(files(inbox.path()).lines().watch(OFTEN));
        let read = read.branch(|copy| copy.for_each(move |_| _ = fs::remove_file(&doomed)));
        read.sink(lines.clone());
    });
    let (running, mut seen) = (job.start(at(1)).unwrap(), Vec::new());
    wait_until(|| {
        seen.extend(lines.take());
        seen.len() >= 2
    });
    running.stopper().stop();
    running.wait().unwrap();
    assert_eq!(seen, ["a", "c"]);
}
