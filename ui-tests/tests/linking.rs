//! Jobs are found in dependencies, however the program is linked.

#[path = "ui/scratch.rs"]
mod scratch;

use scratch::Scratch;

const MANIFEST: &str = "[dependencies]
chainfuse.path = 'ROOT'
library.path = 'library'
# What could lose a job is still optimized: the crates that declare them, the registry and the link.
[profile.release.package]
'*'.opt-level = 0
inventory.opt-level = 3
[profile.thin]
inherits = 'release'
lto = 'thin'
[profile.fat]
inherits = 'release'
lto = 'fat'
codegen-units = 1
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
fn jobs_are_listed_once_and_sorted_in_every_profile() {
    let package = program("listing", "moth");
    for profile in ["dev", "release", "thin", "fat"] {
        let output = package.cargo(&["run", "--profile", profile, "--", "list"]);
        assert_eq!(
            output.stdout,
            b"ant\nmoth\nzebra\n",
            "{profile}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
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
