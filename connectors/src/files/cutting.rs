//! Cuts files into splits, so that several subtasks can read one.

use chainfuse_core::Result;
use chainfuse_objects::is_object;

use super::Files;
use super::checksum::Seen;
use super::cursor::Format;
use super::discover::{Found, cannot_read};
use super::options::Options;
use super::split::FileSplit;

/// A file is not cut into splits of fewer bytes than this.
const SMALLEST_SPLIT: u64 = 1 << 20;

/// Each split of an object costs several requests before its first record.
const SMALLEST_SPLIT_OF_OBJECT: u64 = 32 << 20;

/// The usual length of a stripe. It is short enough for the subtasks to stay close in event time.
const STRIPE: u64 = 4 << 20;

/// Beyond so many in all, stripes grow. Every checkpoint holds each.
const MOST_STRIPES: u64 = 1 << 14;

/// The most for each subtask in a file with a footer, which is read anew for each.
const MOST_STRIPES_WITH_FOOTER: u64 = 32;

#[derive(Clone, Copy)]
pub enum Cutting {
    /// A file has at most one split for each subtask.
    Shares,
    /// It has many, which the subtasks get in turn. So they go through it side by side.
    Stripes,
}

impl Cutting {
    /// The splits of the `listed` files, for `parallelism` subtasks.
    pub fn cut<T, F: Format<T>>(
        self,
        (files, options): (&Files, &Options),
        listed: Vec<Found>,
        parallelism: u64,
    ) -> Result<Vec<FileSplit>> {
        let total: u64 = listed.iter().filter_map(|file| file.length).sum();
        let stripe = STRIPE.min(total / parallelism).max(total / MOST_STRIPES);
        let (shortest, most) = match self {
            Self::Stripes if parallelism == 1 => (stripe, 1),
            Self::Stripes if F::TRAILER.is_some() => {
                (stripe, MOST_STRIPES_WITH_FOOTER * parallelism)
            }
            Self::Stripes => (stripe, u64::MAX),
            Self::Shares => (0, parallelism),
        };
        let smallest =
            if is_object(&files.path) { SMALLEST_SPLIT_OF_OBJECT } else { SMALLEST_SPLIT };
        let mut splits = Vec::new();
        for Found { path, length, .. } in listed {
            let (file, whole) = (files.resolve(&path), FileSplit::whole(path, length.is_some()));
            let length = length.unwrap_or(0);
            let mut parts = (length / shortest.max(smallest)).clamp(1, most);
            if parts > 1 && !F::can_be_cut(&file, options)? {
                parts = 1;
            }
            // The last part is open-ended, since some files are longer than they say.
            let boundary = |part| if part == parts { u64::MAX } else { length / parts * part };
            for (start, end) in (0..parts).map(|part| (boundary(part), boundary(part + 1))) {
                let seen = whole.seen.map(|_| Seen::leading_up_to(&file, start)).transpose();
                let seen = seen.map_err(|error| cannot_read(&file, error))?;
                splits.push(FileSplit { start, end, seen, ..whole.clone() });
            }
        }
        Ok(splits)
    }
}
