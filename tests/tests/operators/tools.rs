//! `state load`, `state drop` and `state reset-watermarks`, as real processes.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains, finish, published, sorted};

const FOLDERS: &str = "--input in --output out";

fn totals() -> Sandbox {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-running-totals"));
    sandbox.write("in/a.jsonl", r#"{"key":"a","value":3}"#);
    sandbox
}

fn printed(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    let lines = sorted(sandbox.succeed(command).stdout.lines().map(String::from).collect());
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A savepoint of the clickstream job with windows, joins and positions, and the flags of that job.
fn backfilled() -> (Sandbox, &'static str) {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-clickstream"));
    sandbox.write("clicks/a.csv", include_str!("../../../examples/data/clicks.csv"));
    sandbox.write(
        "prices/a.csv",
        "since,item,cents\n2025-03-01T00:00:00Z,tea,400\n2025-03-10T04:03:00Z,tea,1\n",
    );
    let flags = "--clicks clicks --prices prices --output out";
    sandbox.succeed(&format!("run {flags} --mode batch --savepoint old --parallelism 2"));
    (sandbox, flags)
}

#[test]
fn a_whole_dump_loads_into_a_savepoint_from_which_the_job_goes_on_alike() {
    let results = ["old", "new"].map(|savepoint| {
        let (sandbox, flags) = backfilled();
        let dump = sandbox.succeed("state dump old").stdout;
        let loaded = finish(
            sandbox.start(&format!("state load clickstream {flags} --to new")),
            dump.as_bytes(),
        );
        assert_eq!(loaded.status, Some(0), "{}", loaded.stderr);
        assert_eq!(printed(&sandbox, "state dump new").len(), dump.lines().count());
        sandbox.write(
            "clicks/b.csv",
            "id,at,user,item\n6,2025-03-10T04:00:00Z,bob,tea\n7,2025-03-10T04:02:00Z,bob,tea\n",
        );
        sandbox.succeed(&format!("run {flags} --from {savepoint} --parallelism 3"));
        sorted(published(&sandbox.path("out")))
    });
    assert_eq!(results[0], results[1]);
    assert_contains(results[0].concat(), r#""value":800"#);
}

#[test]
fn lines_written_by_hand_start_a_job_or_repair_one_operator() {
    let sandbox = totals();
    sandbox.write(
        "start.jsonl",
        "\u{feff}{\"uid\":\"totals\",\"state\":\"total\",\"key\":\"a\",\"value\":100}\r\n\r\n",
    );
    let fates =
        sandbox.succeed(&format!("state load {FOLDERS} --entries start.jsonl --to start")).stdout;
    assert_contains(&fates, "kept      `total`");
    assert_contains(&fates, "new       `splits`");
    sandbox.succeed(&format!("run {FOLDERS} --from start --mode streaming --savepoint old"));

    let dump = sandbox.succeed("state dump old").stdout;
    sandbox.write("fixed.jsonl", dump.replace("\"value\":103", "\"value\":7"));
    sandbox.succeed(&format!(
        "state load {FOLDERS} --entries fixed.jsonl --from old --operator totals --to new"
    ));
    assert_eq!(printed(&sandbox, "state dump new --operator totals")[0]["value"], 7);
    for kept in ["input", "output"] {
        let [old, new] = ["old", "new"]
            .map(|it| printed(&sandbox, &format!("state dump {it} --operator {kept}")));
        assert_eq!(old, new);
    }
}

#[test]
fn a_job_that_had_ended_still_refuses_more_input_after_a_dump_and_a_load() {
    let (sandbox, flags) = backfilled();
    sandbox.succeed(&format!("run {flags} --from old --savepoint ended"));
    sandbox.write("lines", sandbox.succeed("state dump ended").stdout);
    sandbox.succeed(&format!("state load {flags} --entries lines --to new"));
    sandbox.write("clicks/b.csv", "id,at,user,item\n7,2025-03-10T04:02:00Z,bob,tea\n");
    assert_contains(sandbox.fail(&format!("run {flags} --from new")), "had ended");
}

#[test]
fn a_line_that_does_not_fit_is_named_and_nothing_is_written() {
    let (sandbox, good) = (totals(), r#"{"uid":"totals","state":"total","key":"a","value":1}"#);
    for (bad, words) in [
        (good.replace(":1", ":1.5"), "line 2 of lines: it does not fit the state \"total\""),
        (good.replace("\"a\"", "7"), "its key is `string`"),
        (good.replace("totals", "total"), "no operator with state has the uid"),
        (good.replace("\"total\"", "\"sum\""), "its states are [\"total\"]"),
        (good.replace("value", "valeu"), "unknown field `valeu`"),
        (good.replace('}', ""), "line 2 of lines: it is no entry"),
        (good.to_owned(), "lines 1 and 2 are for the same entry"),
    ] {
        sandbox.write("lines", format!("{good}\n{bad}\n"));
        assert_contains(
            sandbox.fail(&format!("state load {FOLDERS} --entries lines --to new")),
            words,
        );
        assert!(!sandbox.path("new").exists());
    }
}

#[test]
fn values_that_json_has_no_form_for_come_back_from_a_dump() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_oddities"));
    sandbox.succeed("run oddities --savepoint old --parallelism 1");
    let dump = sandbox.succeed("state dump old --operator oddities").stdout;
    sandbox.write("lines", &dump);
    sandbox.succeed("state load oddities --entries lines --to new");
    assert_eq!(sandbox.succeed("state dump new").stdout, dump);
    sandbox.write("lines", dump.replace("\"weight\"", "\"wieght\":1,\"weight\""));
    assert_contains(sandbox.fail("state load oddities --entries lines --to newer"), "wieght");
}

#[test]
fn watermarks_are_listed_and_reset_and_an_operator_is_dropped() {
    let (sandbox, flags) = backfilled();
    let watermark = |savepoint| {
        printed(&sandbox, &format!("state list {savepoint} --operator unique"))[0]["watermark"]
            .clone()
    };
    sandbox.succeed("state reset-watermarks old --to back --watermark 2025-03-10T00:00:00Z");
    sandbox.succeed("state reset-watermarks old --to none --operator deduplicate");
    assert_eq!(
        ["old", "back", "none"].map(watermark),
        [json!("2025-03-10T03:54:59.999Z"), json!("2025-03-10T00:00:00Z"), json!(null)]
    );

    assert_contains(
        sandbox.fail("state drop old --operator days --to old"),
        "which the new one would hide",
    );
    sandbox.succeed("state drop old --operator visits --to less");
    let fates = sandbox.succeed(&format!("check {flags} --from less")).stdout;
    let changed: Vec<_> = fates.lines().filter(|it| !it.starts_with("kept")).collect();
    assert_eq!(changed, [r#"new       `windows` of operator `aggregate` (uid "visits")"#]);
    assert_contains(
        sandbox.fail("state drop old --operator aggregate --to less"),
        "several operators",
    );
}
