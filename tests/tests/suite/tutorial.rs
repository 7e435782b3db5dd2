//! Follows docs/tutorial.md block by block, as its reader does.
//!
//! An `sh` block is typed into one shell, and prints the `text` block after it. A `rust` block
//! replaces `src/main.rs`, and a `diff` block edits that. Only `cargo` is a stand-in: the real one
//! would build every dependency again.

use std::cmp::Reverse;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::support::{DEADLINE, finish, piped, stdout_lines};

const TUTORIAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md");

/// Defines `cargo`, which calls `rustc` with the libraries that this test was built with. The trap
/// ends the shell's process group, so that a failed test leaves no job running.
const PRELUDE: &str = r#"
trap 'kill -9 0' EXIT
compile() { rustc src/main.rs --edition 2024 --deny warnings $LTO -L "dependency=$DEPS" @externs "$@"; }
cargo() {
    case $1 in
        new) mkdir -p "$2/src" "$2/target/debug" ;;
        add) echo "--extern=$2=$(printenv "RLIB_$2")" >> externs ;;
        build) compile -o target/debug/takings ;;
        run) compile -o target/debug/takings && shift 3 && target/debug/takings "$@" ;;
        test) compile --test -o target/debug/tests && target/debug/tests -q ;;
        *) false ;;
    esac
}
"#;

#[test]
fn the_tutorial_runs_as_written() {
    let tutorial = fs::read_to_string(TUTORIAL).unwrap();
    let mut blocks = code_blocks(&tutorial).peekable();
    let mut shell = Shell::start();
    let main = shell.folder.path().join("takings/src/main.rs");
    while let Some((language, code)) = blocks.next() {
        match language {
            "rust" => fs::write(&main, code).unwrap(),
            "diff" => fs::write(&main, patched(&fs::read_to_string(&main).unwrap(), code)).unwrap(),
            "sh" => {
                let shown = blocks.next_if(|(language, _)| *language == "text");
                shell.follow(code, shown.map(|(_, output)| output));
            }
            _ => panic!("nothing checks this `{language}` block:\n{code}"),
        }
    }
    finish(shell.process, b"");
}

/// The language and the content of each fenced block.
fn code_blocks(markdown: &str) -> impl Iterator<Item = (&str, &str)> {
    markdown.split("```").skip(1).step_by(2).map(|block| {
        let (attributes, code) = block.split_once('\n').unwrap();
        (attributes.split(',').next().unwrap(), code)
    })
}

fn patched(source: &str, diff: &str) -> String {
    let without = |sign| -> String {
        let kept = diff.split_inclusive('\n').filter(|line| !line.starts_with(sign));
        kept.map(|line| &line[1..]).collect()
    };
    let (old, new) = (without('+'), without('-'));
    assert_eq!(source.matches(&old).count(), 1, "this fits no single place:\n{diff}");
    source.replace(&old, &new)
}

/// Compares all lines but the empty ones. A `…` in `shown` stands for any part of its line.
fn is_as_shown(output: &str, shown: &str) -> bool {
    let lines = || output.lines().filter(|line| !line.is_empty());
    let fits = |(line, pattern): (&str, &str)| match pattern.split_once('…') {
        Some((start, end)) => line.starts_with(start) && line.ends_with(end),
        None => line == pattern,
    };
    lines().count() == shown.lines().count() && lines().zip(shown.lines()).all(fits)
}

struct Shell {
    process: Child,
    /// The exit status of each block.
    statuses: Receiver<String>,
    folder: TempDir,
}

impl Shell {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let deps = env::current_exe().unwrap().with_file_name("");
        let (chainfuse, serde) = libraries(&deps, folder.path());
        let mut command = Command::new("sh");
        command.current_dir(&folder).process_group(0);
        command.env("DEPS", deps).env("RLIB_chainfuse", chainfuse).env("RLIB_serde", serde);
        // The libraries of the release profile hold only bitcode.
        command.env("LTO", if cfg!(debug_assertions) { "" } else { "-Clto=thin" });
        let mut process = piped(command.env("OUTPUT", folder.path().join("output")));
        process.stdin.as_ref().unwrap().write_all(PRELUDE.as_bytes()).unwrap();
        Self { statuses: stdout_lines(&mut process), process, folder }
    }

    /// Where the reader waits before a look at the reports, this looks until they are as shown.
    fn follow(&mut self, commands: &str, shown: Option<&str>) {
        let is_a_look = commands.starts_with("sort ");
        let should_succeed = !shown.is_some_and(|shown| shown.contains("error: "));
        let start = Instant::now();
        loop {
            let (has_succeeded, output) = self.run(commands);
            if has_succeeded == should_succeed && shown.is_none_or(|it| is_as_shown(&output, it)) {
                return;
            }
            assert!(is_a_look && start.elapsed() < DEADLINE, "{commands}printed:\n{output}");
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Whether the last command succeeds, and what all write to standard output and standard error.
    fn run(&mut self, commands: &str) -> (bool, String) {
        let stdin = self.process.stdin.as_mut().unwrap();
        writeln!(stdin, "{{\n{commands}}} < /dev/null > \"$OUTPUT\" 2>&1; echo $?").unwrap();
        let status = self.statuses.recv_timeout(5 * DEADLINE).expect(commands);
        (status == "0", fs::read_to_string(self.folder.path().join("output")).unwrap())
    }
}

/// The newest build of `chainfuse` in `deps` that `rustc` accepts, and the build of `serde` that it
/// uses. Cargo keeps several of each there, and does not tell a test which are its own.
fn libraries(deps: &Path, scratch: &Path) -> (PathBuf, PathBuf) {
    let probe = "pub fn probe() -> impl serde::Serialize { chainfuse::time::Timestamp::MIN }";
    fs::write(scratch.join("probe.rs"), probe).unwrap();
    let fit_together = |(chainfuse, serde): &(PathBuf, PathBuf)| {
        let mut rustc = Command::new("rustc");
        rustc.args(["probe.rs", "--edition=2024", "--crate-type=lib", "--emit=metadata"]);
        rustc.arg(format!("-Ldependency={}", deps.display()));
        rustc.arg(format!("--extern=chainfuse={}", chainfuse.display()));
        rustc.arg(format!("--extern=serde={}", serde.display()));
        rustc.current_dir(scratch).output().unwrap().status.success()
    };
    let with_each_serde = |chainfuse: PathBuf| {
        builds(deps, "serde").into_iter().map(move |serde| (chainfuse.clone(), serde))
    };
    let mut pairs = builds(deps, "chainfuse").into_iter().flat_map(with_each_serde);
    pairs.find(fit_together).expect("`rustc` accepts no library beside the test")
}

/// The builds of the library `name`, newest first.
fn builds(deps: &Path, name: &str) -> Vec<PathBuf> {
    let is_build = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "rlib")
            && path.file_name().unwrap().to_string_lossy().starts_with(&format!("lib{name}-"))
    };
    let files = fs::read_dir(deps).unwrap().map(|entry| entry.unwrap().path());
    let mut builds: Vec<_> = files.filter(is_build).collect();
    builds.sort_by_cached_key(|path| Reverse(path.metadata().unwrap().modified().unwrap()));
    builds
}
