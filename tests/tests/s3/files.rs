//! `files` and `file_sink` on objects.

use std::fmt::Write;
use std::ops::Range;

use crate::server::Server;
use crate::support::{Sandbox, assert_contains, finish, published, signal, sorted, wait_until};

const CONVERT: &str = env!("CARGO_BIN_EXE_convert");

fn rows(ids: Range<u64>) -> String {
    ids.fold(String::new(), |mut all, id| {
        writeln!(all, r#"{{"id":{id},"text":"a, \"{id}\""}}"#).unwrap();
        all
    })
}

fn lines(text: &str) -> Vec<String> {
    sorted(text.lines().map(String::from).collect())
}

#[test]
fn every_format_is_written_and_read_back_in_partitions() {
    let (server, sandbox) = (Server::start(), Sandbox::new(CONVERT));
    sandbox.write("in", rows(0..30_000));
    for format in ["json", "csv", "parquet"] {
        server.expect(
            0,
            &sandbox,
            &format!("run --input in --output @{format} --write {format} --partitions 3"),
        );
        assert!(
            server
                .keys(format)
                .iter()
                .all(|key| key.starts_with(&format!("{format}/part ")) && !key.contains("/."))
        );
        server.expect(
            0,
            &sandbox,
            &format!("run --input @{format} --read {format} --output {format}"),
        );
        assert!(sorted(published(&sandbox.path(format))) == lines(&rows(0..30_000)), "{format}");
    }
    assert!(!sandbox.path("s3:").exists());
}

#[test]
fn a_large_object_goes_up_in_parts_and_is_read_in_splits() {
    let (server, sandbox) = (Server::start(), Sandbox::new(CONVERT));
    let text = (0..70)
        .map(|id| format!("{{\"id\":{id},\"text\":\"{}\"}}\n", "x".repeat(1 << 20)))
        .collect::<Vec<_>>()
        .concat();
    sandbox.write("in", &text);
    server.expect(0, &sandbox, "run --input in --output @large --parallelism 1");
    assert!(server.get(&server.keys("large")[0]) == text.as_bytes());
    server.expect(0, &sandbox, "run --input @large --output out --parallelism 2");
    assert!(sorted(published(&sandbox.path("out"))) == lines(&text));
}

#[test]
fn a_path_is_an_object_a_prefix_or_a_glob_and_hidden_levels_are_left_out() {
    let (server, sandbox) = (Server::start(), Sandbox::new(CONVERT));
    let keys = [
        "logs/a/1.jsonl",
        "logs/a/b/2.jsonl",
        "logs/c/3.txt",
        "logs/_tmp/4.jsonl",
        "logs/a/.5.jsonl",
        "logs2/6.jsonl",
    ];
    for (id, key) in (1..).zip(keys) {
        server.put(key, rows(id..id + 1));
    }
    server.put("logs/empty", "");
    for (number, (path, ids)) in [
        ("logs", &[1, 2, 3][..]),
        ("logs/", &[1, 2, 3]),
        ("logs/c/3.txt", &[3]),
        ("logs/*/*.jsonl", &[1]),
        ("logs/**/*.jsonl", &[1, 2]),
        ("logs*/[a6]*", &[1, 2, 6]),
        ("logs/_*", &[4]),
    ]
    .into_iter()
    .enumerate()
    {
        server.expect(0, &sandbox, &format!("run --input @{path} --output out{number}"));
        let expected: String = ids.iter().map(|&id| rows(id..id + 1)).collect();
        assert_eq!(
            sorted(published(&sandbox.path(format!("out{number}")))),
            lines(&expected),
            "{path}"
        );
    }
    assert_contains(
        server.expect(1, &sandbox, "run --input @log --output none").stderr,
        "no object matches s3://chainfuse/log",
    );
}

/// One response has at most a thousand keys.
#[test]
fn a_listing_of_several_pages_is_whole() {
    let (server, sandbox) = (Server::start(), Sandbox::new(CONVERT));
    (0..1100).for_each(|id| server.put(&format!("many/{id}"), rows(id..id + 1)));
    server.expect(0, &sandbox, "run --input @many --output out");
    assert!(sorted(published(&sandbox.path("out"))) == lines(&rows(0..1100)));
}

#[test]
fn earlier_output_is_refused_or_overwritten() {
    let (server, sandbox) = (Server::start(), Sandbox::new(CONVERT));
    sandbox.write("first", rows(0..5));
    sandbox.write("second", rows(5..8));
    server.put("out/notes.txt", "kept");
    server.expect(0, &sandbox, "run --input first --output @out");
    assert_contains(
        server.expect(1, &sandbox, "run --input second --output @out").stderr,
        "holds the output of another run",
    );
    server.expect(0, &sandbox, "run --input second --output @out --overwrite");
    assert_eq!(server.get("out/notes.txt"), b"kept");
    server.delete("out/notes.txt");
    assert_eq!(sorted(server.published("out")), lines(&rows(5..8)));
}

#[test]
fn a_watch_reads_each_line_once_as_objects_appear_grow_and_are_replaced() {
    let (server, sandbox) = (Server::start(), Sandbox::new(CONVERT));
    let run = "run --input @in/*.jsonl --watch --output out --checkpoint-dir saved --checkpoint-interval 50ms";
    let await_lines = |count| wait_until(|| published(&sandbox.path("out")).len() >= count);
    let stop = |child| {
        signal(&child, "TERM");
        let ended = finish(child, b"");
        assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    };
    let first = server.spawn(&sandbox, &format!("{run} --parallelism 2"));
    server.put("in/a.jsonl", rows(0..10));
    server.put("in/ignored.txt", rows(100..110));
    await_lines(10);
    server.put("in/a.jsonl", rows(0..15));
    server.put("in/b.jsonl", rows(15..20));
    await_lines(20);
    stop(first);

    server.put("in/a.jsonl", rows(0..15));
    server.put("in/b.jsonl", rows(20..30));
    server.put("in/c.jsonl", rows(30..40));
    let second = server.spawn(&sandbox, &format!("{run} --parallelism 3"));
    await_lines(40);
    server.delete("in/c.jsonl");
    server.put("in/d.jsonl", rows(40..50));
    await_lines(50);
    stop(second);
    assert_eq!(sorted(published(&sandbox.path("out"))), lines(&rows(0..50)));
}
