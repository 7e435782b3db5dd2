//! What a sink writes, the source reads back.

use std::collections::BTreeSet;
use std::path::Path;

use chainfuse::connectors::{NonFinite, Sink, Source};
use chainfuse::prelude::*;
use chainfuse_tests::family::{self, Check, Sample};

use crate::support::{at, job, output, run, sorted};

#[derive(Clone, Copy)]
enum Format {
    Csv,
    RawCsv,
    Json(Option<NonFinite>),
}

/// The types of which some value was refused.
struct RoundTrip {
    format: Format,
    unwritten: BTreeSet<String>,
    unread: BTreeSet<String>,
}

impl RoundTrip {
    fn of(format: Format, seeds: u64) -> (Vec<String>, Vec<String>) {
        let mut trip = Self { format, unwritten: BTreeSet::new(), unread: BTreeSet::new() };
        (0..seeds).for_each(|seed| family::each(seed, &mut trip));
        (trip.unwritten.into_iter().collect(), trip.unread.into_iter().collect())
    }

    fn write<T: Sample>(&self, folder: &Path, values: &[T]) -> Result<(), String> {
        fn into<T: Sample>(sink: impl Sink<T>, values: &[T]) -> Result<(), String> {
            let job = job(|env| _ = env.source(iter(values.to_vec())).sink(sink));
            run(job, at(1)).map(drop).map_err(|error| error.to_string())
        }
        let sink = file_sink(folder);
        match self.format {
            Format::Csv => into(sink.csv(), values),
            Format::RawCsv => into(sink.csv().raw_formulas(), values),
            Format::Json(None) => into(sink.json_lines(), values),
            Format::Json(Some(spelling)) => into(sink.json_lines().non_finite(spelling), values),
        }
    }

    fn read<T: Sample>(&self, folder: &Path) -> Result<Vec<T>, String> {
        fn from<S: Source>(source: S) -> Result<Vec<S::Item>, String> {
            output(at(1), |env| env.source(source).boxed()).map_err(|error| error.to_string())
        }
        match self.format {
            Format::Csv | Format::RawCsv => from(files(folder).csv()),
            Format::Json(_) => from(files(folder).json_lines()),
        }
    }
}

impl Check for RoundTrip {
    /// If the values are refused together, each half is tried, so that the others are still checked.
    fn check<T: Sample>(&mut self, name: &str, mut values: Vec<T>) {
        let folder = tempfile::tempdir().unwrap();
        let written = self.write(folder.path(), &values);
        match written.as_ref().map(|()| self.read::<T>(folder.path())) {
            Ok(Ok(read)) => {
                assert_eq!(read.len(), values.len(), "{name}");
                for (read, written) in read.iter().zip(&values) {
                    assert!(read.is_same(written), "{name}: {written:?} became {read:?}");
                }
                return;
            }
            Ok(Err(error)) => {
                assert!(error.contains(", line "), "{name}: {error}");
                self.unread.insert(name.to_owned());
            }
            Err(error) => {
                assert!(error.contains("the field `"), "{name}: {error}");
                self.unwritten.insert(name.to_owned());
            }
        }
        if values.len() > 1 {
            values.truncate(8);
            let rest = values.split_off(values.len() / 2);
            self.check(name, values);
            self.check(name, rest);
        }
    }
}

/// Serde's buffer for `flatten` and tagged enums gives no 128-bit integer back, in any format. The
/// files are right for other readers, and the source names the line that it cannot read.
const UNREAD: [&str; 3] =
    ["buffered_wide_integers", "flatten_huge_integers", "flatten_wide_integers"];

#[test]
fn each_type_comes_back_from_csv_or_is_refused() {
    let with_lists = ["buffered", "json_value", "recursive", "structs_and_lists", "untagged"];
    let with_maps = ["compound_keys", "integer_keys", "maps"];
    let others = ["bytes", "flatten_enum", "nested_options"];
    for format in [Format::Csv, Format::RawCsv] {
        let (unwritten, unread) = RoundTrip::of(format, 2);
        assert_eq!(unwritten, sorted([&with_lists[..], &with_maps, &others].concat()));
        assert_eq!(unread, UNREAD);
    }
}

#[test]
fn each_type_comes_back_from_json_or_is_refused() {
    let (unwritten, unread) = RoundTrip::of(Format::Json(None), 3);
    assert_eq!(unwritten, ["buffered", "compound_keys", "nested_options", "non_finite_floats"]);
    assert_eq!(unread, UNREAD);
}

#[test]
fn floats_that_json_lacks_come_back_in_a_chosen_spelling() {
    for spelling in [NonFinite::Text, NonFinite::Literal] {
        let (unwritten, unread) = RoundTrip::of(Format::Json(Some(spelling)), 1);
        assert_eq!(unwritten, ["buffered", "compound_keys", "nested_options"]);
        assert_eq!(unread, UNREAD);
    }
}
