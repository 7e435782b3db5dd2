//! The shapes of a table.

use std::collections::BTreeMap;

use chainfuse::prelude::*;

use super::{CLEAN_CSV, Reading, assert_refused, clean, csv, csv_with};
use crate::support::{at, folder, job, output, run, sorted};

const ODD: &str = "\"a,\n\"\"b\"\"\"";

#[test]
fn the_ways_of_saving_a_table_give_the_same_records() {
    for text in [
        CLEAN_CSV.to_owned(),
        format!("\u{feff}taken_at,place,level\r\n1517364000000,Zürich,7.5\r\n1517364000000,{ODD},"),
        format!("taken_at,place,level\r1517364000000,Zürich,7.5\r1517364000000,{ODD},\r"),
        format!(
            "\n,,\ntaken_at,place,level\n\n1517364000000,Zürich,7.5\n  \n,,\n1517364000000,{ODD},\n\n\n"
        ),
        format!(" Taken At ,PLACE, level\n1517364000000, Zürich , 7.5\n1517364000000, {ODD} , \n"),
        format!(
            "level,,place,note,takenAt\n7.5,0,Zürich,x,1517364000000\n,1,{ODD},,1517364000000\n"
        ),
        format!(
            "\u{feff}\"taken_at\",\"place\",\"level\"\n\"1517364000000\",\"Zürich\",\"7.5\"\n1517364000000,{ODD},\"\""
        ),
        format!(
            "taken_at,place,level\n1517364000000,Zürich,7.5\n\u{feff}taken_at,place,level\n1517364000000,{ODD},"
        ),
    ] {
        assert_eq!(csv(&text).unwrap(), clean(), "{text:?}");
    }
    assert_eq!((csv("").unwrap(), csv("taken_at,place,level").unwrap()), (vec![], vec![]));
}

#[test]
fn another_spelling_of_null_needs_its_option() {
    let text = CLEAN_CSV.replace("\",\n", "\",NA\n");
    assert_refused(csv(&text), &["line 3, column 3", "\"NA\"", "`null_text`"]);
    assert_eq!(csv_with::<Reading>(&text, |source| source.null_text("NA")).unwrap(), clean());
}

#[test]
fn a_table_without_a_header_is_read_by_position() {
    let rows = CLEAN_CSV.split_once('\n').unwrap().1;
    assert_refused(csv(rows), &["line 1: no column is named", "`header` if there is none"]);
    assert_eq!(csv_with::<Reading>(rows, |source| source.header(false)).unwrap(), clean());
    assert_refused(csv_with::<(u8, u8)>("1,2", |source| source), &["say with `header`"]);
    assert_eq!(csv_with::<(u8, u8)>("a,b\n1,2", |source| source.header(true)).unwrap(), [(1, 2)]);
    assert_refused(
        csv_with::<(u8, u8)>("1,2,3", |source| source.header(false)),
        &["line 1: the row has 3 fields, and the record has 2"],
    );
}

#[test]
fn a_bad_row_is_named_by_file_line_and_column() {
    let after = |row: &[u8]| csv([CLEAN_CSV.as_bytes(), row].concat());
    for (row, message) in [
        (&b"0,x,high\n"[..], "line 5, column 3 (\"level\"): this is not a number: \"high\""),
        (b"0,x,\"1,000\"\n", "set `decimal_comma` or `grouped_digits`"),
        (b",x,1\n", "line 5, column 1 (\"taken_at\")"),
        (b"0,\xe9,1\n", "line 5, column 2 (\"place\"): this is not valid UTF-8"),
        (b"0,\"x\"y\",1\n", "line 5, column 2 (\"place\"): text follows its closing quote"),
        (b"0,x\n", "line 5: the row has 2 fields, and the header has 3"),
        (b"0,x,y,1\n", "a value that holds the separator has to be in quotes"),
        (b"0,\"x,1\n0,y,1\n", "line 5: the quote that opens column 2 is never closed"),
        (b"0,\"x,1\n0,\"y\",1\n", "line 5, column 2 (\"place\"): text follows its closing quote"),
    ] {
        assert_refused(after(row), &["a.csv, line 5", message]);
    }
    assert_refused(
        csv("taken_at,Place,PLACE\n0,a,b"),
        &["line 1: columns 2 and 3 both name the field `place`"],
    );
}

#[test]
fn a_row_past_a_limit_is_refused() {
    let long = [CLEAN_CSV.as_bytes(), b"0,\"", &vec![b'x'; 17 << 20]].concat();
    assert_refused(csv(long), &["line 5: the row is longer than 16777216 bytes", "max_line_bytes"]);
    assert_refused(csv(",".repeat(1 << 20)), &["line 1: the row has more than 100000 fields"]);
    assert_refused(csv_with::<Reading>("", |source| source.separator('é')), &["`separator` is"]);
}

#[test]
fn fields_take_the_types_of_the_record() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Size {
        Small,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        count: u8,
        is_open: bool,
        size: Size,
        zip: String,
    }
    let rows = |text| csv_with::<Row>(format!("count,is_open,size,zip\n{text}"), |source| source);
    let expected = Row { count: 7, is_open: true, size: Size::Small, zip: "007".into() };
    assert_eq!(rows("7.0,TRUE,Small,007").unwrap(), [expected]);
    assert_refused(rows("7.5,no,Small,"), &["column 1 (\"count\")", "\"7.5\""]);
    assert_refused(rows("7,no,Huge,"), &["column 3 (\"size\"): unknown variant `Huge`"]);

    let maps = csv_with::<BTreeMap<String, String>>("a,b\n1,x\n", |source| source).unwrap();
    assert_eq!(maps, [BTreeMap::from([("a".into(), "1".into()), ("b".into(), "x".into())])]);
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Note {
    id: usize,
    text: String,
}

/// About 4 MB of text in which much looks like the start of a row.
fn awkward_notes(seed: u64) -> Vec<Note> {
    let mut random = fastrand::Rng::with_seed(seed);
    let parts = ["\"", "\n", "\r\n", "\r", ",", " ", "é", "\n1,x\n", "\"\"", &"word".repeat(20)];
    let mut text = || (0..random.usize(..40)).map(|_| random.choice(parts).unwrap()).collect();
    (0..20_000).map(|id| Note { id, text: text() }).collect()
}

#[test]
fn what_the_sink_writes_is_read_back_at_any_parallelism() {
    for (seed, parallelism) in [(0, 1), (1, 2), (2, 3)] {
        let (folder, notes) = (folder(&[]), awkward_notes(seed));
        let sink = file_sink(folder.path()).csv();
        run(job(|env| _ = env.source(iter(notes.clone())).sink(sink)), at(1)).unwrap();
        let read = output(at(parallelism), |env| {
            let notes = env.source(files(folder.path()).csv::<Note>());
            notes.map(|note| (note, format!("{:?}", std::thread::current().id()))).boxed()
        });
        let (read, threads): (Vec<_>, std::collections::HashSet<_>) =
            read.unwrap().into_iter().unzip();
        assert!(sorted(read) == notes, "with seed {seed}");
        assert_eq!(threads.len(), parallelism);
    }
}

#[test]
fn a_bad_row_in_a_later_part_has_its_line() {
    let text = format!("id,text\n{}x,last\n", "1,\"two\nlines\"\n".repeat(200_000));
    let folder = folder(&[("a.csv", text.as_bytes())]);
    let read = output(at(2), |env| env.source(files(folder.path()).csv::<Note>()).boxed());
    assert_refused(read, &["a.csv, line 400002, column 1 (\"id\")"]);
}
