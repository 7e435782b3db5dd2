//! Fields that serde buffers before they see their value: within `flatten`, and in tagged and untagged enums.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::num::NonZeroI32;

use chainfuse::prelude::*;
use chainfuse::{Error, Record};
use rust_decimal::Decimal;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::assert_contains;
use crate::{Kind, read, theirs, write};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Row<T> {
    v: T,
}

#[derive(Debug, Serialize, Deserialize)]
struct Flat<T> {
    tag: String,
    #[serde(flatten)]
    row: Row<T>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Optional<T> {
    #[serde(flatten)]
    row: Option<Row<T>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "tag")]
enum Tagged<T> {
    A { other: u8 },
    B { v: T },
}

/// Only the row tells the type of `v`, here and in the next three.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "tag")]
enum Mixed<T> {
    A { v: Row<f64> },
    B { v: T },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "tag", content = "v")]
enum Adjacent<T> {
    A(String),
    B(T),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged<T> {
    A { other: u8 },
    B { v: T },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "tag")]
enum Partly<T> {
    A { v: f64 },
    B(Untagged<T>),
}

const F32: &str = "where the field needs a number that f32 holds without rounding";
const F64: &str = "where the field needs a number that f64 holds without rounding";

/// The files of the peer's `nested` that have one shape and depth, and the path of their value.
struct Files<'a>(&'a TempDir, &'a str, &'a str);

impl Files<'_> {
    fn read<T: Record>(&self, value: &str) -> Result<Vec<T>, Error> {
        read(self.0.path().join(format!("{value}-{}", self.1)), 1)
    }

    #[track_caller]
    fn gives<T: Record + Debug>(&self, value: &str, expected: &str) {
        assert_contains(format!("{:?}", self.read::<T>(value).unwrap()), expected);
    }

    #[track_caller]
    fn refuses<T: Record + Debug>(&self, value: &str, cause: &str) {
        let error = self.read::<T>(value).unwrap_err();
        assert_contains(&error, &format!("row 1: the column `{}` has", self.2));
        assert_contains(&error, cause);
    }

    #[track_caller]
    fn rounds_no_f32<T: Record + Debug>(&self) {
        for value in ["tenth", "huge", "tiny", "odd", "negative"] {
            self.refuses::<T>(value, F32);
        }
        assert!(self.read::<T>("long-decimal").is_err());
        self.gives::<T>("half", "0.5");
        self.gives::<T>("nan", "NaN");
    }

    #[track_caller]
    fn rounds_no_f64<T: Record + Debug>(&self) {
        self.refuses::<T>("odd", F64);
        self.gives::<T>("tenth", "0.1");
        self.gives::<T>("negative", "-16777217.0");
    }

    #[track_caller]
    fn converts_to_f32<T: Record + Debug>(&self) {
        self.rounds_no_f32::<T>();
        self.gives::<T>("price", "19.9");
        self.refuses::<T>("long-decimal", F32);
    }
}

#[test]
fn a_field_at_any_depth_is_converted_as_a_plain_one() {
    let all = theirs("nested");
    let (near, far) = (Files(&all, "plain-1", "v.v"), Files(&all, "plain-3", "v.v.v.v"));
    near.converts_to_f32::<Flat<Row<f32>>>();
    near.converts_to_f32::<Optional<Row<f32>>>();
    far.converts_to_f32::<Flat<Tagged<Flat<Option<Row<f32>>>>>>();
    far.converts_to_f32::<Row<Option<Row<Tagged<Flat<f32>>>>>>();
    Files(&all, "map-1", "v.v[\"k\"]").converts_to_f32::<Tagged<Row<BTreeMap<String, f32>>>>();
    Files(&all, "rows-0", "v[0].v").converts_to_f32::<Flat<Vec<Tagged<f32>>>>();
    Files(&all, "list-1", "v.v[0]").rounds_no_f64::<Row<Flat<Vec<f64>>>>();

    near.refuses::<Flat<Row<Decimal>>>("fine-decimal", "more digits than a `Decimal` holds");
    near.refuses::<Flat<Value>>("nan", "JSON has no number for");
    near.gives::<Flat<Row<NonZeroI32>>>("negative", "-16777217");
    near.refuses::<Flat<Row<NonZeroI32>>>("odd", "a whole number that fits i32");
}

#[test]
fn no_float_rounds_where_only_the_row_tells_its_type() {
    let all = theirs("nested");
    let (top, near) = (Files(&all, "plain-0", "v"), Files(&all, "plain-1", "v.v"));
    top.rounds_no_f32::<Adjacent<f32>>();
    top.rounds_no_f32::<Partly<f32>>();
    near.rounds_no_f32::<Mixed<Row<f32>>>();
    near.rounds_no_f32::<Optional<Tagged<f32>>>();
    near.rounds_no_f64::<Flat<Adjacent<f64>>>();
    Files(&all, "plain-3", "v.v.v.v").rounds_no_f32::<Flat<Untagged<Tagged<Row<f32>>>>>();
    Files(&all, "list-1", "v.v[0]").rounds_no_f32::<Flat<Row<(f32,)>>>();
    Files(&all, "map-1", "v.v[\"k\"]").rounds_no_f64::<Untagged<Row<BTreeMap<String, f64>>>>();
    Files(&all, "rows-0", "v[0].v").rounds_no_f32::<Row<Vec<Untagged<f32>>>>();
}

#[test]
fn a_flattened_option_drops_no_value() {
    #[derive(Debug, Clone, Serialize, Deserialize)]
    struct Pair<T> {
        first: T,
        second: T,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Item {
        #[serde(flatten)]
        kinds: Option<Pair<Kind>>,
        /// Its first variant refuses each row, which drops nothing.
        note: Untagged<String>,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Written {
        first: Option<String>,
        second: Option<String>,
        note: BTreeMap<String, String>,
    }

    let reading = |kinds: [Option<&str>; 2]| {
        let [first, second] = kinds.map(|kind| kind.map(str::to_owned));
        let note = [("other", "x"), ("v", "y")].map(|(key, it)| (key.into(), it.into())).into();
        let v = vec![Written { first, second, note }];
        let folder = write(&[Row { v }], |sink| sink).unwrap();
        read::<Row<Vec<Item>>>(folder.path(), 1).map(|rows| format!("{:?}", rows[0].v[0].kinds))
    };
    let (cash, gold) = (Some("Cash"), Some("Gold"));
    assert_eq!(reading([cash, cash]).unwrap(), "Some(Pair { first: Cash, second: Cash })");
    assert_eq!(reading([None, None]).unwrap(), "None");
    for (kinds, column) in
        [([gold, cash], "first"), ([cash, gold], "second"), ([gold, gold], "second")]
    {
        let cause = format!("`v[0].{column}` has \"Gold\", where the field needs one of");
        assert_contains(reading(kinds).unwrap_err(), &cause);
    }
}

#[test]
fn a_float_that_another_column_holds_exactly_is_no_rounding() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Written {
        unread: f64,
        wide: Vec<f64>,
        narrow: Vec<f64>,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Read {
        wide: Vec<f64>,
        narrow: Vec<f32>,
    }

    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..40 {
        let wide: Vec<_> = (0..500).map(|_| f64::from(random.i8(..)) / 10.0).collect();
        let narrow: Vec<f32> = wide.iter().map(|it| it.to_string().parse().unwrap()).collect();
        let widened = narrow.iter().copied().map(f64::from).collect();
        let mut v = Written { unread: wide[0], wide: wide.clone(), narrow: widened };
        let inexact = (round % 2 == 1).then(|| random.usize(..500));
        if let Some(place) = inexact {
            v.narrow[place] = 0.1;
        }
        let folder = write(&[Row { v }], |sink| sink).unwrap();
        match (read::<Untagged<Read>>(folder.path(), 1), inexact) {
            (Err(error), Some(place)) => {
                assert_contains(error, &format!("`v.narrow[{place}]` has 0.1, {F32}"));
            }
            (Ok(rows), None) => {
                assert!(matches!(&rows[..], [Untagged::B { v }] if *v == Read { wide, narrow }));
            }
            (outcome, _) => panic!("round {round} gives {outcome:?}"),
        }
    }
}
