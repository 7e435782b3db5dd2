//! Files that are damaged or miscounted.

use std::fs;

use chainfuse::ErrorKind;
use serde_json::Value;

use crate::support::assert_contains;
use crate::{Id, read, theirs};

fn places(bytes: &[u8], part: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|&place| bytes[place..].starts_with(part)).collect()
}

#[test]
fn a_page_that_fails_its_checksum_is_refused() {
    let folder = theirs("fragile");
    let path = folder.path().join("checked");
    assert!(read::<Id>(&path, 1).unwrap().iter().map(|row| row.id).eq(1000..1050));
    let mut bytes = fs::read(&path).unwrap();
    let value = places(&bytes, &1025_u32.to_le_bytes())[0];
    bytes[value] ^= 4;
    fs::write(&path, bytes).unwrap();
    assert_contains(
        read::<Id>(&path, 1).unwrap_err(),
        "checked: it is damaged: a page of the column `id` in row group 1 does not match its checksum",
    );
}

#[test]
fn a_wrong_count_of_rows_loses_none_in_silence() {
    let folder = theirs("fragile");
    let path = folder.path().join("checked");
    let sound = fs::read(&path).unwrap();
    // In Thrift's compact form, the next field is an i64, and it is 50.
    let [of_file, .., of_group] = places(&sound, &[0x16, 100])[..] else { panic!("no counts") };
    let with_count = |place: usize, count: u8| {
        let mut bytes = sound.clone();
        bytes[place + 1] = 2 * count;
        fs::write(&path, bytes).unwrap();
        read::<Id>(&path, 1)
    };
    for (count, found) in [(0, "more"), (49, "more"), (51, "fewer")] {
        assert_eq!(with_count(of_file, count).unwrap().len(), 50);
        let cause =
            format!("counts {count} rows for the column `id` in row group 1, which has {found}");
        assert_contains(with_count(of_group, count).unwrap_err(), &cause);
    }
}

#[test]
fn a_count_of_values_that_no_page_can_hold_is_not_allocated() {
    let folder = theirs("fragile");
    let path = folder.path().join("deltas");
    let sound = fs::read(&path).unwrap();
    // The lengths of prefixes, and then of suffixes: blocks of 128, in 4 parts, with 12 values in all.
    let headers = places(&sound, &[0x80, 1, 4, 12]);
    assert_eq!(headers.len(), 2);
    for header in headers {
        let mut bytes = sound.clone();
        bytes[header + 3..][..7].copy_from_slice(&[0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 1]);
        fs::write(&path, bytes).unwrap();
        assert_contains(
            read::<Value>(&path, 1).unwrap_err(),
            "`text` in row group 1 cannot be decoded",
        );
    }
}

#[test]
fn a_chunk_whose_length_leaves_out_a_header_is_read_if_its_writer_did_that() {
    let folder = theirs("fragile");
    assert_eq!(read::<Id>(folder.path().join("early"), 1).unwrap().len(), 3);
    assert_contains(read::<Id>(folder.path().join("short"), 1).unwrap_err(), "cannot be decoded");
}

#[test]
fn no_damage_panics_the_job() {
    let (folder, mut random) = (theirs("fragile"), fastrand::Rng::with_seed(7));
    let path = folder.path().join("damaged");
    for name in ["dictionary", "deltas"] {
        let (sound, mut refused) = (fs::read(folder.path().join(name)).unwrap(), 0);
        for _ in 0..500 {
            let mut bytes = sound.clone();
            let start = random.usize(..bytes.len() - 4);
            random.fill(&mut bytes[start..][..random.clone().usize(1..=4)]);
            fs::write(&path, bytes).unwrap();
            let Err(error) = read::<Value>(&path, 1) else { continue };
            assert_eq!(error.kind(), ErrorKind::Failed, "{error}");
            assert!(!error.to_string().contains("Parquet error"), "{error}");
            assert_contains(error, &path.display().to_string());
            refused += 1;
        }
        assert!(refused > 100, "only {refused} of {name}");
    }
}
