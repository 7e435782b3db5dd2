//! What earlier builds have stored.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{SHOP, Sandbox};
use crate::support::{copy_folder, published, sorted};

#[test]
fn a_savepoint_of_format_1_with_every_kind_of_state_is_restored_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/savepoints/1");
    let has_async = cfg!(feature = "async");
    let expected = fs::read_to_string(fixture.join("expected.txt")).unwrap();
    let is_compared = |line: &&str| has_async || !line.starts_with("looked-up");

    for options in ["--parallelism 1", "--parallelism 3 --no-chaining"] {
        let sandbox = Sandbox::new(SHOP);
        copy_folder(&fixture, sandbox.folder.path());
        let listed = sandbox.succeed("state list savepoint").stdout;
        let states = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert_eq!(states.filter(|state| state["entries"] != 0).count(), 23);

        let drop = if has_async { "" } else { "--drop-unclaimed-state" };
        sandbox.succeed(&format!("run --input in --output out --from savepoint {options} {drop}"));
        let lines = sorted(published(&sandbox.path("out")));
        let lines = lines.iter().map(String::as_str);
        assert!(lines.filter(is_compared).eq(expected.lines().filter(is_compared)), "{options}");
    }
}

#[test]
fn a_plan_of_format_1_is_read_and_its_states_are_kept() {
    let sandbox = Sandbox::new(SHOP);
    sandbox.write("plan.json", include_str!("../../../data/savepoints/1/shop-plan.json"));
    let drop = if cfg!(feature = "async") { "" } else { "--drop-unclaimed-state" };
    let check = format!("check --input in --output out --against plan.json {drop}");
    let fates = sandbox.succeed(&check).stdout;
    let kept = fates.lines().filter(|line| line.starts_with("kept")).count();
    assert_eq!(kept, 22 + usize::from(cfg!(feature = "async")), "{fates}");
}
