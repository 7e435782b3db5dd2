//! JSON: a value a line, pretty-printed, or in an array.

use chainfuse::connectors::Files;
use chainfuse::prelude::*;
use serde_json::Value;

use super::{CLEAN_JSON, Reading, assert_refused, clean, json, json_with, read};
use crate::support::{at, folder, job, published, run, sorted, wait_until};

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
fn arrays_and_documents_give_the_same_records() {
    let joined = |between| CLEAN_JSON.trim_end().replace('\n', between);
    let pretty =
        |text: String| text.replace('{', "{\r\n  ").replace(",\"", ",\n  \"").replace('}', "\n}");
    for text in [
        format!("[{}]", joined(",")),
        format!("\u{feff} [\n{}\n]\n", joined(",\n")),
        format!("[]\n[{}]\n", joined("]\n[")),
        pretty(format!("[{},]", joined(" , "))),
        pretty(joined("\n")),
        joined(",\n"),
        joined("\r"),
        joined(""),
    ] {
        assert_eq!(json(&text).unwrap(), clean(), "{text:?}");
    }
}

#[test]
fn an_array_is_one_record_of_a_type_that_can_be_one() {
    let pairs = |text| json_with::<(u8, u8)>(text, |it| it).unwrap();
    assert_eq!(
        [pairs("[1,2]\n[3,4]"), pairs("[[1,2],[3,4]]"), pairs("[\n1,\n2\n] [3,4]")],
        [[(1, 2), (3, 4)]; 3]
    );
    assert_eq!(json_with::<u8>("[1, 2]", |it| it).unwrap(), [1, 2]);
    assert_eq!(json_with::<Vec<u8>>("[]\n[1]", |it| it).unwrap(), [vec![], vec![1]]);

    let count = |name, text| read(name, text, Files::json_lines::<Value>).unwrap().len();
    assert_eq!(count("a.jsonl", "[{},{}]\n"), 1);
    assert_eq!((count("a.json", "[{},{}]\n"), count("a.jsonl", "[{},\n{}]")), (2, 2));
}

#[test]
fn an_array_that_is_cut_short_is_refused() {
    let whole = format!("[\n{}\n]", CLEAN_JSON.trim_end().replace('\n', ",\n"));
    for length in 1..whole.len() {
        assert_refused(json(&whole.as_bytes()[..length]), &["a.jsonl, line "]);
    }
    assert_refused(json(whole.replace("},", "}")), &["line 3: a comma or `]` is missing"]);
    let long = json_with::<Reading>(&whole, |it| it.max_line_bytes(20));
    assert_refused(long, &["line 2: the value that starts here is longer than 20 bytes"]);
}

#[test]
fn a_bad_document_is_named_by_line_and_field() {
    let text = "[\n  {\n    \"taken_at\": 0,\n    \"place\": 5\n  }\n]";
    assert_refused(json(text), &["a.jsonl, line 4, column 14, field `place`"]);
    let late = json(format!("{CLEAN_JSON}{{\n}}"));
    assert_refused(late, &["line 3", "each has to be whole on its line"]);
}

#[test]
fn a_stopped_job_goes_on_in_the_middle_of_an_array() {
    let pairs: Vec<_> = (0..150_000).map(|n| format!("[{n},\n \"],[\"]")).collect();
    let folder = folder(&[("a.json", format!("[{}]", pairs.join(",")).as_bytes())]);
    let (out, saved) = (folder.path().join("out"), folder.path().join("saved"));
    let copying = |pause| {
        job(|env| {
            let pairs = files(folder.path().join("a.json")).json_lines::<(u32, String)>();
            let numbers = env.source(pairs.unordered()).uid("pairs").map(move |(n, _)| {
                std::thread::sleep(pause);
                n
            });
            numbers.sink(file_sink(&out).lines()).uid("out");
        })
    };
    let config = at(2).batch_size(16).checkpoint_dir(saved).checkpoint_interval(SECOND / 100);
    let running = copying(SECOND / 200).start(config.clone()).unwrap();
    wait_until(|| !published(&out).is_empty());
    running.stopper().stop();
    assert!(running.wait().unwrap().records_in < 150_000);
    run(copying(Duration::ZERO), config).unwrap();
    let numbers = published(&out).into_iter().map(|line| line.parse::<u32>().unwrap());
    assert!(sorted(numbers.collect()).into_iter().eq(0..150_000));
}

#[test]
fn lines_above_the_records_need_their_option() {
    let titled = format!("# Export\n{CLEAN_JSON}");
    assert_refused(json(&titled), &["line 1", "`skip_rows`"]);
    assert_eq!(json_with::<Reading>(&titled, |source| source.skip_rows(1)).unwrap(), clean());
}

#[test]
fn a_bad_line_is_named_by_file_line_and_field() {
    assert_refused(
        json(format!("{CLEAN_JSON}\n{{\"taken_at\":0,\"place\":5}}")),
        &["a.jsonl, line 4, column 23, field `place`: expected a string, found 5"],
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

#[test]
fn a_field_that_drops_errors_still_gets_a_long_number() {
    #[derive(Serialize, Deserialize)]
    struct Lenient {
        #[serde(deserialize_with = "if_any")]
        id: Option<String>,
    }
    #[allow(clippy::unnecessary_wraps, reason = "serde dictates the signature")]
    fn if_any<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Option<String>, D::Error> {
        Ok(Value::deserialize(from).ok().and_then(|it| Some(it.as_str()?.to_owned())))
    }
    let id = "12345678901234567890123456789012";
    let input = folder(&[("in", format!("{{\"id\":\"{id}\"}}").as_bytes())]);
    let ids = crate::support::output(at(1), |env| {
        env.source(files(input.path()).json_lines()).map(|it: Lenient| it.id).boxed()
    });
    assert_eq!(ids.unwrap(), [Some(id.to_owned())]);
}
