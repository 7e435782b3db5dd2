//! Outages, TLS, privileges and the password.

use std::net::TcpListener;
use std::sync::mpsc;

use chainfuse::prelude::*;

use crate::database::{Database, PASSWORD};
use crate::support::{assert_contains, at, folder, job, wait_until};
use crate::values::{One, write};

fn write_one(postgres: &Postgres) -> Result<(), String> {
    write(postgres.insert("one"), vec![One { x: 1 }])
}

#[test]
fn a_short_outage_is_waited_out_and_a_long_one_loses_nothing() {
    let (database, saved) =
        (Database::with("CREATE TABLE patient (x int); CREATE TABLE hasty (x int)"), folder(&[]));
    let start = |table: &str, timeout| {
        let ((sender, numbers), sink) =
            (mpsc::channel(), database.postgres().timeout(timeout).insert(table));
        let job = job(|env| {
            _ = env.source(iter(numbers)).uid("in").map(|x: u8| One { x }).sink(sink).uid("out");
        });
        let config =
            at(2).checkpoint_dir(saved.path().join(table)).checkpoint_interval(SECOND / 50);
        (sender, job.start(config).unwrap())
    };
    let (patient, hasty) = (start("patient", MINUTE), start("hasty", 2 * SECOND));
    let send = |number| [&patient, &hasty].map(|(sender, _)| sender.send(number).unwrap());
    send(1);
    wait_until(|| database.count("patient") + database.count("hasty") == 2);
    database.tool("stop");
    send(2);
    assert_contains(hasty.1.wait().unwrap_err(), "it was tried for the `timeout` of 2s");
    database.tool("start");
    drop(patient.0);
    patient.1.wait().unwrap();
    assert_eq!(database.rows("TABLE patient ORDER BY 1"), ["1", "2"]);
    assert_eq!(database.rows("TABLE hasty"), ["1"]);
}

#[test]
fn tls_is_used_and_checked_as_the_url_asks() {
    let database = Database::with(
        "CREATE FUNCTION is_encrypted() RETURNS boolean LANGUAGE sql
             AS 'SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
         CREATE TABLE one (x int, is_encrypted boolean DEFAULT is_encrypted())",
    );
    let authority =
        format!("sslrootcert={}", database.folder.path().join("authority.pem").display());
    let by_name = database.url.replace("127.0.0.1", "localhost");
    let with = |url: &str, query: &str| write_one(&Postgres::new(format!("{url}?{query}")));
    for (url, query, is_encrypted) in [
        (&database.url, String::new(), "t"),
        (&database.url, "sslmode=disable".into(), "f"),
        (&database.url, "application_name=a&sslmode=require".into(), "t"),
        (&database.url, format!("sslmode=verify-full&{authority}"), "t"),
        (&by_name, format!("sslmode=verify-ca&{authority}&hostaddr=127.0.0.1"), "t"),
    ] {
        with(url, &query).unwrap();
        assert_eq!(
            database.rows("DELETE FROM one RETURNING is_encrypted"),
            [is_encrypted],
            "{query}"
        );
    }
    assert_contains(
        with(&database.url, "sslmode=verify-full").unwrap_err(),
        "certificate verify failed",
    );
    let other_name = with(&by_name, &format!("sslmode=verify-full&{authority}&hostaddr=127.0.0.1"));
    assert_contains(other_name.unwrap_err(), "mismatch");
}

#[test]
fn a_failure_to_connect_is_named_without_the_password() {
    let (database, silent) =
        (Database::with("CREATE TABLE one (x int)"), TcpListener::bind("127.0.0.1:0").unwrap());
    let changed = |old, new| database.url.replace(old, new);
    for (url, part) in [
        (changed(PASSWORD, "hunter2"), "password authentication failed"),
        (changed(PASSWORD, "hun@hunter2"), "%40"),
        (changed("tester:only-for-tests@", "") + "?user=tester&password=hun@hunter2", "%40"),
        (changed("/postgres", "/nothing"), "does not exist"),
        (changed(PASSWORD, "hunter2") + "?sslmode=on", "`sslmode`"),
        (changed(PASSWORD, "hunter2") + "?colour=red", "unknown option `colour`"),
        ("host=127.0.0.1 password=hunter2".into(), "has to look like"),
        (format!("postgres://a:hunter2@{}/b", silent.local_addr().unwrap()), "does not answer"),
    ] {
        let postgres = Postgres::new(url).timeout(SECOND);
        let shown =
            format!("{} {:?}", write_one(&postgres).unwrap_err(), postgres.insert::<()>("one"));
        assert!(
            shown.contains(part) && !shown.contains("hunter2") && !shown.contains(PASSWORD),
            "{shown}"
        );
    }
}

#[test]
fn a_role_that_may_not_create_tables_is_told_what_to_ask_for() {
    let database = Database::with(&format!(
        "CREATE TABLE one (x int); CREATE ROLE clerk LOGIN PASSWORD '{PASSWORD}'; REVOKE CREATE ON SCHEMA public FROM public"
    ));
    let clerk = Postgres::new(database.url.replace("tester", "clerk"));
    assert_contains(write_one(&clerk).unwrap_err(), "permission denied for table one");
    database.rows("GRANT INSERT ON one TO clerk");
    let error = write_one(&clerk).unwrap_err();
    database.rows(
        &error.split_once(" run: ").unwrap().1.lines().next().unwrap().replace("ROLE", "clerk"),
    );
    write_one(&clerk).unwrap();
    assert_eq!(database.count("one"), 1);
}
