//! Each record once, the last for each key, and all or nothing.

use chainfuse::prelude::*;

use crate::database::Database;
use crate::support::{assert_contains, at, configs, folder, job, numbers, run};
use crate::values::{One, write};

#[derive(Clone, Serialize, Deserialize)]
struct Change {
    key: u32,
    value: u32,
    padding: String,
}

#[test]
fn inserts_are_whole_and_upserts_keep_the_last_however_the_job_runs() {
    const ROWS: u32 = 30_000;
    let database = Database::with(
        "CREATE TABLE log (key int, value int, padding text);
         CREATE TABLE last (key int PRIMARY KEY, value int, padding text)",
    );
    // It is large enough to be cut among subtasks, and to be staged in several batches.
    let lines: String = (0..ROWS)
        .flat_map(|n| [format!("[{},{n},\"{:300}\"]", n % 100, ""), "\n".into()])
        .collect();
    let input = folder(&[("changes.jsonl", lines.as_bytes())]);
    let stored = [
        at(3).checkpoint_dir(input.path().join("saved")).checkpoint_interval(SECOND / 50),
        at(3).mode(Mode::Batch).savepoint(input.path().join("backfill")),
    ];
    for config in configs().skip(1).chain([at(3).mode(Mode::Batch)]).chain(stored) {
        database.rows("TRUNCATE log, last");
        let job = job(|env| {
            let changes = |uid| {
                env.source(files(input.path().join("changes.jsonl")).json_lines::<Change>())
                    .uid(uid)
            };
            changes("first").sink(database.postgres().insert("log")).uid("log");
            changes("second").sink(database.postgres().upsert("last", ["key"])).uid("last");
        });
        run(job, config.clone()).unwrap();
        assert_eq!(
            database.rows("SELECT count(*), count(DISTINCT value) FROM log"),
            ["30000|30000"],
            "{config:?}"
        );
        assert_eq!(
            database.count(&format!("last WHERE value = {ROWS} - 100 + key")),
            100,
            "{config:?}"
        );
        assert_eq!(database.count("chainfuse_batches WHERE rows IS NOT NULL OR NOT is_stored"), 0);
    }
}

#[test]
fn keys_that_are_equal_only_for_the_server_keep_their_order() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Entry {
        key: Option<String>,
        value: usize,
    }
    let database = Database::with("CREATE TABLE last (key numeric UNIQUE, value int)");
    let sink = || database.postgres().upsert("last", ["key"]);
    let keys = ["1.0", "1", "2", "1.00", "1"].into_iter().enumerate();
    write(sink(), keys.map(|(value, key)| Entry { key: Some(key.into()), value }).collect())
        .unwrap();
    assert_eq!(database.rows("SELECT value FROM last ORDER BY key"), ["4", "2"]);
    assert_contains(
        write(sink(), vec![Entry { key: None, value: 0 }]).unwrap_err(),
        "the key \"key\" is NULL",
    );
}

#[test]
fn a_refused_row_is_named_and_a_run_without_checkpoints_then_writes_nothing() {
    let database = Database::with(
        "CREATE TABLE known (x int PRIMARY KEY); INSERT INTO known SELECT generate_series(0, 9999) EXCEPT SELECT 4321;
         CREATE TABLE one (x int REFERENCES known DEFERRABLE INITIALLY DEFERRED)",
    );
    let job = |sink| job(|env| _ = env.source(numbers(10_000)).map(|x| One { x }).sink(sink));
    let error = run(job(database.postgres().insert("one")), at(3)).unwrap_err();
    assert_contains(&error, "refuses the row (x: '4321')");
    assert_contains(&error, "foreign key");
    assert_eq!((database.count("one"), database.count("chainfuse_batches")), (0, 0));

    let running = job(database.postgres().insert("one").skip_refused_rows()).start(at(3)).unwrap();
    let monitor = running.monitor();
    running.wait().unwrap();
    let skipped = monitor
        .metrics()
        .operators
        .into_iter()
        .filter_map(|it| it.counters.get("refused_rows").copied());
    assert_eq!((database.count("one"), skipped.sum()), (9999, 1_u64));
}

#[test]
fn a_stage_that_runs_again_writes_once_and_only_after_the_last() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);

    let database = Database::with("CREATE TABLE one (x text)");
    let job = |fails_late: bool| {
        job(|env| {
            let all = env.source(numbers(20_000)).map(|n| {
                assert!(n != 19_000 || HAS_FAILED.swap(true, Relaxed), "as asked");
                One { x: format!("{n:500}") }
            });
            let all = all.branch(|copy| copy.sink(database.postgres().insert("one")));
            all.key_by(|it| &it.x)
                .reduce(|_, _| {})
                .for_each(move |_| assert!(!fails_late, "as asked"));
        })
    };
    run(job(false), at(2).mode(Mode::Batch).restarts(1)).unwrap();
    assert_contains(run(job(true), at(2).mode(Mode::Batch)).unwrap_err(), "as asked");
    assert_eq!(database.rows("SELECT count(*), count(DISTINCT x) FROM one"), ["20000|20000"]);
    assert_eq!(database.count("chainfuse_batches"), 0);
}

#[test]
fn an_earlier_row_of_a_key_counts_where_the_last_needs_it_or_is_refused() {
    let database = Database::with(
        "CREATE TABLE last (key int PRIMARY KEY, value int UNIQUE CHECK (value < 100), padding text);
         INSERT INTO last VALUES (1, 10), (2, 20)",
    );
    let swap_and_fail = [(1, 0), (2, 10), (1, 20), (3, 30), (3, 100)];
    let changes = swap_and_fail.map(|(key, value)| Change { key, value, padding: String::new() });
    write(database.postgres().upsert("last", ["key"]).skip_refused_rows(), changes.into()).unwrap();
    assert_eq!(database.rows("SELECT key, value FROM last ORDER BY key"), ["1|20", "2|10", "3|30"]);
}

#[test]
fn a_record_that_makes_no_row_is_shown_or_skipped() {
    let database = Database::with("CREATE TABLE one (x text)");
    let records = || ["a", "b\0c", "d"].map(|x| One { x: x.to_owned() }).into();
    let error = write(database.postgres().insert("one"), records()).unwrap_err();
    assert_contains(error, r#"the record is {"x":"b\u0000c"}"#);
    write(database.postgres().insert("one").skip_refused_rows(), records()).unwrap();
    assert_eq!(database.rows("SELECT x FROM one ORDER BY x"), ["a", "d"]);
}
