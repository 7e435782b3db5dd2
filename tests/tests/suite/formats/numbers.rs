//! Numbers arrive with all their digits, however they are written.

use std::collections::BTreeMap;

use chainfuse::connectors::FileSource;
use chainfuse::connectors::formats::Csv;
use chainfuse::prelude::*;
use chainfuse::{Error, Record};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{assert_refused, csv_with, json_with};
use crate::support::{at, folder, output};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct One<T> {
    x: T,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flat<T> {
    #[serde(flatten)]
    inner: T,
}

type Options<T> = fn(FileSource<T, Csv>) -> FileSource<T, Csv>;

/// A column of `cells`, each as it is displayed.
fn column<T: Record + ToString>(
    cells: &[&str],
    options: Options<One<T>>,
) -> Result<Vec<String>, Error> {
    let rows = csv_with(format!("x;y\n{};\n", cells.join(";\n")), options)?;
    Ok(rows.iter().map(|row| row.x.to_string()).collect())
}

#[test]
fn a_numeral_with_one_value_needs_no_option() {
    let cells =
        ["12,5", "0,125", "1234,567", "-1,25", "1.234,5", "1\u{a0}234,5", "1,234,567", "−3"];
    let values = ["12.5", "0.125", "1234.567", "-1.25", "1234.5", "1234.5", "1234567", "-3"];
    assert_eq!(column::<f64>(&cells, |it| it).unwrap(), values);
    assert_eq!(column::<Decimal>(&cells, |it| it).unwrap(), values);
    let whole = ["7.0", "7,00", "1e3", "1'000", "12,34,567", "9007199254740993.0"];
    let values = ["7", "7", "1000", "1000", "1234567", "9007199254740993"];
    assert_eq!(column::<u64>(&whole, |it| it).unwrap(), values);
}

#[test]
#[allow(clippy::redundant_closure_for_method_calls, reason = "the path would name its types")]
fn a_numeral_with_two_values_needs_its_option() {
    fn check<T: Record + ToString + std::fmt::Debug>() {
        assert_refused(column::<T>(&["1,234"], |it| it), &["line 2, column 1", "`grouped_digits`"]);
        assert_eq!(column::<T>(&["1,234"], |it| it.grouped_digits()).unwrap(), ["1234"]);
        assert_eq!(column::<T>(&["1,234"], |it| it.decimal_comma()).unwrap(), ["1.234"]);
        assert_refused(column::<T>(&["980", "1.234"], |it| it), &["line 3", "this point may be"]);
        assert_eq!(column::<T>(&["1.234", "0.5"], |it| it).unwrap(), ["1.234", "0.5"]);
        assert_eq!(column::<T>(&["1.234"], |it| it.separator(';')).unwrap(), ["1.234"]);
        assert_refused(column::<T>(&["1.234"], |it| it.decimal_comma()), &["`grouped_digits`"]);
        assert_refused(
            column::<T>(&["12.5"], |it| it.decimal_comma()),
            &["`decimal_comma` is set"],
        );
        assert_refused(column::<T>(&["12,5"], |it| it.grouped_digits()), &["set `decimal_comma`"]);
        for mixed in [["12,5", "1.234"], ["1.234", "12,5"]] {
            assert_refused(
                column::<T>(&mixed, |it| it.separator(';')),
                &["line 3", "both decimal commas"],
            );
        }
        let german = column::<T>(&["12,5", "1.234"], |it| it.decimal_comma().grouped_digits());
        assert_eq!(german.unwrap(), ["12.5", "1234"]);
    }
    check::<f64>();
    check::<Decimal>();
    assert_refused(column::<u32>(&["1.000"], |it| it), &["this point may be a decimal mark"]);
}

#[test]
fn a_number_that_does_not_fit_is_refused() {
    assert_refused(column::<f32>(&["1e39"], |it| it), &["too large"]);
    assert_refused(column::<u8>(&["256"], |it| it), &["too large"]);
    assert_refused(column::<u8>(&["-1"], |it| it), &["too small"]);
    assert_refused(column::<u8>(&["1e999999999"], |it| it), &["not a whole number"]);
}

#[test]
fn a_decimal_keeps_its_digits_and_its_scale() {
    let cells = ["19.99", "1.50", "12345678901234567.89", "0.1000000000000000055", "100", "7.25"];
    assert_eq!(column::<Decimal>(&cells, |it| it).unwrap(), cells);

    let flat = csv_with::<Flat<One<Decimal>>>(format!("x\n{}", cells.join("\n")), |it| it);
    assert_eq!(flat.unwrap().iter().map(|it| it.inner.x.to_string()).collect::<Vec<_>>(), cells);

    let lines = cells.map(|cell| format!("{{\"x\": {cell}}}\n")).concat();
    let expected = cells.map(|cell| One { x: cell.parse::<Decimal>().unwrap() });
    assert_eq!(json_with::<One<Decimal>>(&lines, |it| it).unwrap(), expected);
    let flat = json_with::<Flat<One<Decimal>>>(&lines, |it| it).unwrap();
    assert_eq!(flat, expected.map(|inner| Flat { inner }));
}

#[test]
fn fields_inside_flatten_get_their_own_types() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        zip: String,
        count: u32,
        share: f64,
        is_open: bool,
        note: Option<String>,
        name: String,
    }
    let text =
        "zip,count,share,is_open,note,name\n12345,12345,1.50,TRUE,,\n007,7.0,\"1,5\",0,5,true\n";
    let row = |zip: &str, count, is_open, note: Option<&str>, name: &str| {
        let (zip, note, name) = (zip.into(), note.map(Into::into), name.into());
        Flat { inner: Row { zip, count, share: 1.5, is_open, note, name } }
    };
    let expected = [row("12345", 12345, true, None, ""), row("007", 7, false, Some("5"), "true")];
    assert_eq!(csv_with::<Flat<Row>>(text, |it| it).unwrap(), expected);
    let bad = csv_with::<Flat<Row>>(text.replace("7.0", "many"), |it| it);
    assert_refused(bad, &["line 3, column 2 (\"count\"): expected u32, found \"many\""]);
}

#[test]
fn a_type_that_takes_anything_gets_numbers_where_no_digit_is_lost() {
    let text = "a,b,c,d,e\n1.50,007,-3,true,12345678901234567.89\n2.0,x,12e34,,1.5e-7\n";
    let expected = [
        json!({"a": 1.5, "b": "007", "c": -3, "d": true, "e": "12345678901234567.89"}),
        json!({"a": 2.0, "b": "x", "c": "12e34", "d": null, "e": 1.5e-7}),
    ];
    assert_eq!(csv_with::<Value>(text, |it| it).unwrap(), expected);
    let long =
        json_with::<Value>("[1.0, 0.10000000000000001, 123456789012345678901234, NaN]", |it| it);
    assert_eq!(long.unwrap(), [json!([1.0, 0.1, "123456789012345678901234", "NaN"])]);
}

#[test]
fn every_float_is_read_to_its_last_bit() {
    let mut random = fastrand::Rng::with_seed(7);
    let floats: Vec<_> = (0..20_000).map(|_| One { x: random.f64() * 100.0 }).collect();
    let lines = |form: fn(f64) -> String| floats.iter().map(|it| form(it.x)).collect::<String>();
    assert!(
        json_with::<One<f64>>(lines(|x| format!("{{\"x\":{x}}}\n")), |it| it).unwrap() == floats
    );
    let table = format!("x\n{}", lines(|x| format!("{x}\n")));
    assert!(csv_with::<One<f64>>(table, |it| it).unwrap() == floats);
}

#[test]
fn json_takes_a_whole_number_with_a_point() {
    type Counts = One<(u64, i8, u128, BTreeMap<u8, u8>)>;
    let read =
        json_with::<Counts>(r#"{"x": [9007199254740993.0, -2.00, 1e30, {"1": "2"}]}"#, |it| it);
    let x = (9_007_199_254_740_993, -2, 10_u128.pow(30), BTreeMap::from([(1, 2)]));
    assert_eq!(read.unwrap(), [One { x }]);
    let flat = json_with::<Flat<One<u8>>>(r#"{"x": 1.0, "y": 1.0}"#, |it| it);
    assert_eq!(flat.unwrap(), [Flat { inner: One { x: 1 } }]);
    let fraction = json_with::<One<Vec<u8>>>(r#"{"x": [1.0, 1.5]}"#, |it| it);
    assert_refused(fraction, &["line 1, column 13, field `x.1`: this is not a whole number"]);
}

#[test]
fn json_takes_the_floats_that_python_writes() {
    let read =
        json_with::<(f64, f32, f64, String)>(r#"[NaN, -Infinity, "Infinity", "NaN"]"#, |it| it);
    assert_eq!(format!("{:?}", read.unwrap()), r#"[(NaN, -inf, inf, "NaN")]"#);
    assert_refused(json_with::<One<Option<String>>>(r#"{"x": NaN}"#, |it| it), &["field `x`"]);
}

#[test]
fn a_plus_sign_changes_nothing() {
    let german = column::<Decimal>(&["+1.234", "+1,5"], |it| it.decimal_comma().grouped_digits());
    assert_eq!(german.unwrap(), ["1234", "1.5"]);
    assert_refused(column::<f64>(&["12,5", "+1.234"], |it| it), &["this point may be"]);
    assert_eq!(
        column::<Value>(&["+49301234", "1e-05"], |it| it).unwrap(),
        ["\"+49301234\"", "0.00001"]
    );
}

#[test]
fn a_later_part_of_a_file_knows_of_its_decimal_commas() {
    let text = format!("x;y\n12,5;\n{}1.234;\n", "1;padding\n".repeat(300_000));
    let folder = folder(&[("a.csv", text.as_bytes())]);
    let source = files(folder.path()).csv::<One<f64>>().separator(';').unordered();
    assert_refused(output(at(2), |env| env.source(source).boxed()), &["both decimal commas"]);
}

#[test]
fn a_decimal_is_never_rounded() {
    #[derive(Debug, Serialize, Deserialize)]
    struct FromText(#[serde(with = "rust_decimal::serde::str")] Decimal);
    let tiny = format!("0.{}1", "0".repeat(29));
    for numeral in ["0.1234567890123456789012345678901234", "1e-30", "1.5E-28", &tiny] {
        assert_has_no_room::<Decimal>(numeral, "cannot hold all the digits");
        assert_has_no_room::<Decimal>(&format!("\"{numeral}\""), "cannot hold all the digits");
    }
    let quoted = format!("\"{tiny}\"");
    assert_has_no_room::<FromText>(&quoted, "cannot hold all the digits");
    let least = json_with::<Flat<One<Decimal>>>(r#"{"x":1e-28,"y":1e-30}"#, |it| it);
    assert_eq!(least.unwrap()[0].inner.x, Decimal::new(1, 28));
}

#[test]
fn an_f32_never_overflows() {
    for numeral in ["1e39", "-3.5e+38", "1.5E300", &"9".repeat(40)] {
        assert_has_no_room::<f32>(numeral, "too large for the field's type");
        let wide = [1.5, numeral.parse().unwrap()].map(|x| Flat { inner: One::<f64> { x } });
        assert_eq!(
            csv_with::<Flat<One<f64>>>(format!("x\n1.50\n{numeral}"), |it| it).unwrap(),
            wide
        );
        let lines = format!("{{\"x\":1.50}}\n{{\"x\":{numeral}}}");
        assert_eq!(json_with::<Flat<One<f64>>>(lines, |it| it).unwrap(), wide);
    }
}

/// Reads `numeral` in both formats, inside and outside serde's buffer, first and after another row.
#[track_caller]
fn assert_has_no_room<T: Record + std::fmt::Debug>(numeral: &str, cause: &str) {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged<T> {
        A { x: Option<T> },
    }
    let ordinary = if numeral.starts_with('"') { "\"1.50\"" } else { "1.50" };
    for cells in [&[numeral][..], &[ordinary, numeral]] {
        let rows = |form: fn(&str) -> String| cells.iter().map(|it| form(it)).collect::<String>();
        let table = format!("kind,x\n{}", rows(|x| format!("A,{x}\n")));
        let lines = rows(|x| format!("{{\"kind\":\"A\",\"x\":{x}}}\n"));
        assert_refused(csv_with::<One<T>>(&table, |it| it), &["(\"x\")", cause]);
        assert_refused(csv_with::<Flat<One<T>>>(&table, |it| it), &["(\"x\")", cause]);
        assert_refused(csv_with::<Tagged<T>>(&table, |it| it), &["(\"x\")", cause]);
        assert_refused(json_with::<One<T>>(&lines, |it| it), &["field `x`", cause]);
        assert_refused(json_with::<Flat<One<T>>>(&lines, |it| it), &["field `x`", cause]);
        assert_refused(json_with::<Tagged<T>>(&lines, |it| it), &["field `x`", cause]);
    }
}

#[test]
fn a_flattened_option_is_none_only_without_values() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Extra {
        name: String,
        zip: String,
        share: f64,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        id: u8,
        #[serde(flatten)]
        extra: Option<Extra>,
    }
    let row = |share: Option<f64>| {
        let extra = share.map(|share| Extra { name: String::new(), zip: "1234".into(), share });
        Row { id: 1, extra }
    };
    let text = "id,name,zip,share\n1,,1234,1e3\n1,,,\n1,,1234,.5\n1,,1234,1.50\n";
    let expected = [Some(1000.0), None, Some(0.5), Some(1.5)].map(row);
    assert_eq!(csv_with::<Row>(text, |it| it).unwrap(), expected);
    assert_refused(
        csv_with::<Row>(text.replace("1e3", "high"), |it| it),
        &["column 4", "\"high\""],
    );
    let json = r#"{"id":1,"name":"","zip":"1234","share":0.5000000000000000000001}"#;
    assert_eq!(json_with::<Row>(json, |it| it).unwrap(), [row(Some(0.5))]);

    let texts = csv_with::<Flat<Option<One<String>>>>("x,y\n,1\n7,1\n", |it| it).unwrap();
    assert_eq!(texts, [None, Some(One { x: "7".to_owned() })].map(|inner| Flat { inner }));
}

#[test]
fn an_untagged_enum_takes_the_first_variant_that_fits() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Flag(bool),
        Number(f64),
        Text(String),
    }
    let expected =
        [Either::Number(1.0), Either::Number(0.5), Either::Text("x".into())].map(|x| One { x });
    assert_eq!(csv_with::<One<Either>>("x\n1\n0.50\nx", |it| it).unwrap(), expected);
    let json = "{\"x\":1}\n{\"x\":0.5000000000000000000001}\n{\"x\":\"x\"}";
    assert_eq!(json_with::<One<Either>>(json, |it| it).unwrap(), expected);
}

/// One attempt for each element would pass the limit of attempts.
#[test]
fn the_elements_of_a_long_list_are_read_alike() {
    let list = |number: &str| format!("{{\"x\":[{}]}}", vec![number; 20_000].join(","));
    let whole = json_with::<Flat<One<Vec<i64>>>>(list("1.0"), |it| it).unwrap();
    assert!(whole[0].inner.x == vec![1; 20_000]);
    let floats = json_with::<Flat<One<Vec<f64>>>>(list("10.500000000000000001"), |it| it).unwrap();
    assert!(floats[0].inner.x == vec![10.5; 20_000]);
    let digits = "7".repeat(4 << 20);
    let text = json_with::<Flat<One<String>>>(format!("{{\"x\":\"{digits}\"}}"), |it| it).unwrap();
    assert!(text[0].inner.x == digits);
}
