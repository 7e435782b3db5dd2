//! CSV and JSON Lines as people save them.

mod bytes;
mod csv;
mod dialects;
mod folders;
mod json;
mod letters;
mod numbers;
mod round_trip;
mod times;
mod writing;

use std::fmt::Debug;

use chainfuse::connectors::formats::{Csv, JsonLines};
use chainfuse::connectors::{FileSource, Files, Source};
use chainfuse::prelude::*;
use chainfuse::{Error, Record};

use crate::support::{assert_contains, at, folder, output};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Reading {
    taken_at: Timestamp,
    place: String,
    level: Option<f64>,
}

const CLEAN_CSV: &str =
    "taken_at,place,level\n1517364000000,Zürich,7.5\n1517364000000,\"a,\n\"\"b\"\"\",\n";
const CLEAN_JSON: &str = r#"{"taken_at":1517364000000,"place":"Zürich","level":7.5}
{"taken_at":1517364000000,"place":"a,\n\"b\"","level":null}
"#;

/// What the two clean files hold.
fn clean() -> [Reading; 2] {
    [("Zürich", Some(7.5)), ("a,\n\"b\"", None)].map(|(place, level)| Reading {
        taken_at: Timestamp::from_millis(1_517_364_000_000),
        place: place.to_owned(),
        level,
    })
}

/// The records of one file, from the source that `choose` makes.
fn read<S: Source>(
    name: &str,
    bytes: impl AsRef<[u8]>,
    choose: impl FnOnce(Files) -> S,
) -> Result<Vec<S::Item>, Error> {
    let folder = folder(&[(name, bytes.as_ref())]);
    output(at(1), |env| env.source(choose(files(folder.path()))).boxed())
}

fn csv_with<T: Record>(
    bytes: impl AsRef<[u8]>,
    options: impl FnOnce(FileSource<T, Csv>) -> FileSource<T, Csv>,
) -> Result<Vec<T>, Error> {
    read("a.csv", bytes, |files| options(files.csv()))
}

fn csv(bytes: impl AsRef<[u8]>) -> Result<Vec<Reading>, Error> {
    csv_with(bytes, |source| source)
}

fn json(bytes: impl AsRef<[u8]>) -> Result<Vec<Reading>, Error> {
    read("a.jsonl", bytes, Files::json_lines)
}

fn json_with<T: Record>(
    bytes: impl AsRef<[u8]>,
    options: impl FnOnce(FileSource<T, JsonLines>) -> FileSource<T, JsonLines>,
) -> Result<Vec<T>, Error> {
    read("a.jsonl", bytes, |files| options(files.json_lines()))
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T, Error>, parts: &[&str]) {
    let error = outcome.unwrap_err();
    for part in parts {
        assert_contains(&error, part);
    }
}
