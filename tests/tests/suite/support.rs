//! What several tests need.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use chainfuse::connectors::Collect;
use chainfuse::prelude::*;
use chainfuse::{Error, Record};
use serde_json::Value;
use tempfile::TempDir;

/// Far longer than anything takes. It turns a hang into a failure.
pub const DEADLINE: Duration = Duration::from_secs(60);

pub fn at(parallelism: usize) -> Config {
    Config::new().parallelism(parallelism)
}

/// Fused and cut, alone and in parallel.
pub fn configs() -> impl Iterator<Item = Config> {
    [1, 3].into_iter().flat_map(|subtasks| [true, false].map(|fuse| at(subtasks).chaining(fuse)))
}

pub fn job(body: impl FnOnce(&Env)) -> Job {
    Job::build("test", body).unwrap()
}

/// Runs `job` on another thread, so that a deadlock fails the test.
pub fn run(job: Job, config: Config) -> Result<chainfuse::Summary, Error> {
    let (sender, outcome) = mpsc::channel();
    thread::spawn(move || sender.send(job.run(config)));
    outcome.recv_timeout(DEADLINE).expect("the job hangs")
}

/// The records of the stream that `body` returns.
pub fn output<T: Record>(
    config: Config,
    body: impl FnOnce(&Env) -> BoxStream<T>,
) -> Result<Vec<T>, Error> {
    let sink: Collect<T> = collect();
    run(job(|env| _ = body(env).sink(sink.clone())), config)?;
    Ok(sink.take())
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Asserts that the stream has `expected`, in any order, however it is run.
#[track_caller]
pub fn assert_yields<T: Record + Ord + Debug>(
    expected: impl IntoIterator<Item = T>,
    body: impl Fn(&Env) -> BoxStream<T>,
) {
    let expected = sorted(expected.into_iter().collect());
    for config in configs() {
        assert_eq!(sorted(output(config.clone(), &body).unwrap()), expected, "with {config:?}");
    }
}

#[track_caller]
#[allow(clippy::needless_pass_by_value)]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Passes on each record with the index of the subtask that it reached.
pub struct Tag(usize);

#[operator]
impl Tag {
    #[open]
    pub fn with_subtask(subtask: Subtask) -> Self {
        Self(subtask.index())
    }

    #[input]
    fn tag(&self, n: u64) -> (u64, usize) {
        (n, self.0)
    }
}

/// The numbers below `end`. Subtask `i` of `p` yields those that are `i` modulo `p`.
#[operator]
pub fn numbers(subtask: Subtask, #[param] end: u64) -> impl Iterator<Item = u64> {
    (subtask.index() as u64..end).step_by(subtask.count())
}

pub fn recorded(file: &str) -> Vec<Value> {
    let text = fs::read_to_string(format!("{}/data/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}

pub fn named_case(id: &str) -> Value {
    recorded("plans/named.jsonl").into_iter().find(|case| case["topology"]["id"] == id).unwrap()
}

/// A process that has ended.
pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn start(program: &str, arguments: &[&str]) -> Child {
    piped(Command::new(program).args(arguments))
}

pub fn piped(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Gives `child` its whole input, and waits for its end.
pub fn finish(mut child: Child, input: &[u8]) -> Ended {
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { status: output.status.code(), stdout, stderr }
}

/// The lines of the standard output of `child`, as they come.
pub fn stdout_lines(child: &mut Child) -> Receiver<String> {
    let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
    thread::spawn(move || {
        BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    lines
}

#[cfg(unix)]
pub fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// Waits until something that another thread or process brings about has happened.
#[track_caller]
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < DEADLINE, "it does not happen");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The files in `folder` and its subfolders, in the order of their paths.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    sorted(
        entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect(),
    )
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().unwrap().as_encoded_bytes().starts_with(b".")
}

/// The lines that a file sink has published in `folder`.
pub fn published(folder: &Path) -> Vec<String> {
    let visible = files_in(folder).into_iter().filter(|path| !is_hidden(path));
    let text: String = visible.map(|path| fs::read_to_string(path).unwrap()).collect();
    text.lines().map(String::from).collect()
}

pub fn copy_folder(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// A program, and an empty folder that is its working directory.
pub struct Sandbox {
    pub program: &'static str,
    pub folder: TempDir,
}

impl Sandbox {
    pub fn new(program: &'static str) -> Self {
        Self { program, folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.folder.path().join(name.as_ref())
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn start(&self, arguments: &str) -> Child {
        piped(
            Command::new(self.program).args(arguments.split_whitespace()).current_dir(&self.folder),
        )
    }

    pub fn call(&self, arguments: &str) -> Ended {
        finish(self.start(arguments), b"")
    }

    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> Ended {
        let ended = self.call(arguments);
        assert_eq!(ended.status, Some(0), "{}", ended.stderr);
        ended
    }

    /// The message with which it fails.
    #[track_caller]
    pub fn fail(&self, arguments: &str) -> String {
        let ended = self.call(arguments);
        assert_eq!(ended.status, Some(1), "{}", ended.stderr);
        ended.stderr
    }
}

/// A folder with these files.
pub fn folder(contents: &[(&str, &[u8])]) -> TempDir {
    let sandbox = Sandbox::new("");
    for (name, bytes) in contents {
        sandbox.write(name, bytes);
    }
    sandbox.folder
}
