//! What the sink makes of each type of field.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::net::IpAddr;
use std::num::NonZeroU32;

use chainfuse::Record;
use chainfuse::connectors::formats::ColumnType;
use chainfuse::prelude::*;
use chainfuse_tests::family::{self, Check, Sample};
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, Utc};
use rust_decimal::Decimal;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{assert_contains, at, files_in, folder, job, run};
use crate::{Kind, Place, Sink, described, peer, read, write};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Row<T> {
    v: T,
}

/// Writes `records`, sees that they are read back equal, and returns what the peers make of them.
#[track_caller]
fn round_trip<T: Record + Clone + Sync + Debug + PartialEq>(
    records: &[T],
    configure: impl FnOnce(Sink<T>) -> Sink<T>,
) -> Value {
    let folder = write(records, configure).unwrap();
    assert_eq!(read::<T>(folder.path(), 1).unwrap(), records);
    described(&folder)
}

#[test]
fn each_type_of_the_family_comes_back_equal_or_is_refused_by_name() {
    #[derive(Default)]
    struct Refusals(BTreeMap<String, String>);

    impl Check for Refusals {
        fn check<T: Sample>(&mut self, name: &str, values: Vec<T>) {
            let comes_back = |values: &[T]| {
                let folder = write(values, |sink| sink)?;
                let read = read::<T>(folder.path(), 1).unwrap();
                assert_eq!(read.len(), values.len(), "{name}");
                for (read, written) in read.iter().zip(values) {
                    assert!(read.is_same(written), "{name}: {written:?} came back as {read:?}");
                }
                Ok::<_, chainfuse::Error>(())
            };
            if let Err(error) = comes_back(&values) {
                self.0.insert(name.to_owned(), error.to_string());
                // One value that is refused must not hide another that is changed.
                values.chunks(1).for_each(|value| _ = comes_back(value));
            }
        }
    }

    for seed in 0..3 {
        let mut refusals = Refusals::default();
        family::each(seed, &mut refusals);
        let expected = [
            ("buffered", "the field `"),
            // serde's buffer has no integers of 128 bits.
            ("buffered_wide_integers", "the column `"),
            ("flatten_huge_integers", "the column `unsigned`"),
            ("flatten_wide_integers", "the column `unsigned`"),
            ("nested_options", "has Some(None), which a column cannot tell from None"),
        ];
        assert!(refusals.0.keys().eq(expected.map(|it| it.0)), "{:#?}", refusals.0);
        for (name, cause) in expected {
            assert_contains(&refusals.0[name], cause);
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Libraries {
    key: Uuid,
    price: Option<Decimal>,
    day: NaiveDate,
    at: DateTime<Utc>,
    exact: jiff::Timestamp,
    local: NaiveDateTime,
    host: IpAddr,
    note: String,
    inner: Row<Vec<Decimal>>,
}

fn libraries() -> Libraries {
    let record = json!({
        "key": "12345678-9abc-def0-1234-56789abcdef0", "price": "-12345678901234567.8",
        "day": "9999-12-31", "at": "0001-01-01T00:00:00.000001Z", "exact": "2024-02-29T12:00:00.5Z",
        "local": "1969-12-31T23:59:59.999999", "host": "::1", "note": "2020-01-01", "inner": { "v": ["1.5"] },
    });
    serde_json::from_value(record).unwrap()
}

#[test]
fn the_types_of_libraries_are_text_by_default() {
    let found = round_trip(&[libraries()], |sink| sink);
    assert_eq!(found["rows"], json!([libraries()]));
    for column in ["key", "price", "day", "at", "exact", "local", "host", "note"] {
        assert_eq!([&found["pyarrow"][column], &found["duckdb"][column]], ["string", "VARCHAR"]);
    }
}

#[test]
fn declared_columns_have_parquets_own_types() {
    let found = round_trip(&[libraries(), Libraries { price: None, ..libraries() }], |sink| {
        sink.column("key", ColumnType::Uuid)
            .column("price", ColumnType::Decimal { precision: 20, scale: 2 })
            .column("day", ColumnType::Date)
            .column("at", ColumnType::Timestamp)
            .column("exact", ColumnType::TimestampNanos)
            .column("local", ColumnType::LocalTimestamp)
            .column("inner.v", ColumnType::Decimal { precision: 4, scale: 3 })
    });
    let zoned = "TIMESTAMP WITH TIME ZONE";
    for (column, pyarrow, duckdb, text) in [
        ("key", "extension<arrow.uuid>", "UUID", "12345678-9abc-def0-1234-56789abcdef0"),
        ("price", "decimal128(20, 2)", "DECIMAL(20,2)", "-12345678901234567.80"),
        ("day", "date32[day]", "DATE", "9999-12-31"),
        ("at", "timestamp[us, tz=UTC]", zoned, "0001-01-01 00:00:00.000001+00"),
        ("local", "timestamp[us]", "TIMESTAMP", "1969-12-31 23:59:59.999999"),
        ("note", "string", "VARCHAR", "2020-01-01"),
    ] {
        assert_eq!([&found["pyarrow"][column], &found["duckdb"][column]], [pyarrow, duckdb]);
        assert_eq!(found["texts"][0][column], text);
        assert!(found["rows"][0][column].as_str().unwrap().starts_with(text), "{found}");
    }
    assert_eq!(found["pyarrow"]["exact"], "timestamp[ns, tz=UTC]");
    assert_eq!(found["rows"][0]["exact"], "2024-02-29 12:00:00.500000+00:00");
    assert_eq!(found["rows"][0]["inner"], json!({ "v": ["1.500"] }));
    assert_eq!(found["rows"][1]["price"], Value::Null);
}

#[test]
fn a_declared_column_refuses_what_it_would_change() {
    fn refusal<T: Record + Clone + Sync>(
        text: &str,
        path: &str,
        column_type: ColumnType,
    ) -> String {
        let record = Row::<T> { v: serde_json::from_value(text.into()).unwrap() };
        write(&[record], |sink| sink.column(path, column_type)).unwrap_err().to_string()
    }
    let cents = ColumnType::Decimal { precision: 4, scale: 2 };
    for text in ["1.005", "100"] {
        let cause = format!("`v` has \"{text}\", which DECIMAL(4, 2) cannot hold exactly");
        assert_contains(refusal::<Decimal>(text, "v", cents), &cause);
    }
    let (fine, far) = ("2024-01-01T00:00:00.0000001Z", "9999-01-01T00:00:00Z");
    assert_contains(
        refusal::<DateTime<Utc>>(fine, "v", ColumnType::Timestamp),
        "whole microseconds",
    );
    assert_contains(
        refusal::<DateTime<Utc>>(far, "v", ColumnType::TimestampNanos),
        "1677 and 2262",
    );
    let paris = "2024-01-01T00:00:00+01:00";
    assert_contains(refusal::<DateTime<FixedOffset>>(paris, "v", ColumnType::Timestamp), "in UTC");
    assert_contains(refusal::<String>("2023-02-29", "v", ColumnType::Date), "which is no date");
    assert_contains(refusal::<String>("ABC", "v", ColumnType::Uuid), "would read back as");
    assert_contains(refusal::<String>("", "w", cents), "`column(\"w\", ..)` names no field");
    let too_wide = ColumnType::Decimal { precision: 39, scale: 0 };
    assert_contains(refusal::<String>("", "v", too_wide), "a precision from 1 to 38");
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Flat<T> {
    id: u32,
    #[serde(flatten)]
    rest: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Event {
    Leave,
    View { page: String, place: Place, at: Timestamp },
    Buy { cents: u64, coupon: Option<f32>, tags: Vec<String> },
    Rate { stars: BTreeMap<u8, Option<bool>> },
}

#[test]
fn flattened_and_tagged_fields_are_columns_whatever_the_values() {
    let found = round_trip(&[Flat { id: 1, rest: Event::Leave }], |sink| sink);
    let types = json!({
        "id": "UINTEGER", "type": "VARCHAR", "page": "VARCHAR", "place": "JSON",
        "at": "TIMESTAMP WITH TIME ZONE", "cents": "UBIGINT", "coupon": "FLOAT", "tags": "VARCHAR[]",
        "stars": "MAP(UTINYINT, BOOLEAN)",
    });
    assert_eq!(found["duckdb"], types);

    let (place, at) = (Place { floor: 1, is_open: false }, Timestamp::from_millis(5));
    let buy = Event::Buy { cents: 5, coupon: None, tags: vec![] };
    let rate = Event::Rate { stars: [(1, None), (5, Some(true))].into() };
    let found =
        round_trip(&[Event::View { page: "007".into(), place, at }, buy, rate], |sink| sink);
    let view = json!({
        "type": "View", "page": "007", "place": r#"{"floor":1,"is_open":false}"#,
        "at": "1970-01-01 00:00:00.005000+00:00", "cents": null, "coupon": null, "tags": null,
        "stars": null,
    });
    assert_eq!([&found["rows"][0], &found["rows"][1]["tags"]], [&view, &json!([])]);
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Sparse {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    count: Option<u16>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    text: String,
}

#[test]
fn a_skipped_field_is_null() {
    let records = [Sparse::default(), Sparse { count: Some(2), text: "x".into() }];
    let found = round_trip(&records, |sink| sink);
    assert_eq!(
        found["rows"],
        json!([{ "count": null, "text": null }, { "count": 2, "text": "x" }])
    );
    let found = round_trip(&records.map(|rest| Flat { id: 1, rest }), |sink| sink);
    assert_eq!(found["pyarrow"], json!({ "id": "uint32", "count": "uint16", "text": "string" }));
}

#[test]
fn a_field_that_appears_after_a_row_group_starts_a_new_file() {
    let record = |id| {
        let count = (id == 150).then_some(7);
        Flat { id, rest: Sparse { count, text: "x".repeat(200_000) } }
    };
    let records: Vec<_> = (0..200).map(record).collect();
    let folder = write(&records, |sink| sink).unwrap();
    assert_eq!(files_in(folder.path()).len(), 2);
    assert!(read::<Flat<Sparse>>(folder.path(), 1).unwrap() == records);
    assert_eq!(peer("totals", folder.path()).trim(), "[[19900, 40000000], [19900, 40000000]]");
}

#[test]
fn files_roll_by_their_size_on_disk() {
    let records: Vec<_> = (0..40_000_u64).map(|n| Row { v: (n, "the same".to_owned()) }).collect();
    let folder = write(&records, |sink| sink.roll_at_bytes(50_000)).unwrap();
    let mut sizes: Vec<_> =
        files_in(folder.path()).iter().map(|it| it.metadata().unwrap().len()).collect();
    sizes.pop();
    assert!(sizes.len() > 2 && sizes.iter().all(|it| (50_000..70_000).contains(it)), "{sizes:?}");
    assert!(read::<Row<(u64, String)>>(folder.path(), 1).unwrap() == records);
}

#[test]
fn the_results_of_windows_are_written() {
    let (daily, total) = (folder(&[]), folder(&[]));
    let job = job(|env| {
        let times =
            iter([1_i64, 2]).event_time(|n| Timestamp::from_millis(*n), Watermarks::bounded(DAY));
        let (first, second) = env.source(times).tee();
        let by_day = first.key_with(|_| "a".to_owned()).window(Tumbling::event_time(DAY));
        by_day.count().sink(file_sink(daily.path()).parquet());
        second.window_all(EndOfInput).count().sink(file_sink(total.path()).parquet());
    });
    run(job, at(1)).unwrap();
    let window =
        json!({ "start": "1970-01-01 00:00:00+00:00", "end": "1970-01-02 00:00:00+00:00" });
    assert_eq!(described(&daily)["rows"], json!([{ "key": "a", "window": window, "value": 2 }]));
    let found = described(&total);
    let unbounded = json!({ "start": null, "end": null });
    assert_eq!(found["rows"], json!([{ "key": null, "window": unbounded, "value": 2 }]));
    assert_eq!(found["texts"][0]["window"], "{'start': NULL, 'end': NULL}");
    let daily = read::<Windowed<String, u64>>(daily.path(), 1).unwrap();
    assert_eq!(daily[0].window.end() - daily[0].window.start(), DAY);
    let total = read::<Windowed<(), u64>>(total.path(), 1).unwrap();
    let found: Vec<_> =
        total.iter().map(|it| (it.window.start(), it.window.end(), it.value)).collect();
    assert_eq!(found, [(Timestamp::MIN, Timestamp::MAX, 2)]);
}

#[test]
fn what_would_read_back_otherwise_is_refused_by_name() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Width {
        Narrow(u8),
        Wide(u64),
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct NoDefault {
        #[serde(skip_serializing_if = "String::is_empty")]
        text: String,
    }
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Reading {
        Level(f64),
        Fault(String),
    }
    fn refusal<T: Record + Clone + Sync>(records: &[T]) -> String {
        write(records, |sink| sink).unwrap_err().to_string()
    }

    let cause = "the field `v` is 1_u64, and would read back as 1_u8";
    assert_contains(refusal(&[Row { v: Width::Wide(1) }]), cause);
    assert_contains(refusal(&[Row { v: Some(None::<u8>) }]), "`v` has Some(None)");
    assert_contains(refusal(&[Row { v: vec![Reading::Level(f64::NAN)] }]), "`v[0]` has NaN");
    assert_contains(refusal(&[NoDefault { text: String::new() }]), "`text` has no value");
    assert_contains(refusal(&[Flat { id: 1, rest: json!({ "id": 2 }) }]), "`id`");
    assert_contains(refusal(&[1_u8]), "`u8` has no fields");
    let keys: Vec<_> = (0..1001).map(|n| BTreeMap::from([(format!("k{n}"), 1_u8)])).collect();
    assert_contains(refusal(&keys), "`k1000` is new, and records have added 1000 columns");
}

#[test]
fn the_first_version_of_the_footers_note_is_read() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Noted {
        city: String,
        level: f64,
        sparse: Sparse,
        any: Value,
    }
    let record =
        Noted { city: "a/b".into(), level: 2.5, sparse: Sparse::default(), any: json!("x") };
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/data/parquet/note-1.parquet");
    assert_eq!(read::<Noted>(stored, 1).unwrap(), [record]);

    let mut bytes = fs::read(stored).unwrap();
    let version = bytes.windows(11).position(|it| it == br#""version":1"#).unwrap();
    bytes[version + 10] = b'2';
    let later = folder(&[("later.parquet", &bytes)]);
    assert_contains(read::<Noted>(later.path(), 1).unwrap_err(), "a later release wrote it");
}

#[test]
fn a_decimal_that_was_negated_at_zero_is_written() {
    let zero = -Decimal::new(0, 2);
    let cents = ColumnType::Decimal { precision: 4, scale: 2 };
    assert_eq!(
        round_trip(&[Row { v: zero }], |sink| sink.column("v", cents))["rows"][0]["v"],
        "0.00"
    );
    let v = (zero, Some(vec![zero]), "-0.00".to_owned());
    round_trip(&[Row { v }], |sink| sink);
}

#[test]
fn a_type_that_reads_otherwise_than_it_writes_is_refused_with_help() {
    fn yes<'de, D: serde::Deserializer<'de>>(text: D) -> Result<bool, D::Error> {
        Ok(String::deserialize(text)? == "Y")
    }
    fn german<'de, D: serde::Deserializer<'de>>(text: D) -> Result<NaiveDate, D::Error> {
        NaiveDate::parse_from_str(&String::deserialize(text)?, "%d.%m.%Y")
            .map_err(serde::de::Error::custom)
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Yes(#[serde(deserialize_with = "yes")] bool);
    #[derive(Clone, Serialize, Deserialize)]
    struct German(#[serde(deserialize_with = "german")] NaiveDate);
    #[derive(Clone, Serialize, Deserialize)]
    struct Derived {
        id: u8,
        #[serde(skip_deserializing)]
        total: u8,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Renamed {
        #[serde(rename(deserialize = "Order ID"))]
        id: u8,
    }
    #[track_caller]
    fn refuses<T: Record + Clone + Sync>(record: T, cause: &str) {
        let error = write(&[record], |sink| sink).unwrap_err();
        assert_contains(&error, cause);
        assert_contains(&error, "`.map(..)` it to a struct without that");
    }

    refuses(Row { v: Yes(true) }, "`v` has true, which the field's type writes but does not read");
    let v = German(libraries().day);
    refuses(Row { v }, "\"9999-12-31\", which the field's type writes but does not read");
    refuses(Derived { id: 1, total: 3 }, "`total` is 3_u8, and would read back as 0_u8");
    refuses(Row { v: Derived { id: 1, total: 3 } }, "reads no field of that name");
    refuses(Renamed { id: 1 }, "`Order ID` has no value, since the record's type reads a field");
}

#[test]
fn a_mistaken_column_is_refused_with_help() {
    let midnight = [Row { v: Timestamp::from_millis(0) }];
    let error = write(&midnight, |sink| sink.column("v", ColumnType::Date)).unwrap_err();
    assert_contains(error, "help: `.map(..)` the field to a date");
    let error = write(&[libraries()], |sink| sink.column("dya", ColumnType::Date)).unwrap_err();
    assert_contains(&error, r#"those are ["key", "price", "day", "#);
    assert_contains(&error, r#""note", "inner.v"]"#);
}

#[test]
fn variants_may_skip_a_field_whose_name_another_has_for_another_type() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type", deny_unknown_fields)]
    enum Tagged<T> {
        Always {
            x: u32,
            only: u8,
        },
        Number {
            #[serde(skip_serializing_if = "Option::is_none")]
            x: Option<u32>,
            #[serde(skip_serializing_if = "Option::is_none")]
            y: Option<u32>,
        },
        Other {
            #[serde(skip_serializing_if = "Option::is_none")]
            x: Option<T>,
            #[serde(skip_serializing_if = "Option::is_none")]
            y: Option<T>,
        },
    }
    fn types<T: Record + Clone + Sync + Debug + PartialEq>(other: T) -> [Value; 3] {
        let records = [
            Tagged::Always { x: 1, only: 2 },
            Tagged::Number { x: None, y: Some(3) },
            Tagged::Other { x: Some(other.clone()), y: Some(other) },
        ];
        let found = round_trip(&records, |sink| sink);
        ["x", "y", "only"].map(|column| found["duckdb"][column].clone())
    }
    assert_eq!(types("a".to_owned()), ["JSON", "JSON", "UTINYINT"]);
    assert_eq!(types(Place { floor: 1, is_open: true }), ["JSON", "JSON", "UTINYINT"]);
    assert_eq!(types(4_u32), ["UINTEGER", "UINTEGER", "UTINYINT"]);
}

#[test]
fn enums_that_contain_each_other_are_one_column() {
    macro_rules! enums {
        ($($name:ident)*) => {$(
            #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
            #[allow(clippy::enum_variant_names, reason = "each variant is named for its enum")]
            enum $name {
                A(Box<A>), B(Box<B>), C(Box<C>), D(Box<D>), E(Box<E>), F(Box<F>), G(Box<G>), H(Box<H>),
                Leaf(u8),
            }
        )*};
    }
    enums!(A B C D E F G H);

    let found = round_trip(&[(A::H(H::Leaf(1).into()), 2_u8)], |sink| sink);
    assert_eq!(found["duckdb"], json!({ "0": "JSON", "1": "UTINYINT" }));
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Email(String);

impl TryFrom<String> for Email {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.contains('@') { Ok(Self(text)) } else { Err("it has no @") }
    }
}

#[test]
fn what_follows_a_type_that_checks_its_text_has_its_own_column() {
    let email = || Email("a@b".into());
    let record = ((email(), 1_u32), BTreeMap::from([(email(), 2_u8)]));
    let types =
        json!({ "0": r#"STRUCT("0" VARCHAR, "1" UINTEGER)"#, "1": "MAP(VARCHAR, UTINYINT)" });
    assert_eq!(round_trip(&[record], |sink| sink)["duckdb"], types);
}

#[test]
fn flattened_fields_have_their_own_columns_beside_any_other_and_within_an_option() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Wide {
        kind: Kind,
        outcome: Result<u8, u8>,
        letter: char,
        pair: (u8, String),
        count: NonZeroU32,
        email: Email,
        at: Timestamp,
    }
    let wide = Wide {
        kind: Kind::Card,
        outcome: Ok(1),
        letter: 'é',
        pair: (1, "a".into()),
        count: NonZeroU32::MAX,
        email: Email("a@b".into()),
        at: Timestamp::from_millis(5),
    };
    let types = json!({
        "id": "UINTEGER", "kind": "VARCHAR", "outcome": "JSON", "letter": "VARCHAR", "pair": "JSON",
        "count": "UINTEGER", "email": "VARCHAR", "at": "TIMESTAMP WITH TIME ZONE",
    });
    let found = round_trip(&[Flat { id: 1, rest: wide.clone() }], |sink| sink);
    assert_eq!([&found["duckdb"], &found["rows"][0]["kind"]], [&types, &json!("Card")]);
    let records = [None, Some(wide.clone())].map(|rest| Flat { id: 1, rest });
    assert_eq!(round_trip(&records, |sink| sink)["duckdb"], types);

    let endless = [Flat { id: 1, rest: Some(Wide { at: Timestamp::MAX, ..wide }) }];
    let folder = write(&endless, |sink| sink).unwrap();
    assert_eq!(read::<Flat<Option<Wide>>>(folder.path(), 1).unwrap(), endless);
}

#[test]
fn the_variants_in_a_flattened_option_may_differ_in_a_fields_type() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Number { x: u32 },
        Text { x: String },
    }
    let variants = [Some(Tagged::Number { x: 1 }), None, Some(Tagged::Text { x: "a".into() })];
    round_trip(&variants.map(|rest| Flat { id: 1, rest }), |sink| sink);
}
