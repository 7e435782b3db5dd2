//! Text files as people save them.

use std::path::Path;

use chainfuse::Error;
use chainfuse::prelude::*;

use crate::support::{assert_contains, at, folder, output, sorted};

fn lines(path: impl AsRef<Path>, parallelism: usize) -> Result<Vec<String>, Error> {
    output(at(parallelism), |env| env.source(files(path.as_ref()).lines()).boxed())
}

#[test]
fn line_endings_and_a_byte_order_mark_make_no_difference() {
    for text in ["é\n\nb\n", "é\r\n\r\nb\r\n", "é\n\nb", "\u{feff}é\r\n\nb"] {
        let folder = folder(&[("a.txt", text.as_bytes())]);
        assert_eq!(lines(folder.path().join("a.txt"), 1).unwrap(), ["é", "", "b"], "{text:?}");
    }
}

#[test]
fn empty_files_and_folders_are_empty_inputs() {
    assert!(
        lines(folder(&[("a", b""), ("b", "\u{feff}".as_bytes())]).path(), 3).unwrap().is_empty()
    );
    assert!(lines(folder(&[]).path(), 3).unwrap().is_empty());
}

#[test]
fn a_path_is_a_file_a_folder_or_a_glob() {
    let folder = folder(&[
        ("b.log", b"b"),
        ("a.txt", b"a"),
        ("in/c.txt", b"c"),
        ("odd[1].log", b"odd"),
        (".hidden.txt", b"hidden"),
        ("_SUCCESS", b"marker"),
        ("_temporary/d.txt", b"unfinished"),
    ]);
    let read = |path: &str| lines(folder.path().join(path), 1).unwrap();
    assert_eq!(read(""), ["a", "b", "c", "odd"]);
    assert_eq!(read("*.txt"), ["a"]);
    assert_eq!(read("**/*.txt"), ["a", "c"]);
    assert_eq!(read("**/[ic]*"), ["c"]);
    assert_eq!(read("_temporary/*"), ["unfinished"]);
    assert_eq!(read("odd[1].log"), ["odd"]);
    assert_eq!(read(".hidden.txt"), ["hidden"]);
}

#[test]
fn a_missing_file_is_named() {
    assert_contains(
        lines("no/such.txt", 2).unwrap_err(),
        "operator `files` failed: cannot read no/such.txt: No such file",
    );
    assert_contains(lines("no/*.txt", 2).unwrap_err(), "no file matches no/*.txt");
}

/// About 5 MB, with a line longer than a split, and line endings and characters of several bytes.
fn large_text(seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut lines: Vec<_> =
        (0..30_000).map(|n| format!("{n}{}", "é".repeat(random.usize(..100)))).collect();
    lines[random.usize(..30_000)] = "x".repeat(2 << 20);
    lines
}

#[test]
fn a_large_file_is_read_in_parallel_and_each_line_once() {
    for seed in 0..3 {
        let expected = large_text(seed);
        let folder = folder(&[(
            "large.txt",
            expected.join(["\n", "\r\n"][usize::from(seed == 1)]).as_bytes(),
        )]);
        assert!(lines(folder.path(), 1).unwrap() == expected);
        for parallelism in [2, 4, 7] {
            assert!(sorted(lines(folder.path(), parallelism).unwrap()) == sorted(expected.clone()));
        }
        let threads = output(at(2), |env| {
            env.source(files(folder.path()).lines())
                .map(|_| format!("{:?}", std::thread::current().id()))
                .boxed()
        });
        assert_eq!(threads.unwrap().into_iter().collect::<std::collections::HashSet<_>>().len(), 2);
    }
}

#[test]
fn a_split_may_start_at_any_byte_of_a_line() {
    for padding in 0..8 {
        let text =
            format!("{}{}", "x".repeat(padding), format!("{}\r\n", "y".repeat(1022)).repeat(2100));
        let read = lines(folder(&[("a", text.as_bytes())]).path(), 2).unwrap();
        assert_eq!((read.len(), read.concat().len()), (2100, 2100 * 1022 + padding));
    }
}

#[test]
fn invalid_text_names_the_file_and_the_line_in_any_split() {
    let mut bytes = large_text(5).join("\n").into_bytes();
    bytes.extend(b"\nca\xe9\nlast\n");
    let folder = folder(&[("latin.txt", &bytes)]);
    for parallelism in [1, 4] {
        assert_contains(
            lines(folder.path(), parallelism).unwrap_err(),
            "latin.txt, line 30001: byte 3 is not valid UTF-8",
        );
    }
}

#[test]
fn an_over_long_line_names_the_file_the_line_and_the_setting() {
    let folder = folder(&[("a.txt", b"12345\r\n123456\n")]);
    let error =
        output(at(1), |env| env.source(files(folder.path()).lines().max_line_bytes(5)).boxed())
            .unwrap_err();
    assert_contains(
        error,
        "a.txt, line 2: the line is longer than 5 bytes; raise `max_line_bytes`",
    );
}

#[cfg(unix)]
#[test]
fn an_endless_line_is_refused() {
    assert_contains(
        lines("/dev/zero", 2).unwrap_err(),
        "/dev/zero, line 1: the line is longer than 16777216 bytes",
    );
}
