//! Jobs are found in dependencies, however the program is linked.

#[path = "ui/scratch.rs"]
mod scratch;

use std::path::Path;
use std::process::Command;

use scratch::Scratch;

const MANIFEST: &str = "[dependencies]
chainfuse.path = 'ROOT'
library.path = 'library'
# What could lose a job is still optimized: the crates that declare them, the registry and the link.
[profile.release.package]
'*'.opt-level = 0
inventory.opt-level = 3
";

fn job(name: &str) -> String {
    format!("#[chainfuse::job] fn {name}(_: &chainfuse::Env) {{}}")
}

fn program(name: &str, own_job: &str) -> Scratch {
    let package = Scratch::new(name, "2024", MANIFEST);
    let library = format!(
        "[package]\nname = 'library'\nedition = '2024'\n[dependencies]\nchainfuse.path = '{}'",
        scratch::ROOT
    );
    package.write("library/Cargo.toml", &library);
    package
        .write("library/src/lib.rs", &format!("{} mod inner {{ {} }}", job("zebra"), job("ant")));
    let main = "fn main() -> std::process::ExitCode { chainfuse::main() }";
    package.write("src/main.rs", &format!("use library as _; {} {main}", job(own_job)));
    package
}

#[test]
fn jobs_are_listed_once_and_sorted_however_the_program_is_linked() {
    let package = program("listing", "moth");
    // Only the last step differs among the optimized builds, so that the dependencies are compiled once.
    let optimized = ["lto=off", "lto=thin", "lto=fat"].map(|lto| {
        let flags = "build.rustflags = ['-Cembed-bitcode=yes']";
        vec!["rustc", "--release", "--config", flags, "--", "-Ccodegen-units=1", "-C", lto]
    });
    for build in [vec!["build"]].into_iter().chain(optimized) {
        let built = package.cargo(&build);
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let profile = if build.contains(&"--release") { "release" } else { "debug" };
        let program = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("scratch/target/{profile}/listing"));
        let output = Command::new(program).arg("list").output().unwrap();
        assert_eq!(output.stdout, b"ant\nmoth\nzebra\n", "{build:?}");
    }
}

#[test]
fn two_jobs_of_one_name_are_refused_at_start_up() {
    let output = program("twice", "zebra").cargo(&["run", "--", "run", "ant"]);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{stderr}");
    for part in ["two jobs are named `zebra`", "--> library/src/lib.rs:1", "--> src/main.rs:1"] {
        assert!(stderr.contains(part), "{stderr}");
    }
}
