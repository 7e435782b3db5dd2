//! One JSON value a line.

use serde_json::Value;

use super::{CLEAN_JSON, Reading, assert_refused, clean, json, json_with};

#[test]
fn the_ways_of_saving_lines_give_the_same_records() {
    for text in [
        CLEAN_JSON.to_owned(),
        format!("\u{feff}{}", CLEAN_JSON.replace('\n', "\r\n").trim_end()),
        format!("\n{}", CLEAN_JSON.replace('\n', " \n \t\n\u{feff}")),
        CLEAN_JSON.replace('ü', "\\u00fc").replace(",\"level\":null", ", \"more\": [{}]"),
    ] {
        assert_eq!(json(&text).unwrap(), clean(), "{text:?}");
    }
}

#[test]
fn other_json_is_refused_with_its_cause() {
    let joined = |between| CLEAN_JSON.trim_end().replace('\n', between);
    assert_refused(json(format!("[{}]", joined(","))), &["line 1", "one JSON array"]);
    assert_refused(json(format!("[\n{}\n]", joined(",\n"))), &["line 1", "one JSON array"]);
    assert_refused(json("{\n  \"place\": \"a\"\n}"), &["line 1", "whole on one line"]);
    assert_refused(json(joined(",\n")), &["line 1", "no comma goes between the lines"]);
    assert_refused(json(joined("\r")), &["line 1", "not in CR alone"]);
    for number in ["NaN", "Infinity", "-Infinity"] {
        assert_refused(json(CLEAN_JSON.replace("null", number)), &["line 2", "JSON has no NaN"]);
    }

    let titled = format!("# Export\n{CLEAN_JSON}");
    assert_refused(json(&titled), &["line 1", "`skip_rows`"]);
    assert_eq!(json_with::<Reading>(&titled, |source| source.skip_rows(1)).unwrap(), clean());
}

#[test]
fn a_bad_line_is_named_by_file_line_and_field() {
    assert_refused(
        json(format!("{CLEAN_JSON}\n{{\"taken_at\":0,\"place\":5}}")),
        &["a.jsonl, line 4, column 23, field `place`: invalid type: integer `5`"],
    );
    assert_refused(json("{\"taken_at\":0}"), &["a.jsonl, line 1", "missing field `place`"]);
}

#[test]
fn deep_nesting_is_refused_where_it_would_be_kept() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(json_with::<Value>(nested(127), |source| source).unwrap().len(), 1);
    for depth in [128, 1 << 20] {
        assert_refused(
            json_with::<Value>(nested(depth), |source| source),
            &["a.jsonl, line 1", "nested more than 127 levels deep"],
        );
    }
    let ignored = CLEAN_JSON.replace("null", &format!("null,\"more\":{}", nested(1 << 20)));
    assert_eq!(json(ignored).unwrap(), clean());
}
