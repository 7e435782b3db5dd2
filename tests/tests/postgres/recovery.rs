//! Checkpoints whose rows are still staged.

use std::path::Path;

use chainfuse::connectors::postgres::PostgresSink;
use chainfuse::prelude::*;

use crate::database::Database;
use crate::support::{assert_contains, at, copy_folder, folder, job, run};
use crate::values::One;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/savepoints/postgres");

/// Writes the numbers below 100, and takes its one checkpoint at their end.
fn hundred(sink: PostgresSink<One<u64>>, saved: &Path, parallelism: usize) -> Result<(), String> {
    let job =
        job(|env| _ = env.source(iter(0..100)).uid("in").map(|x| One { x }).sink(sink).uid("out"));
    run(job, at(parallelism).checkpoint_dir(saved)).map(drop).map_err(|error| error.to_string())
}

#[test]
fn a_refused_row_waits_for_its_table_at_any_parallelism() {
    let (database, saved) =
        (Database::with("CREATE TABLE one (x int CONSTRAINT odd CHECK (x <> 42))"), folder(&[]));
    let sink = database.postgres().insert("one");
    for parallelism in [3, 2] {
        assert_contains(
            hundred(sink.clone(), saved.path(), parallelism).unwrap_err(),
            "refuses the row (x: '42')",
        );
    }
    database.rows("ALTER TABLE one DROP CONSTRAINT odd");
    for parallelism in [4, 1] {
        hundred(sink.clone(), saved.path(), parallelism).unwrap();
        assert_eq!(database.rows("SELECT count(*), count(DISTINCT x) FROM one"), ["100|100"]);
    }
}

#[test]
fn rows_that_an_earlier_build_has_staged_are_published_and_their_loss_is_noticed() {
    let database = Database::with("CREATE TABLE one (x int)");
    let restore = |sink| {
        let saved = folder(&[]);
        copy_folder(&Path::new(FIXTURE).join("checkpoints"), saved.path());
        hundred(sink, saved.path(), 3)
    };
    let sink = database.postgres().insert("one");
    assert_contains(restore(sink.clone()).unwrap_err(), "are not known to have been published");
    restore(sink.clone().assume_published()).unwrap();
    assert_eq!(database.count("one"), 0);

    database.rows("DROP TABLE chainfuse_batches");
    database.rows(&std::fs::read_to_string(Path::new(FIXTURE).join("staged.sql")).unwrap());
    for _ in 0..2 {
        restore(sink.clone()).unwrap();
        assert_eq!(database.rows("SELECT count(*), count(DISTINCT x) FROM one"), ["100|100"]);
    }
}

#[test]
fn a_commit_that_a_failover_has_undone_is_done_again() {
    let (database, saved) = (Database::with("CREATE TABLE one (x int)"), folder(&[]));
    let run =
        |name| hundred(database.postgres().insert("one"), &saved.path().join(name), 2).unwrap();
    run("earlier");
    database.rows(
        "CREATE TABLE replica (LIKE chainfuse_batches);
         CREATE FUNCTION replicate() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO replica SELECT NEW.*; RETURN NEW; END';
         CREATE TRIGGER staged AFTER INSERT ON chainfuse_batches FOR EACH ROW EXECUTE FUNCTION replicate()",
    );
    run("saved");
    database.rows("TRUNCATE one, chainfuse_batches; INSERT INTO chainfuse_batches TABLE replica");
    run("saved");
    assert_eq!(database.rows("SELECT count(*), count(DISTINCT x) FROM one"), ["100|100"]);
}
