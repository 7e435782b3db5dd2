//! What the sinks make of records that are not flat, and of values that a format lacks.

use std::collections::BTreeMap;

use chainfuse::connectors::{NonFinite, OutputFolder, Sink};
use chainfuse::prelude::*;
use chainfuse::window::Windowed;
use chainfuse::{Error, Record};

use super::assert_refused;
use crate::support::{at, files_in, job, output, published, run};

/// The content of each file.
fn written<T: Record + Clone, S: Sink<T>>(
    records: &[T],
    choose: impl FnOnce(OutputFolder) -> S,
) -> Result<Vec<String>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let sink = choose(file_sink(folder.path()));
    run(job(|env| _ = env.source(iter(records.to_vec())).sink(sink)), at(1))?;
    Ok(files_in(folder.path()).iter().map(|it| std::fs::read_to_string(it).unwrap()).collect())
}

#[derive(Clone, Serialize, Deserialize)]
struct Skipping {
    n: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    a: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    b: Option<u8>,
}

const SKIPPING: [Skipping; 3] = [
    Skipping { n: 1, a: None, b: Some(3) },
    Skipping { n: 2, a: Some(4), b: None },
    Skipping { n: 3, a: None, b: Some(5) },
];

#[test]
fn a_skipped_field_leaves_its_column_empty() {
    assert_eq!(written(&SKIPPING, OutputFolder::csv).unwrap(), ["n,a,b\n1,,3\n2,4,\n3,,5\n"]);
}

#[test]
fn an_empty_field_that_would_be_read_as_another_value_is_refused() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Order {
        #[serde(default = "home")]
        country: String,
        #[serde(default = "one", skip_serializing_if = "is_one")]
        count: Option<u8>,
    }
    fn home() -> String {
        "CH".into()
    }
    #[allow(clippy::unnecessary_wraps)]
    fn one() -> Option<u8> {
        Some(1)
    }
    #[allow(clippy::ref_option, clippy::trivially_copy_pass_by_ref)]
    fn is_one(count: &Option<u8>) -> bool {
        *count == one()
    }
    let table = |orders: &[(&str, Option<u8>)]| {
        let order = |&(country, count): &(&str, _)| Order { country: country.into(), count };
        written(&orders.iter().map(order).collect::<Vec<_>>(), OutputFolder::csv)
    };
    assert_eq!(table(&[("", Some(2)), ("FR", None)]).unwrap(), ["country,count\n\"\",2\nFR,\n"]);
    assert_refused(table(&[("FR", None), ("FR", Some(1))]), &["`count`: it is skipped although"]);
    assert_refused(table(&[("", Some(2)), ("", None)]), &["`country`: it is empty in a row"]);
}

#[test]
fn a_record_with_new_columns_goes_on_in_a_wider_file() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Flat {
        zip: String,
        #[serde(flatten)]
        rest: Skipping,
    }
    let records = SKIPPING.map(|rest| Flat { zip: "01234".into(), rest });
    let files = ["zip,n,b\n01234,1,3\n", "zip,n,b,a\n01234,2,,4\n01234,3,5,\n"];
    assert_eq!(written(&records, OutputFolder::csv).unwrap(), files);
    let rolled = written(&records, |it| it.csv().roll_at_bytes(20)).unwrap();
    assert_eq!(rolled[2], "zip,n,b,a\n01234,3,5,\n");

    let maps: Vec<_> = (0..200).map(|key| BTreeMap::from([(key, 1)])).collect();
    assert_refused(written(&maps, OutputFolder::csv), &["new columns 100 times, and now `101`"]);
}

#[test]
fn the_results_of_windows_are_rows() {
    let folder = tempfile::tempdir().unwrap();
    let counting = job(|env| {
        let millis = env.source(iter([0, 1, 60_000]));
        let timed =
            millis.event_time(|&at| Timestamp::from_millis(at), Watermarks::bounded(SECOND));
        let windows =
            timed.key_with(|_| (7_u8, "a".to_owned())).window(Tumbling::event_time(MINUTE));
        windows.count().sink(file_sink(folder.path()).csv());
    });
    run(counting, at(1)).unwrap();
    assert_eq!(
        published(folder.path()),
        [
            "key.0,key.1,window.start,window.end,value",
            "7,a,1970-01-01T00:00:00Z,1970-01-01T00:01:00Z,2",
            "7,a,1970-01-01T00:01:00Z,1970-01-01T00:02:00Z,1"
        ]
    );
    std::fs::rename(&files_in(folder.path())[0], folder.path().join("counts.csv")).unwrap();
    let counts = files(folder.path()).csv::<Windowed<(u8, String), u64>>();
    let read = output(at(1), |env| env.source(counts).boxed()).unwrap();
    let read: Vec<_> =
        read.iter().map(|it| (it.key.0, it.window.end().as_millis(), it.value)).collect();
    assert_eq!(read, [(7, 60_000, 2), (7, 120_000, 1)]);
}

#[test]
fn a_value_that_no_row_can_hold_is_named() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Day {
        hours: Vec<u8>,
    }
    let days = [Day { hours: Vec::new() }];
    assert_refused(written(&days, OutputFolder::csv), &["the field `hours`: it is a list"]);
    assert_refused(written(&[(1, Some(None::<u8>))], OutputFolder::csv), &["the field `1`"]);
}

#[test]
fn formulas_are_made_text_unless_raw_ones_are_asked_for() {
    let cells = ["=1+1", " @cmd", "-2+3", "\tx", "'=x", "-inf", "-2.5", "+1e3", "a=b", "'tis"];
    let rows = cells.map(|text| (text.to_owned(), -1));
    let cells = |files: Vec<String>| files.concat().replace(",-1\n", "|");
    assert_eq!(
        cells(written(&rows, OutputFolder::csv).unwrap()),
        "'=1+1|\"' @cmd\"|'-2+3|\"'\tx\"|''=x|'-inf|-2.5|+1e3|a=b|'tis|"
    );
    assert_eq!(
        cells(written(&rows, |it| it.csv().raw_formulas()).unwrap()),
        "=1+1|\" @cmd\"|-2+3|\"\tx\"|'=x|-inf|-2.5|+1e3|a=b|'tis|"
    );
    let titled = [BTreeMap::from([("=a".to_owned(), 1)])];
    assert_eq!(written(&titled, |it| it.csv().escape_formulas()).unwrap(), ["'=a\n1\n"]);
}

#[test]
fn quotes_keep_text_from_passing_for_a_number() {
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum IntOrString {
        Int(u8),
        Text(String),
    }
    let rows =
        [IntOrString::Int(80), IntOrString::Text("80".into())].map(|it| (it, "80".to_owned()));
    assert_eq!(written(&rows, OutputFolder::csv).unwrap(), ["80,80\n\"80\",80\n"]);
}

#[test]
fn a_float_without_digits_is_told_from_its_name() {
    #[derive(Debug, Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum TextOrFloat {
        Text(String),
        Float(f64),
    }
    let floats = [f64::NAN, 1.5, f64::INFINITY, f64::NEG_INFINITY].map(TextOrFloat::Float);
    let texts = ["NaN", "inf", "-inf"].map(|text| TextOrFloat::Text(text.into()));
    let rows: Vec<_> = floats.into_iter().chain(texts).map(|it| (it,)).collect();
    let folder = tempfile::tempdir().unwrap();
    let sink = file_sink(folder.path()).csv();
    run(job(|env| _ = env.source(iter(rows.clone())).sink(sink)), at(1)).unwrap();
    let source = files(folder.path()).csv::<(TextOrFloat,)>().header(false);
    let read = output(at(1), |env| env.source(source).boxed()).unwrap();
    assert_eq!(format!("{read:?}"), format!("{rows:?}"));
}

#[test]
fn a_mark_in_a_file_of_another_program_is_text() {
    let read = super::csv_with::<(String,)>("'=1+1\n", |it| it.header(false));
    assert_eq!(read.unwrap(), [("'=1+1".to_owned(),)]);
}

#[test]
fn a_float_that_json_lacks_is_refused_or_spelt_as_chosen() {
    let records = [(None::<u8>, vec![f64::NAN, 1.0, f64::INFINITY], Some(f32::NEG_INFINITY), ())];
    let refused = written(&records, OutputFolder::json_lines);
    assert_refused(refused, &["the field `1.0`: it is NaN", "`non_finite`"]);
    for (spelling, line) in [
        (NonFinite::Null, "[null,[null,1.0,null],null,null]\n"),
        (NonFinite::Text, "[null,[\"NaN\",1.0,\"Infinity\"],\"-Infinity\",null]\n"),
        (NonFinite::Literal, "[null,[NaN,1.0,Infinity],-Infinity,null]\n"),
    ] {
        assert_eq!(written(&records, |it| it.json_lines().non_finite(spelling)).unwrap(), [line]);
    }
    let printing = job(|env| _ = env.source(iter([f64::INFINITY])).sink(print()));
    assert_refused(run(printing, at(1)), &["`print`", "it is Infinity"]);
}
