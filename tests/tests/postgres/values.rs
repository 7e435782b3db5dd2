//! How fields meet columns.

use std::collections::{BTreeMap, HashMap};

use chainfuse::Record;
use chainfuse::connectors::postgres::PostgresSink;
use chainfuse::prelude::*;
use rust_decimal::Decimal;
use serde_json::json;
use uuid::Uuid;

use crate::database::Database;
use crate::support::{assert_contains, at, job, run};

#[derive(Clone, Serialize, Deserialize)]
pub struct One<T> {
    pub x: T,
}

pub fn write<T: Record + Clone>(sink: PostgresSink<T>, records: Vec<T>) -> Result<(), String> {
    let outcome = run(job(|env| _ = env.source(iter(records)).sink(sink)), at(1));
    outcome.map(drop).map_err(|error| error.to_string())
}

/// What a column of this `kind` holds after `x` has been written to it.
fn stored<T: Record + Clone>(database: &Database, kind: &str, x: T) -> Result<String, String> {
    database.rows(&format!("DROP TABLE IF EXISTS one; CREATE TABLE one (x {kind})"));
    write(database.postgres().insert("one"), vec![One { x }])?;
    Ok(database.rows("TABLE one").concat())
}

#[test]
fn each_type_arrives_whole() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Mood {
        Glad,
    }
    let db = &Database::with("CREATE TYPE mood AS ENUM ('Glad'); CREATE DOMAIN document AS jsonb");
    let noon: Timestamp = "2024-05-01T12:00:00.250Z".parse().unwrap();
    let zoned: chrono::DateTime<chrono::FixedOffset> =
        "2024-05-01T14:00:00.000001+02:00".parse().unwrap();
    for (outcome, expected) in [
        (stored(db, "numeric", u128::MAX), &*u128::MAX.to_string()),
        (stored(db, "numeric", Decimal::new(-1250, 3)), "-1.250"),
        (
            stored(db, "float8[]", [0.1, 5e-324, f64::NAN, f64::NEG_INFINITY]),
            "{0.1,5e-324,NaN,-Infinity}",
        ),
        (stored(db, "boolean", true), "t"),
        (stored(db, "mood", Mood::Glad), "Glad"),
        (stored(db, "uuid", Uuid::from_u128(7)), "00000000-0000-0000-0000-000000000007"),
        (stored(db, "timestamptz", noon), "2024-05-01 12:00:00.25+00"),
        (stored(db, "timestamp", noon), "2024-05-01 12:00:00.25"),
        (stored(db, "timestamptz", zoned), "2024-05-01 12:00:00.000001+00"),
        (stored(db, "timestamptz[]", [Timestamp::MIN, Timestamp::MAX]), "{-infinity,infinity}"),
        (stored(db, "date", zoned.date_naive()), "2024-05-01"),
        (stored(db, "time", zoned.time()), "14:00:00.000001"),
        (stored(db, "bytea", vec![0_u8, 92, 255]), r"\x005cff"),
        (stored(db, "bytea[]", vec![Some(vec![1_u8]), None]), r#"{"\\x01",NULL}"#),
        (stored(db, "int[]", vec![vec![1, 2], vec![3, 4]]), "{{1,2},{3,4}}"),
        (stored(db, "int[]", Some(Vec::<i32>::new())), "{}"),
        (
            stored(db, "document", One { x: [None, Some("\t\"".to_owned())] }),
            r#"{"x": [null, "\t\""]}"#,
        ),
        (stored(db, "jsonb", Some(r#"{"raw":1}"#.to_owned())), r#"{"raw": 1}"#),
        (stored(db, "jsonb", Box::<str>::from("[1]")), "[1]"),
        (stored(db, "jsonb", json!("text")), r#""text""#),
        (stored(db, "jsonb", json!(null)), "null"),
        (stored(db, "jsonb", None::<Vec<u8>>), "NULL"),
        (stored(db, "jsonb[]", vec![json!([1]), json!({})]), r#"{[1],"{}"}"#),
    ] {
        assert_eq!(outcome.as_deref(), Ok(expected));
    }
    for (outcome, part) in [
        (stored(db, "timestamptz", zoned.naive_local()), "has no offset"),
        (stored(db, "timestamp", zoned), "has an offset"),
        (stored(db, "timestamp", "2024-01-01 10:00:00 EST".to_owned()), "ISO 8601"),
        (stored(db, "date", "01/02/2024".to_owned()), "ISO 8601"),
        (stored(db, "time", noon), "more than a time of day"),
        (stored(db, "date", noon), "has a time of day"),
        (stored(db, "date", 20_240_501), "is no time"),
        (stored(db, "text", "a\0b".to_owned()), "NUL"),
        (stored(db, "text", vec![1]), "is a list"),
        (stored(db, "text", One { x: 1 }), "has parts"),
        (stored(db, "jsonb", f64::NAN), "NaN"),
    ] {
        let error = outcome.unwrap_err();
        assert_contains(&error, "the table \"one\": the field `x`");
        assert_contains(&error, part);
    }
    assert_contains(stored(db, "integer", 1.5).unwrap_err(), "refuses the row (x: '1.5')");
}

#[test]
fn random_text_stays_text() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Texts {
        plain: Option<String>,
        list: Vec<Option<String>>,
    }
    let database = Database::with("CREATE TABLE texts (id serial, list text[], plain text)");
    let pieces = [
        "\\", "\\N", "\\.", "\t", "\n", "\r", "'", "\"", "{", "}", ",", " ", "NULL", "雪", "$1",
        "--", ";",
    ];
    let mut random = fastrand::Rng::with_seed(24);
    let mut text = || {
        let length = random.usize(..5).checked_sub(1)?;
        Some((0..length).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>())
    };
    let records = (0..5000)
        .map(|n| Texts { plain: text(), list: (0..n % 4).map(|_| text()).collect() })
        .collect::<Vec<_>>();
    write(database.postgres().insert("texts"), records.clone()).unwrap();
    let rows = database.client().query("SELECT plain, list FROM texts ORDER BY id", &[]).unwrap();
    assert_eq!(
        rows.iter().map(|row| Texts { plain: row.get(0), list: row.get(1) }).collect::<Vec<_>>(),
        records
    );
}

#[test]
fn names_never_become_sql() {
    let database = Database::with(
        r#"CREATE SCHEMA "Odd.One"; CREATE TABLE plain (x int);
           CREATE TABLE "Odd.One"."t""; DROP TABLE plain; --" ("k"") --" int PRIMARY KEY, "select" int)"#,
    );
    let row = |value| BTreeMap::from([(r#"k") --"#.to_owned(), 1), ("select".to_owned(), value)]);
    let sink = database.postgres().upsert(r#"Odd.One.t"; DROP TABLE plain; --"#, [r#"k") --"#]);
    write(sink, vec![row(1), row(2)]).unwrap();
    assert_eq!(database.rows(r#"TABLE "Odd.One"."t""; DROP TABLE plain; --""#), ["1|2"]);
    for name in ["plain", "PLAIN", "public.plain"] {
        write(database.postgres().insert(name), vec![One { x: 1 }]).unwrap();
    }
    let injected = database.postgres().insert("plain; DROP TABLE plain");
    assert_contains(write(injected, vec![One { x: 1 }]).unwrap_err(), "it does not exist");
    assert_eq!(database.count("plain"), 3);
}

#[test]
fn a_record_writes_the_fields_that_it_has() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Price {
        shop_id: i32,
        #[serde(alias = "remark", skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    }
    let database = Database::with(
        "CREATE TABLE prices (shop_id int PRIMARY KEY, note text, owner text DEFAULT 'nobody');
         CREATE TABLE open (a int, b int DEFAULT 9); INSERT INTO prices VALUES (1, 'old', 'Ann')",
    );
    let prices = [1, 2].map(|shop_id| Price { shop_id, note: None });
    write(database.postgres().upsert("prices", ["shop_id"]), prices.into()).unwrap();
    assert_eq!(database.rows("TABLE prices ORDER BY 1"), ["1|NULL|Ann", "2|NULL|nobody"]);

    let map = |n: usize| {
        [("a", n), ("b", 0)].into_iter().take(1 + n % 2).map(|(it, n)| (it.to_owned(), n))
    };
    write(
        database.postgres().insert("open"),
        (0..4).map(|n| map(n).collect::<HashMap<_, _>>()).collect(),
    )
    .unwrap();
    assert_eq!(database.rows("TABLE open ORDER BY 1"), ["0|9", "1|0", "2|9", "3|0"]);
}

#[test]
fn a_table_that_does_not_fit_is_refused_before_the_first_record() {
    let database = Database::with(
        "CREATE TABLE other (y int); CREATE TABLE wider (x int, y int NOT NULL); CREATE TABLE keyless (x int, y int);
         CREATE TABLE derived (y int, x int GENERATED ALWAYS AS (y) STORED)",
    );
    let postgres = database.postgres();
    for (sink, part) in [
        (postgres.insert("missing"), "\"missing\" in PostgreSQL at 127.0.0.1"),
        (postgres.insert("other"), "no column for `x`, but only [\"y\"]"),
        (postgres.insert("wider"), "\"y\", which is NOT NULL"),
        (postgres.insert("derived"), "is generated"),
        (postgres.upsert("keyless", ["x"]), "no unique or exclusion constraint"),
        (postgres.upsert("keyless", ["y"]), "no field for the key \"y\""),
        (postgres.upsert("keyless", ["z"]), "no column for `z`"),
        (postgres.upsert("keyless", [""; 0]), "at least one column"),
    ] {
        assert_contains(write::<One<i32>>(sink, Vec::new()).unwrap_err(), part);
    }
    assert_contains(
        write::<(i32, i32)>(postgres.insert("keyless"), Vec::new()).unwrap_err(),
        "no named fields",
    );
}
