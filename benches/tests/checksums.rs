//! The workloads compute what their definitions say. The checksums are those of a plain loop.

use std::process::Command;

#[test]
fn every_workload_has_its_checksum_at_any_parallelism() {
    for (workload, records, checksum) in [
        ("chain", "1234567", "c7eadde330969c42"),
        ("keyed", "1234567", "004ec3ff73c69bef"),
        ("sliding", "1234567", "d023f48a2d1ca5d3"),
        ("words", "50000", "a01c2ef794bbdfd1"),
    ] {
        for parallelism in ["1", "3"] {
            let output = Command::new(env!("CARGO_BIN_EXE_workload"))
                .args([workload, parallelism, records])
                .output()
                .unwrap();
            let line = String::from_utf8(output.stdout).unwrap();
            assert!(line.contains(&format!("\"checksum\":\"{checksum}\"")), "{line}");
        }
    }
}
