//! Records that are written a piece at a time, in each format and encoding.

use chainfuse::prelude::*;

use super::{Follower, Logs, OFTEN, gzip};
use crate::support::assert_contains;

#[derive(Serialize, Deserialize)]
struct Note {
    id: u32,
    text: String,
}

fn show(Note { id, text }: Note) -> String {
    format!("{id}:{}", text.replace('\n', "/"))
}

/// Appends `bytes` a few at a time, with a restart now and then.
fn trickle(logs: &Logs, follower: &mut Follower<'_>, bytes: &[u8]) {
    for (index, piece) in bytes.chunks(3).enumerate() {
        follower.during(index % 7 == 6, || logs.append("log", piece));
        std::thread::sleep(2 * OFTEN);
    }
}

fn utf_16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn csv_waits_for_its_header_and_for_quotes_to_close() {
    const TEXT: &str = "Notes\r\nid,text\r\n1,\"a\nb\"\r\n22,é上\r\n333,\"c,\"\"\"\r\n";
    for bytes in [TEXT.as_bytes().to_vec(), utf_16(TEXT)] {
        let logs = Logs::new();
        let mut follower = Follower::new(&logs, "", |it| it.csv().skip_rows(1).watch(OFTEN), show);
        trickle(&logs, &mut follower, &bytes);
        follower.expect("1:a/b 22:é上 333:c,\"");
    }
}

#[test]
fn json_lines_wait_for_their_endings() {
    let logs = Logs::new();
    let mut follower =
        Follower::new(&logs, "", |it| it.json_lines().watch(OFTEN), |n: u32| n.to_string());
    trickle(&logs, &mut follower, b"12345\n\n67890\n");
    follower.expect("12345 67890");
}

#[test]
fn utf_16_is_read_on_between_the_halves_of_a_character() {
    let logs = Logs::new();
    let mut follower = Follower::of_lines(&logs, "");
    trickle(&logs, &mut follower, &utf_16("a😊\n上\r\nbc\nd\ne"));
    follower.expect("a😊 上 bc d");
    logs.age("log");
    follower.expect("e");
    logs.append("log", &utf_16("\nf\n")[2..]);
    follower.expect("f");
}

#[test]
fn each_generation_of_a_csv_log_has_its_own_header() {
    let logs = Logs::new();
    logs.append("log", "id,text\n1,a\n");
    let mut follower = Follower::new(&logs, "", |it| it.csv().watch(OFTEN), show);
    follower.expect("1:a");
    follower.during(true, || {
        logs.append("log", "2,b");
        logs.copy("log", "log.1");
        logs.overwrite("log", "text,id\nc,3\n");
    });
    follower.expect("2:b 3:c");
}

#[test]
fn an_error_names_its_line_however_the_lines_before_it_came() {
    let logs = Logs::new();
    logs.append("log", "1\n2");
    logs.age("log");
    let mut follower =
        Follower::new(&logs, "", |it| it.json_lines().watch(OFTEN), |n: u32| n.to_string());
    follower.expect("1 2");
    follower.during(true, || logs.append("log", "\n3\nfour\n"));
    assert_contains(follower.running.unwrap().wait().unwrap_err(), "log, line 4");
}

#[test]
fn an_archive_is_read_once_when_it_is_whole() {
    let level = ruzstd::encoding::CompressionLevel::Fastest;
    let zstd = ruzstd::encoding::compress_to_vec(&b"a\nb"[..], level);
    for (name, bytes) in [("log.gz", gzip(b"a\nb")), ("log.zst", zstd)] {
        let logs = Logs::new();
        let mut follower = Follower::of_lines(&logs, "");
        for piece in [&bytes[..0], &bytes[..5], &bytes[5..bytes.len() - 1]] {
            logs.append(name, piece);
            follower.expect_nothing();
        }
        follower.during(true, || logs.append(name, &bytes[bytes.len() - 1..]));
        follower.expect("a b");
        follower.during(true, || logs.rename(name, "done"));
        follower.expect_nothing();
    }
}

#[test]
fn an_archive_that_stays_incomplete_fails_the_job() {
    let logs = Logs::new();
    logs.append("log.gz", &gzip(b"a\n")[..12]);
    logs.age("log.gz");
    let follower = Follower::of_lines(&logs, "");
    assert_contains(follower.running.unwrap().wait().unwrap_err(), "log.gz");
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_files_are_read_once_when_they_are_whole() {
    use crate::support::{at, files_in, job, run};

    let logs = Logs::new();
    let parquet = |id: u32| {
        let (out, text) = (logs.path(&format!("../{id}")), "x".repeat(id as usize));
        let write = |env: &Env| {
            _ = env
                .source(iter([(id, text)]))
                .map(|(id, text)| Note { id, text })
                .sink(file_sink(&out).parquet());
        };
        run(job(write), at(1)).unwrap();
        std::fs::read(&files_in(&out)[0]).unwrap()
    };
    let mut follower = Follower::new(&logs, "", |it| it.parquet().watch(OFTEN), show);
    for id in 1..5 {
        let (name, bytes) = (format!("{id}.part"), parquet(id));
        for piece in [&bytes[..4], &bytes[4..bytes.len() - 1]] {
            logs.append(&name, piece);
            follower.expect_nothing();
        }
        logs.append(&name, "1");
        follower.expect(&format!("{id}:{}", "x".repeat(id as usize)));
        follower.during(id % 2 == 0, || logs.rename(&name, &format!("{id}.parquet")));
    }
    follower.during(true, || logs.replace("1.parquet", parquet(5)));
    follower.expect("5:xxxxx");
    follower.expect_nothing();
}
