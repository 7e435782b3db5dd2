//! Finds out what a record's type is like, by watching it deserialize [`Sample`]s.
//!
//! The sink needs the [`columns`] for a type. The source has a file's columns, and needs their
//! [`targets`]. A struct with `flatten`, an internally tagged enum and a map do not list their
//! fields, so both make up [`examples`] of those, in which one field at a time is then probed.

mod columns;
mod examples;
mod sample;
mod targets;

use std::panic::{AssertUnwindSafe, catch_unwind};

use chainfuse_core::Record;
use chainfuse_core::time::TimeFormat;
pub use columns::Tracer;
use sample::{Ask, Feed, INSTANT, Sample, Stop};

use crate::logical::marking;
use crate::logical::tree::Tree;

/// The most texts that are taken from a real record.
const MOST_TEXTS: usize = 64;

/// For types that parse their text.
const TEXTS: [&str; 11] = [
    "1",
    INSTANT,
    "2000-01-01",
    "2000-01-01T00:00:00",
    "2000-01-01T00:00:00Z[UTC]",
    "00:00:00",
    "PT1S",
    "00000000-0000-0000-0000-000000000001",
    "127.0.0.1",
    "127.0.0.1:1",
    "a://b",
];

/// Puts a sample at the place in a record that is under study.
type Place<'a> = &'a dyn Fn(Sample) -> Sample;

/// The type under study.
#[derive(Debug)]
pub struct Subject {
    deserialize: fn(Feed<'_>) -> Result<Tree, Stop>,
    /// Those of a real record, for types that check their text and refuse all of [`TEXTS`].
    texts: Vec<String>,
    /// Whether an error ends a run even if the type swallows it, as a flattened `Option` does.
    is_strict: bool,
}

impl Subject {
    pub fn new<T: Record>(record: Option<&Tree>) -> Self {
        let texts = record.into_iter().flat_map(Tree::texts).take(MOST_TEXTS);
        let deserialize =
            |feed: Feed<'_>| Tree::of(&T::deserialize(feed)?).map_err(|_| Stop::Other);
        Self { deserialize, texts: texts.map(str::to_owned).collect(), is_strict: false }
    }

    /// Whether the type does not list its fields.
    pub fn is_open(&self) -> bool {
        !matches!(self.run(&Sample::Probe), Err(Stop::Asked(ask, _)) if ask != Ask::Map)
    }

    /// The record that the type makes of `sample`, or why it makes none.
    fn run(&self, sample: &Sample) -> Result<Tree, Stop> {
        let attempt = |text| {
            let run = || (self.deserialize)(Feed::new(sample, text));
            Stop::take_raised();
            let record = catch_unwind(AssertUnwindSafe(run)).unwrap_or(Err(Stop::Other))?;
            self.is_strict.then(|| Stop::take_raised().pop()).flatten().map_or(Ok(record), Err)
        };
        let mut outcomes =
            TEXTS.into_iter().chain(self.texts.iter().map(String::as_str)).map(attempt);
        marking(TimeFormat::new())
            .apply(|| outcomes.find(|it| *it != Err(Stop::Other)).unwrap_or(Err(Stop::Other)))
    }
}
