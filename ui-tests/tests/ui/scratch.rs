//! Crates outside the workspace, for the real `cargo` to build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// They share one target folder, so that the dependencies are compiled once.
pub struct Scratch(PathBuf);

impl Scratch {
    /// A package whose manifest ends in `manifest`, where `ROOT` stands for the workspace.
    pub fn new(name: &str, edition: &str, manifest: &str) -> Self {
        let this = Self(scratch_folder().join(name));
        _ = fs::remove_dir_all(&this.0);
        let manifest = manifest.replace("ROOT", ROOT);
        this.write(
            "Cargo.toml",
            &format!("[workspace]\n[package]\nname = '{name}'\nedition = '{edition}'\n{manifest}"),
        );
        this.write("Cargo.lock", &fs::read_to_string(format!("{ROOT}/Cargo.lock")).unwrap());
        this
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn cargo(&self, arguments: &[&str]) -> Output {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["--offline", "--quiet"]).args(arguments).current_dir(&self.0);
        cargo.env("CARGO_TARGET_DIR", scratch_folder().join("target")).output().unwrap()
    }
}

fn scratch_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("scratch")
}
