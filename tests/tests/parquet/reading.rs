//! What becomes of each type of column in each type of field.

use std::collections::BTreeMap;
use std::fmt::Debug;

use chainfuse::Record;
use chainfuse::prelude::*;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use rust_decimal::Decimal;
use serde_json::Value;
use tempfile::TempDir;
use uuid::Uuid;

use crate::support::{assert_contains, at, job, output, run};
use crate::{Kind, Place, read, theirs, write};

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Row<T> {
    v: T,
}

/// Has serde buffer the value before the field sees it.
#[derive(Debug, Serialize, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    row: Row<T>,
}

/// The files of the peer's `values`.
struct Values(TempDir);

impl Values {
    fn new() -> Self {
        Self(theirs("values"))
    }

    fn read<T: Record>(&self, name: &str) -> Result<Vec<T>, chainfuse::Error> {
        let rows = files(self.0.path().join(name)).parquet().time_zone("UTC");
        output(at(1), |env| env.source(rows).boxed())
    }

    #[track_caller]
    fn gives_directly<T: Record + Debug>(&self, name: &str, expected: &str) {
        let values: Vec<T> = self.read(name).unwrap().into_iter().map(|it: Row<T>| it.v).collect();
        assert_eq!(format!("{values:?}"), expected);
    }

    #[track_caller]
    fn gives<T: Record + Debug>(&self, name: &str, expected: &str) {
        self.gives_directly::<T>(name, expected);
        let values: Vec<T> =
            self.read(name).unwrap().into_iter().map(|it: Flat<T>| it.row.v).collect();
        assert_eq!(format!("{values:?}"), expected, "within `flatten`");
    }

    #[track_caller]
    fn refuses<T: Record + Debug>(&self, name: &str, cause: &str) {
        let error = self.read::<Row<T>>(name).unwrap_err();
        assert_contains(&error, &format!("{name}, row "));
        assert_contains(&error, cause);
        assert_contains(self.read::<Flat<T>>(name).unwrap_err(), "the column `v");
    }
}

#[test]
fn times_of_every_year_and_unit() {
    let values = Values::new();
    let far = "[0001-01-01T00:00:00Z, 9999-12-31T23:59:59.999Z]";
    for name in ["far", "far-int96"] {
        values.gives::<Timestamp>(name, far);
        values.gives::<DateTime<Utc>>(name, far);
    }
    for name in ["nanos", "nanos-int96"] {
        values.gives::<jiff::Timestamp>(name, "[1969-12-31T23:59:59.999999999Z]");
        values.gives::<Timestamp>(name, "[1969-12-31T23:59:59.999Z]");
    }
    let without_zone = read::<Row<Timestamp>>(values.0.path().join("far-int96"), 1).unwrap();
    assert_eq!(without_zone[0].v.to_string(), "0001-01-01T00:00:00Z");

    values.gives::<Timestamp>("far-dates", "[0001-01-01T00:00:00Z, 9999-12-31T00:00:00Z]");
    values.gives::<NaiveDate>("far-dates", "[0001-01-01, 9999-12-31]");
    values.gives::<jiff::civil::Date>("far-dates", "[0001-01-01, 9999-12-31]");
    values.gives::<NaiveDateTime>("far-dates", "[0001-01-01T00:00:00, 9999-12-31T00:00:00]");
    values.gives::<NaiveDateTime>("local", "[2018-01-31T02:00:00.000007]");
    values.gives::<jiff::civil::DateTime>("local", "[2018-01-31T02:00:00.000007]");
    values.gives::<DateTime<Utc>>("local", "[2018-01-31T02:00:00.000007Z]");
    values.gives::<NaiveTime>("time", "[23:59:58.000007]");
    values.gives::<jiff::civil::Time>("time", "[23:59:58.000007]");

    values.refuses::<jiff::civil::Date>("local", "where the field needs a date");
    values.refuses::<jiff::civil::Time>("local", "where the field needs a time of day");
    values.refuses::<NaiveDate>("word", "`v` has \"five\", where the field needs a date");
    values.refuses::<i64>("local", "where the field needs a whole number");
    let error = read::<Row<DateTime<Utc>>>(values.0.path().join("local"), 1).unwrap_err();
    assert_contains(error, "set `time_zone`");
}

#[test]
fn a_time_fills_a_count_only_in_that_counts_unit() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Millis(#[serde(with = "chrono::serde::ts_milliseconds")] DateTime<Utc>);

    let values = Values::new();
    values
        .gives::<Millis>("far", "[Millis(0001-01-01T00:00:00Z), Millis(9999-12-31T23:59:59.999Z)]");
    values.refuses::<Millis>("nanos", "more precise than the field's unit of time");
}

#[test]
fn annotated_bytes() {
    let values = Values::new();
    values.gives::<Uuid>("uuid", "[12345678-9abc-def0-1234-56789abcdef0]");
    values.gives::<String>("uuid", r#"["12345678-9abc-def0-1234-56789abcdef0"]"#);
    values.gives::<Kind>("enum", "[Card]");
    values.gives::<String>("enum", r#"["Card"]"#);
    values.gives::<Place>("json", "[Place { floor: 3, is_open: true }]");
    values.gives::<String>("json", r#"["{\"floor\": 3, \"is_open\": true}"]"#);
    values.gives::<Value>("json", r#"[Object {"floor": Number(3), "is_open": Bool(true)}]"#);
    values.gives::<f64>("half", "[1.5, -65504.0]");
    values.gives::<Value>("interval", r#"[String("P14M2DT3.004S")]"#);
    values.gives::<jiff::Span>("interval", "[14mo 2d 3s 4ms]");
    values.gives_directly::<Duration>("days", "[178200s]");
    values.refuses::<Duration>("interval", "whose months have no fixed length");
    values.refuses::<Uuid>("word", "where the field needs a UUID");
    values.refuses::<Kind>("word", r#"where the field needs one of ["Cash", "Card"]"#);
}

#[test]
fn decimals_keep_every_digit() {
    let values = Values::new();
    values.gives::<Decimal>("price", "[19.90, -0.05]");
    values.gives::<String>("price", r#"["19.90", "-0.05"]"#);
    values.gives::<f64>("price", "[19.9, -0.05]");
    values.gives::<Decimal>("short-decimal", "[-1.25]");
    values.gives::<Decimal>("long-decimal", "[12345678901234567.89]");
    values.gives::<u8>("whole-decimal", "[10]");
    values.gives::<Decimal>("whole-decimal", "[10.000000000000000000000000000]");
    values.gives::<String>("wide-decimal", r#"["-1234567890123456789012345678901234567890.50"]"#);
    values.gives::<Decimal>("large", "[18446744073709551615]");
    values.refuses::<i64>("price", "`v` has \"19.90\", where the field needs a whole number");
    values.refuses::<f64>("long-decimal", "a number that f64 holds without rounding");
    values.refuses::<Decimal>("fine-decimal", "more digits than a `Decimal` holds");
    values.refuses::<Decimal>("wide-decimal", "more digits than a `Decimal` holds");
}

#[test]
fn a_conversion_is_made_if_it_loses_nothing() {
    let values = Values::new();
    values.gives::<i64>("small", "[0, 1]");
    values.gives::<f32>("small", "[0.0, 1.0]");
    values.gives::<bool>("small", "[false, true]");
    values.gives::<String>("small", r#"["0", "1"]"#);
    values.gives::<u64>("large", "[18446744073709551615]");
    values.gives_directly::<i128>("large", "[18446744073709551615]");
    values.gives::<Option<i64>>("gaps", "[Some(7), None]");
    values.gives::<Option<f32>>("gaps", "[Some(7.0), None]");
    values.gives::<u8>("numeral", "[5]");
    values.gives::<f64>("numeral", "[5.0]");
    values.gives::<String>("binary", r#"["v"]"#);
    values.gives::<Vec<u8>>("not-text", "[[255]]");
    values.gives::<i64>("flag", "[1]");
    values.gives::<Option<String>>("nothing", "[None]");
    values.gives_directly::<char>("code-point", "['é']");
    values.gives::<BTreeMap<String, String>>("counts", r#"[{"a": "9007199254740993"}]"#);
    values.gives::<f32>("nan", "[NaN]");

    values.refuses::<i64>(
        "fraction",
        "`v` has 2.7, where the field needs a whole number that fits i64",
    );
    values.refuses::<f32>("fraction", "a number that f32 holds without rounding");
    values
        .refuses::<f64>("odd", "`v` has 9007199254740993, where the field needs a number that f64");
    values.refuses::<BTreeMap<String, f64>>("counts", "`v[\"a\"]` has 9007199254740993");
    values.refuses::<i64>("large", "a whole number that fits i64");
    values.refuses::<u64>("negative", "a whole number that fits u64");
    values.refuses::<bool>("negative", "true, false, 1 or 0");
    values.refuses::<Option<i64>>("nan", "a whole number");
    values.refuses::<i64>("word", "a whole number");
    values.refuses::<String>("not-text", "text in UTF-8");
    values.refuses::<i64>("gaps", "row 2: the column `v` has null, and the field is no `Option`");
    values.refuses::<Place>("places", "`v.floor` has 300");
    values.refuses::<String>("lists", "`v` has [1,2], where the field needs a string");
    assert_contains(values.read::<Value>("nan").unwrap_err(), "JSON has no number for");
}

#[test]
fn a_null_list_or_map_is_not_an_empty_one() {
    type Map = BTreeMap<String, u8>;

    let values = Values::new();
    values.gives::<Option<Vec<u8>>>("lists", "[Some([1, 2]), Some([]), None]");
    values.gives::<Option<Map>>("maps", r#"[Some({"a": 1}), Some({}), None]"#);
    let holes = "[[Some([Some(1)]), None, Some([]), Some([None, Some(2)])]]";
    values.gives::<Vec<Option<Vec<Option<u8>>>>>("holes", holes);
    values.refuses::<Vec<u8>>("lists", "row 3: the column `v` has null");
    values.refuses::<Map>("maps", "row 3: the column `v` has null");
    values.refuses::<Vec<Vec<Option<u8>>>>("holes", "the column `v[1]` has null");
    values.refuses::<(u8,)>("lists", "where the field needs a length of 1, not 2");
}

#[test]
fn a_bad_row_is_a_dead_letter_and_the_others_go_on() {
    let (values, good, bad) = (Values::new(), collect(), collect());
    let rows = files(values.0.path().join("gaps")).parquet::<Row<u8>>();
    let job = job(|env| {
        let (rows, failed) = env.source(rows).split_failed();
        rows.map(|row| row.v).sink(good.clone());
        failed.map(|failed| failed.input).sink(bad.clone());
    });
    run(job, at(1)).unwrap();
    assert_eq!((good.take(), bad.take()), (vec![7], vec![r#"{"v":null}"#.to_owned()]));
}

#[test]
fn text_does_not_lose_its_offset_or_zone() {
    use jiff::civil;

    fn parsed<T: Record + ToString>(text: &str) -> Result<String, chainfuse::Error> {
        let folder = write(&[Row { v: text.to_owned() }], |sink| sink).unwrap();
        let buffered = read::<Flat<T>>(folder.path(), 1).map(|it| it[0].row.v.to_string());
        let direct = read::<Row<T>>(folder.path(), 1).map(|it| it[0].v.to_string());
        assert_eq!(buffered.ok().as_ref(), direct.as_ref().ok());
        direct
    }
    let cause = "whose offset or zone the field has no place for";
    for text in ["2020-01-01T00:00:00+02:00", "2020-01-01 00:00-05", "2020-01-01t00:00[Asia/Tokyo]"]
    {
        assert_contains(parsed::<civil::DateTime>(text).unwrap_err(), cause);
    }
    assert_contains(parsed::<civil::Time>("12:00:00+02:00").unwrap_err(), cause);
    assert_contains(parsed::<civil::Date>("2020-01-01t12:00:00").unwrap_err(), "needs a date");
    for text in ["2020-01-01", "2020-01-01 00:00", "2020-01-01T00:00:00"] {
        assert_eq!(parsed::<civil::DateTime>(text).unwrap(), "2020-01-01T00:00:00");
    }
}
