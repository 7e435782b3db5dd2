//! Bad records as a stream of their own.

use chainfuse::Error;
use chainfuse::connectors::{Files, Source};
use chainfuse::prelude::*;

use super::{CLEAN_CSV, CLEAN_JSON, Reading, assert_refused, clean};
use crate::support::{assert_contains, at, folder, job, run};

/// The text and the error of each letter. The good records have to be the clean ones.
fn letters<S: Source<Item = Reading>>(
    bytes: &[u8],
    choose: impl Fn(Files) -> S,
) -> Result<Vec<(String, String)>, Error> {
    let (folder, good, bad) = (folder(&[("a", bytes)]), collect(), collect());
    let job = job(|env| {
        let (records, failed) = env.source(choose(files(folder.path()))).split_failed();
        records.sink(good.clone());
        failed.map(|failed| (failed.input, failed.error)).sink(bad.clone());
    });
    run(job, at(1))?;
    assert_eq!(good.take(), clean());
    Ok(bad.take())
}

#[test]
fn bad_rows_are_split_off_with_their_text() {
    let (header, rows) = CLEAN_CSV.split_once('\n').unwrap();
    let bytes = [header.as_bytes(), b"\n0,\"x\ny\",high\r\n0,\xe9,1\nTotal\n", rows.as_bytes()];
    let letters = letters(&bytes.concat(), Files::csv).unwrap();
    let expected = [("0,\"x\ny\",high", "line 2"), ("0,\u{fffd},1", "line 4"), ("Total", "line 5")];
    assert_eq!(letters.len(), expected.len());
    for ((text, error), (row, line)) in letters.iter().zip(expected) {
        assert_eq!(text, row);
        assert_contains(error, line);
    }
}

#[test]
fn bad_lines_are_split_off_however_long() {
    let text = format!("{{\"place\"\n{}\n{CLEAN_JSON}7", "x".repeat(5000));
    let letters = letters(text.as_bytes(), |files| files.json_lines().max_line_bytes(100)).unwrap();
    let [(cut, _), (_, long), (last, late)] = &letters[..] else { panic!("{letters:?}") };
    assert_eq!((&**cut, &**last), ("{\"place\"", "7"));
    assert_contains(long, "line 2: the line is longer than 100 bytes");
    assert_contains(late, "line 5");
}

#[test]
fn a_fault_of_the_whole_file_still_fails_the_job() {
    assert_refused(letters(b"taken_at,level\n0,1\n", Files::csv), &["no column is named `place`"]);
}
