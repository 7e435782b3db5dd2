//! CSV and JSON Lines files.

use chainfuse::Error;
use chainfuse::prelude::*;

use crate::support::{assert_contains, at, output};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading {
    at: Timestamp,
    place: String,
    level: u8,
}

fn read(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<Reading>, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let files = files(folder.path());
    output(at(2), |env| {
        if name == "a.csv" {
            env.source(files.csv()).boxed()
        } else {
            env.source(files.json_lines()).boxed()
        }
    })
}

#[test]
fn both_formats_give_typed_records() {
    let reading = |place: &str| Reading {
        at: Timestamp::from_millis(1500),
        place: place.to_owned(),
        level: 7,
    };
    let expected = [reading("a,\n\"b\""), reading("c")];
    let csv = "\u{feff}level, extra, place, at\r\n7,,\"a,\n\"\"b\"\"\",1970-01-01T01:00:01.5+01:00\r\n\r\n7,,c,1500";
    assert_eq!(read("a.csv", csv).unwrap(), expected);
    let json = "{\"at\":\"1970-01-01T00:00:01.500Z\",\"place\":\"a,\\n\\\"b\\\"\",\"level\":7}\r\n\n{\"at\":1500,\"place\":\"c\",\"level\":7}";
    assert_eq!(read("a.jsonl", json).unwrap(), expected);
    assert_eq!(read("a.csv", "").unwrap(), []);
}

#[test]
fn errors_name_the_file_the_line_and_the_column() {
    let csv = |rows: &[u8]| {
        read("a.csv", [b"at,place,level\n0,\"two\nlines\",1\n", rows].concat()).unwrap_err()
    };
    assert_contains(
        csv(b"0,x,300\n"),
        "a.csv, line 4, column 3 (\"level\"): number too large to fit in target type: \"300\"",
    );
    assert_contains(
        csv(b"noon,x,1\n"),
        "a.csv, line 4, column 1 (\"at\"): \"noon\" is not a time with an offset",
    );
    assert_contains(
        csv(b"0,\xe9,1\n"),
        "a.csv, line 4, column 2 (\"place\"): this is not valid UTF-8",
    );
    assert_contains(csv(b"0,x\n"), "a.csv, line 4: the row has 2 fields, and the header has 3");
    assert_contains(
        csv(&[&b"0,\""[..], &vec![b'x'; 17 << 20]].concat()),
        "line 4: the row is longer than 16777216 bytes",
    );
    assert_contains(
        read("a.csv", "at;place;level\n0;x;1\n").unwrap_err(),
        "missing field `at`; split at commas, the columns are [\"at;place;level\"]",
    );
    assert_contains(
        read("a.csv", "at;place;level\n0;x, y;1\n").unwrap_err(),
        "the header has 1; split at commas, the columns are [\"at;place;level\"]",
    );
    assert_contains(
        read("a.jsonl", "\n{\"at\":0,\"place\":5}\n").unwrap_err(),
        "a.jsonl, line 2, column 17: invalid type: integer `5`",
    );
}
