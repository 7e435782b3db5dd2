//! Checkpoints, savepoints and restores.

mod cli;
mod crashes;
mod damage;
mod faults;
mod fixtures;
mod paced;
mod types;
mod upgrades;

use std::ffi::OsStr;
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::support::{Ended, finish, piped};

const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");

/// A program, and an empty folder that is its working directory.
struct Sandbox {
    program: &'static str,
    folder: TempDir,
}

impl Sandbox {
    fn new(program: &'static str) -> Self {
        Self { program, folder: tempfile::tempdir().unwrap() }
    }

    fn path(&self, name: impl AsRef<OsStr>) -> std::path::PathBuf {
        self.folder.path().join(name.as_ref())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn start(&self, arguments: &str) -> Child {
        piped(
            Command::new(self.program).args(arguments.split_whitespace()).current_dir(&self.folder),
        )
    }

    fn call(&self, arguments: &str) -> Ended {
        finish(self.start(arguments), b"")
    }

    #[track_caller]
    fn succeed(&self, arguments: &str) -> Ended {
        let ended = self.call(arguments);
        assert_eq!(ended.status, Some(0), "{}", ended.stderr);
        ended
    }

    /// The message with which it fails.
    #[track_caller]
    fn fail(&self, arguments: &str) -> String {
        let ended = self.call(arguments);
        assert_eq!(ended.status, Some(1), "{}", ended.stderr);
        ended.stderr
    }
}
