//! Parquet, beside pyarrow, pandas and `DuckDB`. It needs a `python3` with all three.

mod buffered;
mod damage;
mod partitions;
mod reading;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;
mod text;
mod writing;

use std::fs;
use std::path::Path;

use chainfuse::connectors::{FileSink, formats::Parquet};
use chainfuse::prelude::*;
use chainfuse::{Error, Record};
use serde_json::{Value, json};
use support::{
    assert_contains, at, files_in, finish, folder, is_hidden, job, output, run, sorted, start,
};
use tempfile::TempDir;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Sale {
    id: u32,
    sold_at: Timestamp,
    shop: SmallString,
    price: Option<f64>,
    kind: Kind,
    tags: Vec<String>,
    place: Option<Place>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Kind {
    Cash,
    Card,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Place {
    floor: i8,
    is_open: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Id {
    id: u32,
}

fn sales() -> [Sale; 2] {
    let first = Sale {
        id: 1,
        sold_at: "2018-01-31T02:00:00.005Z".parse().unwrap(),
        shop: "Zürich".into(),
        price: Some(2.5),
        kind: Kind::Cash,
        tags: vec!["x".into(), "y".into()],
        place: Some(Place { floor: 3, is_open: true }),
    };
    let (shop, kind, tags) = ("a".into(), Kind::Card, vec![]);
    [first.clone(), Sale { id: 2, shop, price: None, kind, tags, place: None, ..first }]
}

fn peer(command: &str, folder: &Path) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/parquet/peer.py");
    let ended = finish(start("python3", &[script, command, folder.to_str().unwrap()]), b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    ended.stdout
}

/// The files that a command of the peer writes.
fn theirs(command: &str) -> TempDir {
    let folder = folder(&[]);
    peer(command, folder.path());
    folder
}

/// What the peers make of the one file in `folder`.
fn described(folder: &TempDir) -> Value {
    peer("read", folder.path()).parse().unwrap()
}

type Sink<T> = FileSink<T, Parquet>;

/// Writes `records` to a new folder, with a sink that `configure` has had.
fn write<T: Record + Clone + Sync>(
    records: &[T],
    configure: impl FnOnce(Sink<T>) -> Sink<T>,
) -> Result<TempDir, Error> {
    let folder = folder(&[]);
    let sink = configure(file_sink(folder.path()).parquet());
    run(job(|env| _ = env.source(iter(records.to_vec())).sink(sink)), at(1)).map(|_| folder)
}

fn read<T: Record>(path: impl AsRef<Path>, parallelism: usize) -> Result<Vec<T>, Error> {
    output(at(parallelism), |env| env.source(files(path.as_ref()).parquet()).boxed())
}

#[test]
fn they_read_ours_with_the_right_types() {
    let folder = write(&sales(), |sink| sink).unwrap();
    let found = described(&folder);
    for (column, pyarrow, duckdb) in [
        ("id", "uint32", "UINTEGER"),
        ("sold_at", "timestamp[ms, tz=UTC]", "TIMESTAMP WITH TIME ZONE"),
        ("shop", "string", "VARCHAR"),
        ("price", "double", "DOUBLE"),
        ("kind", "string", "VARCHAR"),
        ("tags", "list<element: string not null>", "VARCHAR[]"),
        (
            "place",
            "struct<floor: int8 not null, is_open: bool not null>",
            "STRUCT(floor TINYINT, is_open BOOLEAN)",
        ),
    ] {
        assert_eq!([&found["pyarrow"][column], &found["duckdb"][column]], [pyarrow, duckdb]);
    }
    let in_python = json!(sales()).to_string().replace("T02:00:00.005Z", " 02:00:00.005000+00:00");
    assert_eq!(found["rows"], in_python.parse::<Value>().unwrap());
    assert_eq!(read::<Sale>(folder.path(), 2).unwrap(), sales());
}

#[test]
fn we_read_theirs_in_every_compression() {
    let rows = read::<Sale>(theirs("basics").path().join("same-*"), 1).unwrap();
    assert_eq!(rows, vec![sales(); 7].concat());
}

#[test]
fn times_without_a_zone_need_one() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Row {
        local: Timestamp,
        day: Timestamp,
        sum: String,
    }
    let folder = theirs("basics");
    let path = folder.path().join("others.parquet");
    let error = read::<Row>(&path, 1).unwrap_err();
    assert_contains(&error, "others.parquet, row 1: the column `local`");
    assert_contains(&error, "has no offset; set `time_zone`");
    let rows = files(path).parquet::<Row>().time_zone("UTC");
    let rows = output(at(1), |env| env.source(rows).boxed()).unwrap();
    let expected = json!({ "local": "2018-01-31T02:00:00.005Z", "day": "2018-01-31T00:00:00Z", "sum": "12.50" });
    assert_eq!(json!(rows), json!([expected]));
}

#[test]
fn what_does_not_fit_is_named() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Small {
        id: u16,
    }
    let folder = theirs("basics");
    let (many, cut) = (folder.path().join("many.parquet"), folder.path().join("cut.parquet"));
    let error = read::<Small>(&many, 1).unwrap_err();
    assert_contains(&error, "many.parquet, row 65537");
    assert_contains(&error, "`id` has 65536, where the field needs a whole number that fits u16");
    assert_contains(read::<Sale>(&many, 1).unwrap_err(), "missing field `sold_at`");
    assert_contains(
        read::<Place>(&many, 1).unwrap_err(),
        "none of its columns [\"id\"] names a field",
    );
    fs::write(&cut, &fs::read(many).unwrap()[..5000]).unwrap();
    assert_contains(read::<Id>(cut, 1).unwrap_err(), "cut.parquet: it has no Parquet footer");
}

#[test]
fn failures_and_rescaling_leave_each_row_once() {
    let folder = theirs("basics");
    let [many, out, saved] = ["many.parquet", "out", "saved"].map(|name| folder.path().join(name));
    for (parallelism, last) in [(3, 3), (1, 6), (2, 9), (2, usize::MAX)] {
        let out = out.clone();
        let job = job(|env| {
            let sink = file_sink(&out).parquet();
            let published = move || files_in(&out).iter().filter(|it| !is_hidden(it)).count();
            let rows = env.source(files(&many).parquet()).uid("in").map(move |row: Id| {
                if last < usize::MAX && row.id.is_multiple_of(100) {
                    std::thread::sleep(SECOND / 200);
                    assert!(published() < last, "a planned failure");
                }
                row
            });
            rows.sink(sink).uid("out");
        });
        let config = at(parallelism).checkpoint_dir(&saved).checkpoint_interval(SECOND / 50);
        assert_eq!(run(job, config).is_ok(), last == usize::MAX);
    }
    let ids = read::<Id>(out, 2).unwrap().into_iter().map(|row| row.id);
    assert!(sorted(ids.collect()).into_iter().eq(0..400_000));
}
