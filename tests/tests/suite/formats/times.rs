//! The spellings of a timestamp.

use chainfuse::Error;
use chainfuse::connectors::FileSource;
use chainfuse::connectors::formats::Csv;
use chainfuse::prelude::*;

use super::{assert_refused, csv_with, json_with};

type Source = FileSource<(Timestamp,), Csv>;

const TIME: &str = "2018-01-31T02:00:00Z";

fn read(text: &str, options: impl FnOnce(Source) -> Source) -> Result<String, Error> {
    Ok(csv_with(format!("\"{text}\""), |source| options(source.header(false)))?[0].0.to_string())
}

#[test]
fn an_unambiguous_time_needs_no_option() {
    for text in [
        TIME,
        "2018-01-31t02:00:00.000z",
        "2018-01-31 02:00:00+00",
        "2018-01-31 03:00:00.000000 +0100",
        "2018-01-30T21:00-05:00",
        "2018/01/31 02:00:00 UTC",
        "20180131T020000Z",
        "Wed, 31 Jan 2018 02:00:00 GMT",
        "1517364000000",
    ] {
        assert_eq!(read(text, |source| source).unwrap(), TIME, "{text}");
    }
}

#[test]
fn an_ambiguous_time_names_its_option_and_is_read_with_it() {
    type Options = fn(Source) -> Source;
    let cases: [(_, _, Options); 6] = [
        ("2018-01-31 03:00:00", "`time_zone`", |it| it.time_zone("Europe/Berlin")),
        ("31/01/2018 2:00", "`time_pattern`", |it| {
            it.time_pattern("%d/%m/%Y %H:%M").time_zone("UTC")
        }),
        ("201801310200+0000", "`time_pattern`", |it| it.time_pattern("%Y%m%d%H%M%z")),
        ("1517364000", "`time_unit`", |it| it.time_unit(SECOND)),
        ("1517364000.0", "`time_unit`", |it| it.time_unit(SECOND)),
        ("1517364000000000", "`time_unit`", |it| it.time_unit(Duration::from_micros(1))),
    ];
    for (text, option, with_it) in cases {
        assert_refused(read(text, |source| source), &["a.csv, line 1, column 1", option]);
        assert_eq!(read(text, with_it).unwrap(), TIME, "{text}");
    }
    for date in ["20180131", "201801310200", "20180131020000", "43131.0833"] {
        assert_refused(read(date, |source| source), &["`time_unit`"]);
    }
}

#[test]
fn a_time_that_a_clock_change_skips_or_repeats_is_refused() {
    for text in ["2018-03-25 02:30", "2018-10-28 02:30"] {
        let outcome = read(text, |source| source.time_zone("Europe/Berlin"));
        assert_refused(outcome, &["is no single instant in Europe/Berlin"]);
    }
    assert_refused(read(TIME, |source| source.time_zone("Mars")), &["`time_zone` is \"Mars\""]);
}

#[test]
fn json_takes_the_same_options() {
    let text = "1517364000\n1517364000.0\n\"2018-01-31 02:00\"";
    assert_refused(json_with::<Timestamp>(text, |source| source), &["line 1", "`time_unit`"]);
    let times = json_with::<Timestamp>(text, |source| source.time_unit(SECOND).time_zone("UTC"));
    assert_eq!(times.unwrap(), [TIME.parse().unwrap(); 3]);
}
