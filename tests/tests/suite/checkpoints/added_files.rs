//! Files that appear, grow, change or go while a job is down, and options that change meanwhile.

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use chainfuse::Error;
use chainfuse::connectors::{Files, Source};
use chainfuse::prelude::*;

use super::Sandbox;
use super::resumed::{Brake, run_until_stopped, stops};
use crate::support::{assert_contains, at, copy_folder, sorted};

fn lines_of(env: &Env, source: impl Source<Item = String>, brake: &Brake) -> BoxStream<String> {
    env.source(source).uid("in").filter(stops(brake)).boxed()
}

/// A folder `in`, and a job that copies it and stops at each line `stop`.
struct Copying(Sandbox);

impl Copying {
    fn new(contents: &[(&str, &str)]) -> Self {
        let this = Self(Sandbox::new(""));
        fs::create_dir(this.0.path("in")).unwrap();
        for (name, text) in contents {
            this.write(name, text);
        }
        this
    }

    fn write(&self, name: &str, text: &str) {
        self.0.write(&format!("in/{name}"), text);
    }

    fn files(&self) -> Files {
        files(self.0.path("in"))
    }

    fn run(&self, parallelism: usize) -> Result<Vec<String>, Error> {
        self.read(self.files().lines(), parallelism)
    }

    fn read(
        &self,
        source: impl Source<Item = String>,
        parallelism: usize,
    ) -> Result<Vec<String>, Error> {
        run_until_stopped(at(parallelism).checkpoint_dir(self.0.path("saved")), |env, brake| {
            lines_of(env, source, brake)
        })
    }
}

#[test]
fn added_files_are_read_once_at_any_parallelism() {
    for (before, after) in [(1, 1), (1, 3), (2, 2), (3, 3), (3, 1), (4, 2)] {
        let copying = Copying::new(&[("a", "a"), ("c", "c\nstop\nc\nstop\nc"), ("d", "d")]);
        let mut lines = copying.run(before).unwrap();
        copying.write("b", "b");
        copying.write("e", "e");
        lines.extend(copying.run(after).unwrap());
        copying.write("f", "f");
        lines.extend([after, before].into_iter().flat_map(|it| copying.run(it).unwrap()));
        assert_eq!(sorted(lines).join(" "), "a b c c c d e f stop stop", "{before} then {after}");
    }
}

#[test]
fn added_files_take_their_place_in_the_order() {
    let copying = Copying::new(&[("a", "stop\na"), ("c", "c")]);
    let keyed = |parallelism| {
        let config = at(parallelism).checkpoint_dir(copying.0.path("saved"));
        run_until_stopped(config, |env, brake| {
            let lines = lines_of(env, copying.files().lines(), brake);
            lines.key_with(|_| 0_u8).map(|line| line).boxed()
        })
    };
    assert_eq!(keyed(2).unwrap(), ["stop"]);
    copying.write("d", "d");
    copying.write("b", "b");
    assert_eq!(keyed(3).unwrap(), ["a", "b", "c", "d"]);
}

#[test]
fn a_finished_job_names_what_it_has_not_read() {
    let copying = Copying::new(&[("a", "a\n"), ("b", "b\n")]);
    let kept = copying.0.path("kept");
    let copy = |config| {
        run_until_stopped(config, |env, brake| lines_of(env, copying.files().lines(), brake))
    };
    copy(at(2).savepoint(&kept).checkpoint_dir(copying.0.path("saved"))).unwrap();
    assert!(copying.run(3).unwrap().is_empty());
    copying.write("b", "b\nmore\n");
    copying.write("c", "c\n");
    for outcome in [copying.run(1), copying.run(3), copy(at(2).restore_from(&kept))] {
        let error = outcome.unwrap_err();
        assert_contains(&error, &format!("{} has grown", copying.0.path("in/b").display()));
        assert_contains(&error, &format!("{} is new", copying.0.path("in/c").display()));
        assert_contains(&error, "help: ");
    }
}

#[test]
fn a_source_that_had_finished_before_the_others_goes_on_unless_results_were_final() {
    for is_counted in [false, true] {
        let copying = Copying::new(&[("a", "stop\nstop\na")]);
        copying.0.write("side/x", "x");
        let run = || {
            let config = at(1).checkpoint_dir(copying.0.path("saved"));
            run_until_stopped(config, |env, brake| {
                let ended = Arc::new(OnceLock::new());
                let side = env.source(files(copying.0.path("side")).lines()).uid("side");
                let side = side.apply(Ends(ended.clone())).boxed();
                let side = if is_counted {
                    let counts = side.window_all(EndOfInput).count().uid("count");
                    counts.map(|count| count.value.to_string()).boxed()
                } else {
                    side
                };
                let main = env.source(copying.files().lines()).uid("in");
                let brake = brake.clone();
                let is_first = !copying.0.path("side/y").exists();
                let main = main.filter(move |_| {
                    if is_first {
                        ended.wait();
                        brake.wait().stop();
                    }
                    false
                });
                main.union(side).boxed()
            })
        };
        assert_eq!(run().unwrap(), [if is_counted { "1" } else { "x" }]);
        copying.0.write("side/y", "y");
        if is_counted {
            assert_contains(run().unwrap_err(), "y is new");
        } else {
            assert_eq!(run().unwrap(), ["y"]);
        }
    }
}

/// Says when its input has ended.
#[derive(Clone)]
struct Ends(Arc<OnceLock<()>>);

#[operator]
impl Ends {
    #[input]
    fn pass(line: String) -> String {
        line
    }

    #[finish]
    fn tell(&self) {
        _ = self.0.set(());
    }
}

#[test]
fn a_finished_file_may_be_removed_touched_or_appended_to() {
    let copying = Copying::new(&[("a", "a\n"), ("b", "b\n"), ("c", "c\n"), ("d", "stop\nd")]);
    copying.run(1).unwrap();
    fs::remove_file(copying.0.path("in/a")).unwrap();
    copying.write("b", "b\n");
    copying.write("c", "c\nmore\n");
    assert_eq!(sorted(copying.run(2).unwrap()), ["d", "more"]);
    fs::remove_dir_all(copying.0.path("in")).unwrap();
    assert!(copying.run(2).unwrap().is_empty());
}

#[test]
fn a_finished_file_that_has_changed_is_refused() {
    for (was, is) in [("one\n", "two\n"), ("one\n", ""), ("one\n", "two\nmore\n"), ("on", "one\n")]
    {
        let copying = Copying::new(&[("a", was), ("b", "stop\nb")]);
        let first = fs::File::options().write(true).open(copying.0.path("in/a")).unwrap();
        first.set_modified(std::time::UNIX_EPOCH + HOUR).unwrap();
        copying.run(1).unwrap();
        copying.write("a", is);
        let path = copying.0.path("in/a");
        assert_contains(copying.run(1).unwrap_err(), &format!("{}: it has ", path.display()));
        copying.write("a", was);
        assert_eq!(copying.run(1).unwrap(), ["b"]);
    }
}

#[test]
fn a_large_file_that_was_cut_is_known_as_one() {
    let text = format!("{}\n", "x".repeat(999)).repeat(3200);
    let copying = Copying::new(&[("a", &text)]);
    assert_eq!(copying.run(3).unwrap().len(), 3200);
    assert!(copying.run(2).unwrap().is_empty());
    copying.write("a", &(text + "stop\n"));
    assert_eq!(copying.read(copying.files().lines().watch(SECOND / 100), 2).unwrap(), ["stop"]);
}

#[test]
fn a_source_that_is_now_watched_goes_on() {
    for (first, rest) in [(None, ""), (Some("a"), ""), (Some("stop\nrest\n"), "rest ")] {
        let copying = Copying::new(first.map(|text| ("a", text)).as_slice());
        copying.run(2).unwrap();
        copying.write("b", "stop\n");
        let watched = copying.read(copying.files().lines().watch(SECOND / 100), 1).unwrap();
        assert_eq!(watched.join(" "), format!("{rest}stop"));
        copying.write("c", "c");
        assert_eq!(copying.run(3).unwrap(), ["c"]);
    }
}

#[test]
fn an_option_that_changes_what_positions_mean_is_refused() {
    let copying = Copying::new(&[("a", "é\nstop\né")]);
    let csv = || copying.files().csv::<(String,)>().header(false);
    let read = |source| {
        run_until_stopped(at(1).checkpoint_dir(copying.0.path("saved")), |env, brake| {
            env.source(source).uid("in").map(|(line,)| line).filter(stops(brake)).boxed()
        })
    };
    read(csv()).unwrap();
    for (changed, words) in [
        (
            csv().encoding("latin1"),
            "`encoding` was UTF-8 at the checkpoint, and is now windows-1252",
        ),
        (csv().skip_rows(1), "`skip_rows` was 0 at the checkpoint, and is now 1"),
        (csv().separator(';'), "`separator` was ',' at the checkpoint, and is now ';'"),
        (csv().header(true), "`header` was false at the checkpoint, and is now true"),
    ] {
        assert_contains(read(changed).unwrap_err(), words);
    }
    assert_contains(copying.run(1).unwrap_err(), "`format` was CSV at the checkpoint");
    assert_eq!(read(csv().encoding("utf8").max_line_bytes(99)).unwrap(), ["é"]);
}

#[test]
fn stored_checkpoints_never_have_a_finished_file_read_twice() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/finished-files");
    for name in ["unrecorded", "recorded"] {
        let copying = Copying::new(&[]);
        copy_folder(&fixtures.join("in"), &copying.0.path("in"));
        let read = |source| {
            let config = at(3).restore_from(fixtures.join(name)).drop_unclaimed_state(true);
            run_until_stopped(config.checkpoint_dir(copying.0.path("saved")), |env, brake| {
                env.source(source).uid("input").filter(stops(brake)).boxed()
            })
        };
        assert_eq!(read(copying.files().lines()).unwrap(), [""; 0], "{name}");
        copying.write("b", "stop\n");
        assert_contains(read(copying.files().lines()).unwrap_err(), "b is new");
        assert_eq!(read(copying.files().lines().watch(SECOND / 100)).unwrap(), ["stop"], "{name}");
    }
}

#[test]
fn stored_settings_are_compared() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/finished-files");
    let config = at(1).restore_from(fixtures.join("recorded")).drop_unclaimed_state(true);
    let outcome = run_until_stopped(config, |env, _| {
        let source = files(fixtures.join("in")).lines().encoding("utf-16le");
        env.source(source).uid("input").boxed()
    });
    assert_contains(outcome.unwrap_err(), "`encoding` was UTF-8 at the checkpoint");
}
