//! Paths that are watched for new files and new lines.

mod folders;
mod formats;
mod generations;
mod losses;
mod model;
mod rotation;
mod stored;
mod time;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use chainfuse::RunningJob;
use chainfuse::connectors::{Collect, Files, Source};
use chainfuse::prelude::*;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use crate::support::{at, folder, job, sorted, wait_until};

const OFTEN: Duration = Duration::from_millis(10);

/// A folder `in`, with all that writers and rotators do to it.
struct Logs(TempDir);

impl Logs {
    fn new() -> Self {
        let root = folder(&[]);
        fs::create_dir(root.path().join("in")).unwrap();
        Self(root)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("in").join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = File::options().append(true).create(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    fn overwrite(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Puts a new inode in its place at once.
    fn replace(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.overwrite("../new", bytes);
        self.rename("../new", name);
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn copy(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path(to)).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn compress(&self, from: &str, to: &str) {
        self.overwrite(to, gzip(&self.read(from)));
        self.remove(from);
    }

    /// As logrotate does with `compress` and `delaycompress`. An archive keeps its file's time.
    fn rotate(&self, log: &str) {
        let name = |suffix: &str| format!("{log}.{suffix}");
        for number in
            (2..9).rev().filter(|number| self.path(&name(&format!("{number}.gz"))).exists())
        {
            self.rename(&name(&format!("{number}.gz")), &name(&format!("{}.gz", number + 1)));
        }
        if let Ok(first) = self.path(&name("1")).metadata() {
            self.compress(&name("1"), &name("2.gz"));
            let archive = File::options().write(true).open(self.path(&name("2.gz"))).unwrap();
            archive.set_modified(first.modified().unwrap()).unwrap();
        }
        self.rename(log, &name("1"));
    }

    /// Makes it look as if it had been quiet for over a minute.
    fn age(&self, name: &str) {
        let file = File::options().write(true).open(self.path(name)).unwrap();
        file.set_modified(SystemTime::now() - 61 * SECOND).unwrap();
    }

    fn config(&self, parallelism: usize) -> Config {
        at(parallelism).checkpoint_dir(self.path("../saved")).checkpoint_interval(OFTEN)
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A job that follows some of the [`Logs`], and that can be stopped and resumed.
struct Follower<'a> {
    logs: &'a Logs,
    job: Box<dyn Fn() -> Job + 'a>,
    running: Option<RunningJob>,
    starts: usize,
    lines: Collect<String>,
}

impl<'a> Follower<'a> {
    fn of_lines(logs: &'a Logs, pattern: &'a str) -> Self {
        Self::new(logs, pattern, |files| files.lines().watch(OFTEN), |line| line)
    }

    fn new<S: Source>(
        logs: &'a Logs,
        pattern: &'a str,
        source: fn(Files) -> S,
        show: fn(S::Item) -> String,
    ) -> Self {
        let lines = collect();
        let sink = lines.clone();
        let job = move || {
            let source = source(files(logs.path(pattern)));
            job(|env| _ = env.source(source).uid("in").map(show).sink(sink.clone()))
        };
        let mut this = Self { logs, job: Box::new(job), running: None, starts: 0, lines };
        this.start();
        this
    }

    /// Each time with another parallelism.
    fn start(&mut self) {
        self.starts += 1;
        let config = self.logs.config([1, 3, 2][self.starts % 3]);
        self.running = Some((self.job)().start(config).unwrap());
    }

    fn stop(&mut self) {
        let running = self.running.take().unwrap();
        running.stopper().stop();
        running.wait().unwrap();
    }

    /// Makes a `change` while the job runs, or while it `is_down`.
    fn during(&mut self, is_down: bool, change: impl FnOnce()) {
        if is_down {
            self.stop();
        }
        change();
        if is_down {
            self.start();
        }
    }

    /// Waits for `count` lines or more.
    #[track_caller]
    fn next(&mut self, count: usize) -> Vec<String> {
        let mut lines = Vec::new();
        wait_until(|| {
            lines.extend(self.lines.take());
            lines.len() >= count || self.running.as_ref().unwrap().ends_within(Duration::ZERO)
        });
        if lines.len() < count {
            self.stop();
        }
        lines
    }

    /// The next lines are these words, in this order.
    #[track_caller]
    fn expect(&mut self, words: &str) {
        assert_eq!(self.next(words.split(' ').count()).join(" "), words);
    }

    #[track_caller]
    fn expect_unordered(&mut self, words: &str) {
        assert_eq!(sorted(self.next(words.split(' ').count())).join(" "), words);
    }

    /// Nothing comes for many looks, which is longer than a new file waits for one that is gone.
    /// On a busy machine time alone would pass without a look, so the job has to make checkpoints too.
    #[track_caller]
    fn expect_nothing(&mut self) {
        let running = self.running.as_ref().unwrap();
        let checkpoints = || running.monitor().metrics().checkpoints.completed;
        for _ in 0..4 {
            running.ends_within(5 * OFTEN);
            let before = checkpoints();
            wait_until(|| checkpoints() > before || running.ends_within(Duration::ZERO));
        }
        if running.ends_within(Duration::ZERO) {
            self.stop();
        }
        assert_eq!(self.lines.take(), [""; 0]);
    }
}
