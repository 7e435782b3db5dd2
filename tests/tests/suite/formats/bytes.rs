//! Encodings and compression.

use std::io::Write;

use chainfuse::connectors::Files;
use chainfuse::prelude::*;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::{CLEAN_CSV, CLEAN_JSON, Reading, assert_refused, clean, csv, csv_with, json, read};
use crate::support::{at, folder, job, published, run, wait_until};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    compress_to_vec(text.as_bytes(), CompressionLevel::Fastest)
}

type Compress = fn(&str) -> Vec<u8>;

const COMPRESSIONS: [(&str, Compress); 2] = [("a.GZ", gzip), ("a.zst", zstd)];

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn another_encoding_needs_its_option_or_its_mark() {
    let latin: Vec<_> = CLEAN_CSV.chars().map(|c| u8::try_from(c).unwrap()).collect();
    for (bytes, label) in [(latin, "windows-1252"), (utf16(CLEAN_CSV), "utf-16le")] {
        assert_refused(csv(&bytes), &["a.csv, line", "`encoding`"]);
        assert_eq!(csv_with::<Reading>(&bytes, |source| source.encoding(label)).unwrap(), clean());
    }
    assert_eq!(csv(utf16(&format!("\u{feff}{CLEAN_CSV}"))).unwrap(), clean());
    assert_eq!(json(utf16(&format!("\u{feff}{CLEAN_JSON}"))).unwrap(), clean());
    assert_refused(json(utf16(CLEAN_JSON)), &["a.jsonl, line 1", "`encoding`"]);
}

#[test]
fn a_wrong_encoding_loses_no_character_silently() {
    let text = |label| read("a.txt", b"a\n\x81 \n", |files| files.lines().encoding(label));
    assert_refused(text("shift_jis"), &["a.txt, line 2: a character is not valid Shift_JIS"]);
    assert_refused(text("ansi"), &["`encoding` is \"ansi\""]);
}

#[test]
fn compressed_files_are_read_whole_also_when_joined() {
    let (head, tail) = CLEAN_CSV.split_at(25);
    for (name, compress) in COMPRESSIONS {
        let joined = [compress(head), compress(""), compress(tail)].concat();
        assert_eq!(read(name, joined, Files::csv::<Reading>).unwrap(), clean());
        assert_eq!(
            read(name, compress(CLEAN_JSON), Files::json_lines::<Reading>).unwrap(),
            clean()
        );
        assert_refused(csv(compress(CLEAN_CSV)), &["compressed files end in .gz or .zst"]);
    }
}

#[test]
fn a_damaged_archive_is_refused() {
    for (name, compress) in COMPRESSIONS {
        let whole = compress(&CLEAN_JSON.repeat(50));
        let mut flipped = whole.clone();
        flipped[whole.len() - 2] ^= 1;
        let cut = (1..whole.len()).step_by(5).map(|length| whole[..length].to_vec());
        for bytes in cut.chain([flipped, CLEAN_JSON.into()]) {
            assert_refused(read(name, bytes, Files::lines), &["cannot read", name]);
        }
    }
}

#[test]
fn a_stopped_job_goes_on_in_the_middle_of_any_file() {
    let rows: Vec<_> = (0..5000).map(|n| n.to_string()).collect();
    let text = format!("n,text\n{},\"é\n\"\n", rows.join(",\"é\n\"\n"));
    let marked = utf16(&format!("\u{feff}{text}"));
    for (name, bytes) in [("a.gz", gzip(&text)), ("a.zst", zstd(&text)), ("a.csv", marked)] {
        let folder = folder(&[(name, &bytes)]);
        let (out, saved) = (folder.path().join("out"), folder.path().join("saved"));
        let copying = |pause| {
            job(|env| {
                let rows = files(folder.path().join(name)).csv::<(u32, String)>().header(true);
                let numbers = env.source(rows).uid("rows").map(move |(n, _)| {
                    std::thread::sleep(pause);
                    n
                });
                numbers.sink(file_sink(&out).lines()).uid("out");
            })
        };
        let config = at(1).batch_size(16).checkpoint_dir(saved).checkpoint_interval(SECOND / 100);
        let running = copying(SECOND / 200).start(config.clone()).unwrap();
        wait_until(|| !published(&out).is_empty());
        running.stopper().stop();
        assert!(running.wait().unwrap().records_in < 5000);
        run(copying(Duration::ZERO), config).unwrap();
        assert!(published(&out) == rows, "{name} differs");
    }
}
