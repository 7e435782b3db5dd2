//! Tables that are read without options, since only one reading gives the record's columns.

use std::collections::BTreeMap;

use chainfuse::prelude::*;

use super::{Reading, assert_refused, clean, csv, csv_with};
use crate::support::{at, folder, output, sorted};

/// The clean table with `separator` between its fields.
fn table(separator: char) -> String {
    let rows = [
        ["taken_at", "place", "level"],
        ["1517364000000", "Zürich", "7.5"],
        ["1517364000000", "\"a,\n\"\"b\"\"\"", ""],
    ];
    rows.map(|row| row.join(&separator.to_string()) + "\r\n").concat()
}

#[test]
fn the_separator_and_the_header_are_found() {
    for separator in [',', ';', '\t', '|'] {
        for above in [
            String::new(),
            format!("sep={separator}\r\n"),
            format!("\u{feff}\"sep={separator}\"\nLevels\n"),
            format!("Levels by place{separator}{separator}\n{separator}{separator}\n"),
            "# Exported: 2024-01-31, by hand; twice\n\n# Source: 5\" disks\n".to_owned(),
            format!("Place{separator}Zürich\nWhen{separator}What{separator}\n"),
        ] {
            let text = above + &table(separator);
            assert_eq!(csv(&text).unwrap(), clean(), "{text:?}");
        }
    }
    assert_eq!(csv(format!("sep=~\n{}", table('~'))).unwrap(), clean());
    assert_eq!(csv(table(';').replace("7.5", "7,5")).unwrap(), clean());
}

#[test]
fn a_row_is_named_by_its_line_below_the_titles() {
    let text = format!("sep=;\nLevels\n\n{}0;x;high\n", table(';'));
    assert_refused(csv(text), &["a.csv, line 8, column 3 (\"level\")"]);
}

#[test]
fn what_has_two_readings_is_refused() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Id {
        id: u8,
    }
    let two = "a;id;b|id|c\n1;2;3|4|5\n";
    assert_refused(csv_with::<Id>(two, |it| it), &["both ';' and '|' give", "set `separator`"]);
    assert_eq!(csv_with::<Id>(two, |it| it.separator('|')).unwrap(), [Id { id: 4 }]);

    let below = format!("0,Bern,1\n{}", table(','));
    assert_refused(csv(&below), &["line 1: this row may be a record", "`skip_rows` to 1"]);
    assert_eq!(csv_with::<Reading>(&below, |it| it.skip_rows(1)).unwrap(), clean());
}

#[test]
fn a_title_that_names_one_field_is_no_header() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Level {
        place: String,
        level: Option<f64>,
    }
    for text in
        ["Place,Zurich\nExported,today\n\nplace,level\nBern,7.5", "Place\nplace;level\nBern;7.5"]
    {
        let expected = Level { place: "Bern".into(), level: Some(7.5) };
        assert_eq!(csv_with::<Level>(text, |it| it).unwrap(), [expected]);
    }
    let deep = format!("place,level{}\nBern,7.5", ".a".repeat(200_000));
    assert_eq!(csv_with::<Level>(deep, |it| it).unwrap()[0].level, None);
}

#[test]
fn a_table_without_a_header_may_have_two_readings() {
    let pairs = csv_with::<(String, f64)>("Bern;1,5\nGenf;2,25", |it| it.header(false));
    assert_refused(pairs, &["both ',' and ';' give", "set `separator`"]);
    let texts = csv_with::<(String, String)>("a;b,c\nd,e", |it| it.header(false)).unwrap();
    assert_eq!(texts[0], ("a;b".into(), "c".into()));
}

#[test]
fn a_given_separator_is_the_only_one() {
    let given = csv_with::<Reading>(table(';'), |it| it.separator(','));
    assert_refused(given, &["line 1: no column is named `taken_at`", "';'"]);
}

#[test]
fn types_that_list_no_fields_are_split_too() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        reading: Reading,
    }
    let flat = csv_with::<Flat>(format!("Levels\n{}", table('\t')), |it| it).unwrap();
    assert_eq!(flat, clean().map(|reading| Flat { reading }));

    let maps = csv_with::<BTreeMap<String, String>>("a;b\n1,5;x\n", |it| it).unwrap();
    assert_eq!(maps, [BTreeMap::from([("a".into(), "1,5".into()), ("b".into(), "x".into())])]);
    assert_eq!(csv_with::<(f32, f32)>("1,5;2,5\n", |it| it.header(false)).unwrap(), [(1.5, 2.5)]);
    assert_eq!(csv_with::<(String,)>("a;b\n", |it| it.header(false)).unwrap(), [("a;b".into(),)]);
}

#[test]
fn each_part_of_a_large_file_finds_the_same_table() {
    #[derive(Serialize, Deserialize)]
    struct Row {
        id: u32,
        half: f64,
    }
    let rows: Vec<_> = (0..200_000).map(|id| format!("{id};{id},5\n")).collect();
    let folder = folder(&[("a.csv", format!("Halves\n\nid;half\n{}", rows.concat()).as_bytes())]);
    let ids = output(at(2), |env| {
        let rows = env.source(files(folder.path()).csv::<Row>().unordered());
        rows.filter(|row| row.half - f64::from(row.id) > 0.4).map(|row| row.id).boxed()
    });
    assert!(sorted(ids.unwrap()).into_iter().eq(0..200_000));
}
