//! The spellings of a timestamp.

use chainfuse::Error;
use chainfuse::connectors::formats::Csv;
use chainfuse::connectors::{FileSource, RepeatedHour, TimeFormat};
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
        "1517364000000.0",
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
    for date in ["20180131", "201801310200", "20180131020000", "43131.0833", "2024", "202401"] {
        assert_refused(read(date, |source| source), &["`time_unit`"]);
    }
    assert_refused(read("45292", |source| source), &["a spreadsheet's day number"]);
    let year = read("2024", |source| source.time_pattern("%Y").time_zone("UTC"));
    assert_eq!(year.unwrap(), "2024-01-01T00:00:00Z");
    let millis = read("45292", |source| source.time_unit(Duration::from_millis(1)));
    assert_eq!(millis.unwrap(), "1970-01-01T00:00:45.292Z");
}

#[test]
fn the_ends_of_the_calendar_are_read() {
    let last = "9999-12-31T23:59:59.999Z";
    for text in [last, "0001-01-01T00:00:00Z", "+010000-01-01T00:00:00Z"] {
        assert_eq!(read(text, |source| source).unwrap(), text);
    }
    assert_eq!(read("9999-12-31", |it| it.time_zone("UTC")).unwrap(), "9999-12-31T00:00:00Z");
    let local = read("9999-12-31 23:00", |it| it.time_zone("America/New_York"));
    assert_eq!(local.unwrap(), "+010000-01-01T04:00:00Z");
    let patterned = read("31.12.9999 +0100", |it| it.time_pattern("%d.%m.%Y %z"));
    assert_eq!(patterned.unwrap(), "9999-12-30T23:00:00Z");
    assert_eq!(last.parse::<Timestamp>().unwrap().as_millis(), 253_402_300_799_999);
}

#[test]
fn every_timestamp_is_read_as_it_is_displayed() {
    let mut random = fastrand::Rng::with_seed(3);
    let some = (0..20_000).map(|_| random.i64(..) >> random.u32(..40));
    for millis in some.chain([i64::MIN, i64::MIN + 1, i64::MAX - 1, i64::MAX]) {
        let time = Timestamp::from_millis(millis);
        assert_eq!(TimeFormat::new().apply(|| time.to_string().parse().ok()), Some(time));
        if let Some(expected) = chrono::DateTime::from_timestamp_millis(millis) {
            assert_eq!(time.to_string().parse(), Ok(expected));
        }
    }
}

#[test]
fn a_time_that_a_clock_change_repeats_needs_its_option() {
    let berlin =
        |text, choice| read(text, |it| it.time_zone("Europe/Berlin").repeated_hour(choice));
    let twice = "2018-10-28 02:30";
    assert_refused(read(twice, |it| it.time_zone("Europe/Berlin")), &["twice", "`repeated_hour`"]);
    assert_eq!(berlin(twice, RepeatedHour::Earlier).unwrap(), "2018-10-28T00:30:00Z");
    assert_eq!(berlin(twice, RepeatedHour::Later).unwrap(), "2018-10-28T01:30:00Z");
    let skipped = berlin("2018-03-25 02:30", RepeatedHour::Later);
    assert_refused(skipped, &["does not occur in Europe/Berlin"]);
    assert_refused(read(TIME, |source| source.time_zone("Mars")), &["`time_zone` is \"Mars\""]);
}

#[test]
fn json_takes_the_same_options() {
    let text = "1517364000\n1517364000.0\n\"2018-01-31 02:00\"";
    assert_refused(json_with::<Timestamp>(text, |source| source), &["line 1", "`time_unit`"]);
    let times = json_with::<Timestamp>(text, |source| source.time_unit(SECOND).time_zone("UTC"));
    assert_eq!(times.unwrap(), [TIME.parse().unwrap(); 3]);
}

#[test]
fn patterns_add_up_and_take_no_short_year() {
    let both =
        |it: Source| it.time_pattern("%d.%m.%Y %H:%M").time_pattern("%d.%m.%Y").time_zone("UTC");
    assert_eq!(read("31.01.2018 02:00", both).unwrap(), TIME);
    assert_eq!(read("01.02.0024", both).unwrap(), "0024-02-01T00:00:00Z");
    assert_refused(read("01.02.24", both), &["`%y` reads one of two"]);
    let either = read("01.02.2024", |it| both(it).time_pattern("%m.%d.%Y"));
    assert_refused(either, &["fits more than one `time_pattern`"]);
}

#[test]
fn the_types_of_chrono_take_the_same_spellings_and_options() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Times {
        at: chrono::DateTime<chrono::Utc>,
        note: String,
        local: chrono::NaiveDateTime,
        again: chrono::NaiveDateTime,
        day: chrono::NaiveDate,
        count: u8,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        times: Times,
    }
    let expected = |note: &str| {
        let local = "2024-01-31T03:00:00.000007".parse().unwrap();
        let (at, day) =
            ("2024-01-31T02:00:00.000007Z".parse().unwrap(), "9999-12-31".parse().unwrap());
        Times { at, note: note.to_owned(), local, again: local, day, count: 1 }
    };
    for (at, local, day) in [
        ("2024-01-31 02:00:00.000007+00", "2024-01-31 03:00:00.000007", "9999-12-31T00:00:00.000"),
        ("31.01.2024 03:00:00.000007", "31.01.2024 03:00:00.000007", "31.12.9999"),
    ] {
        let row = format!("{at},{local},{local},{local},{day},1.0\n");
        let table = format!("at,note,local,again,day,count\n{row}{row}");
        let flat = csv_with::<Flat>(&table, german).unwrap();
        assert_eq!(flat, [local; 2].map(|note| Flat { times: expected(note) }));
        assert_eq!(csv_with::<Times>(&table, german).unwrap(), [local; 2].map(expected));
        let json = serde_json::json!({"at": at, "note": local, "local": local, "again": local, "day": day, "count": 1});
        assert_eq!(json_with::<Times>(json.to_string(), german).unwrap(), [expected(local)]);
    }
    let noon = csv_with::<(chrono::NaiveDate,)>("2024-01-31 12:00", |it| it.header(false));
    assert_refused(noon, &["does not take \"2024-01-31 12:00\"", "`time_pattern`"]);
}

fn german<T, F>(source: FileSource<T, F>) -> FileSource<T, F> {
    source.time_pattern("%d.%m.%Y %H:%M:%S%.f").time_pattern("%d.%m.%Y").time_zone("Europe/Berlin")
}

/// The usual layout has a parser of its own.
#[test]
fn a_time_in_utc_is_read_as_jiff_reads_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let [month, day, hour, minute, second] = [14, 33, 26, 62, 62].map(|end| random.u8(..end));
        let fraction = random.choice(["", ".000", ".007", ".999", ".5", ".1234", ".1x3"]).unwrap();
        let year = random.u16(1..9999);
        let text =
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}Z");
        let expected =
            text.parse::<jiff::Timestamp>().map(|it| it.as_nanosecond().div_euclid(1_000_000));
        let found = text.parse::<Timestamp>().map(|it| i128::from(it.as_millis()));
        assert_eq!(found.ok(), expected.ok(), "{text}");
    }
}
