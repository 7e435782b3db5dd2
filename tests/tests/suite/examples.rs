//! The examples, as real processes.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{DEADLINE, finish, named_case, start, stdout_lines};

const WORD_COUNT: &str = env!("CARGO_BIN_EXE_example-word-count");
const SOCKET_WORD_COUNT: &str = env!("CARGO_BIN_EXE_example-socket-word-count");

fn word_and_count(line: &str) -> (String, u64) {
    let record: Value = serde_json::from_str(line).unwrap();
    assert_eq!(line, format!("{{\"word\":{},\"count\":{}}}", record["word"], record["count"]));
    (record["word"].as_str().unwrap().to_owned(), record["count"].as_u64().unwrap())
}

#[test]
fn word_count_prints_each_word_once() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../LICENSE-APACHE");
    let mut expected = BTreeMap::new();
    for word in std::fs::read_to_string(path).unwrap().split_whitespace() {
        *expected.entry(word.to_owned()).or_insert(0) += 1;
    }
    for flags in [&[][..], &["--parallelism", "1"], &["--parallelism", "5", "--no-chaining"]] {
        let ended = finish(start(WORD_COUNT, &[&["run", "--input", path], flags].concat()), b"");
        assert_eq!((ended.status, ended.stdout.lines().count()), (Some(0), expected.len()));
        assert_eq!(ended.stdout.lines().map(word_and_count).collect::<BTreeMap<_, _>>(), expected);
    }
}

#[cfg(unix)]
#[test]
fn word_count_reads_a_pipe() {
    let ended = finish(start(WORD_COUNT, &["run", "--input", "/dev/stdin"]), b"a a\n");
    assert_eq!(ended.stdout, "{\"word\":\"a\",\"count\":2}\n", "{}", ended.stderr);
}

#[test]
fn socket_word_count_counts_each_word_in_two_windows() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut child = start(
        SOCKET_WORD_COUNT,
        &["run", "--port", &listener.local_addr().unwrap().port().to_string()],
    );
    let (lines, (mut stream, _)) = (stdout_lines(&mut child), listener.accept().unwrap());

    stream.write_all(b"to be or not to be\n").unwrap();
    let while_connected = lines.recv_timeout(DEADLINE).unwrap();
    stream.write_all(b"to\n").unwrap();
    drop(stream);

    let mut totals = BTreeMap::new();
    for (word, count) in
        [while_connected].into_iter().chain(lines).map(|line| word_and_count(&line))
    {
        *totals.entry(word).or_insert(0) += count;
    }
    assert_eq!(json!(totals), json!({ "to": 6, "be": 4, "or": 2, "not": 2 }));
    assert_eq!(finish(child, b"").status, Some(0));
}

#[test]
fn socket_word_count_has_the_shape_of_flinks() {
    let ours = |parallelism: &str| -> Vec<Value> {
        let plan = finish(
            start(SOCKET_WORD_COUNT, &["plan", "--parallelism", parallelism, "--format", "json"]),
            b"",
        );
        let plan: Value = serde_json::from_str(&plan.stdout).unwrap();
        let shape = |vertex: &Value| {
            let edge = &vertex["data_sets"][0]["consumer"];
            let ship = edge["partitioner"].as_str().map(str::to_uppercase);
            json!([
                vertex["operators"].as_array().unwrap().len(),
                vertex["parallelism"],
                ship,
                edge["pattern"]
            ])
        };
        plan["vertices"].as_array().unwrap().iter().map(shape).collect()
    };
    for parallelism in ["1", "4"] {
        let case = named_case(&format!("word-count-p{parallelism}"));
        let nodes = case["topology"]["nodes"].as_array().unwrap().iter();
        let vertices = nodes
            .filter_map(|node| case["expected"]["vertices"].get(node["name"].as_str().unwrap()));
        let flinks = vertices.map(|vertex| {
            let edge = &vertex["data_sets"][0]["consumers"][0];
            json!([
                vertex["operators"].as_array().unwrap().len(),
                vertex["parallelism"],
                edge["ship"],
                edge["pattern"]
            ])
        });
        assert_eq!(ours(parallelism), flinks.collect::<Vec<_>>());
    }
}

#[test]
fn earthquakes_are_counted_by_the_hour_and_late_ones_are_reported() {
    let input = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/data/earthquakes.csv");
    let run = |flags: &[&str]| {
        let ended = finish(
            start(
                env!("CARGO_BIN_EXE_example-earthquakes"),
                &[&["run", "--input", input], flags].concat(),
            ),
            b"",
        );
        let counts = ended
            .stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["count"].as_u64().unwrap());
        (counts.sum::<u64>(), ended)
    };
    let (events, all) = run(&["--out-of-order", "168h"]);
    assert_eq!((all.stdout.lines().count(), events), (850, 1707));
    assert!(all.stdout.contains("{\"net\":\"ak\",\"hour\":\"2018-01-31T02:00:00Z\",\"count\":"));
    let (events, some) = run(&["--out-of-order", "1h", "--parallelism", "1"]);
    assert!(events == 1707 - 1010 && some.stderr.contains(" 1010 late, "), "{}", some.stderr);
}
