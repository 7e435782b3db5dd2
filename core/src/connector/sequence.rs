//! One source after another.
//!
//! Both readers open at the start, so that a mistake in the second shows at once. One subtask reads them, since nothing
//! could tell the others when all of the first has been read.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::{Either, Itertools};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{Progress, Reopening, Restored, Share, Source, SourceOutput, SourceReader, SplitOrder};
use crate::time::Timestamps;
use crate::{Result, Setup};

/// The source `A`, and then `B`. See [`followed_by`](super::SourceExt::followed_by).
#[derive(Debug, Clone)]
#[must_use]
pub struct Sequence<A, B>(pub(super) A, pub(super) B);

/// A split of a [`Sequence`].
#[derive(Serialize, Deserialize)]
pub enum Part<A, B> {
    First(A),
    Second(B),
    /// Says that the first source has been read, and is not looked at again.
    Switched,
}

/// The splits of each source, and whether the first has been read.
fn separate<A, B>(parts: Vec<Part<A, B>>) -> (Vec<A>, Vec<B>, bool) {
    let has_switched = parts.iter().any(|part| matches!(part, Part::Switched));
    let splits = parts.into_iter().filter_map(|part| match part {
        Part::First(split) => Some(Either::Left(split)),
        Part::Second(split) => Some(Either::Right(split)),
        Part::Switched => None,
    });
    let (first, second) = splits.partition_map(|split| split);
    (first, second, has_switched)
}

/// Why a sequence cannot run.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("the source before `followed_by` is endless, so the one after it would never be read")]
    EndlessFirst,
    #[error(
        "the sources of `followed_by` share one watermark\nhelp: call `event_time` after it, and on neither of them"
    )]
    TimedPart,
    #[error(
        "`followed_by` cannot be backfilled\nhelp: run it in streaming mode, which goes on from the history by itself"
    )]
    Backfill,
}

impl<A: Source, B: Source<Item = A::Item>> Source for Sequence<A, B> {
    type Item = A::Item;
    type Split = Part<A::Split, B::Split>;
    type Reader = SequenceReader<A::Reader, B::Reader>;
    const NAME: &'static str = "followed_by";
    const PARALLEL: bool = false;
    const REPLAYS: bool = A::REPLAYS && B::REPLAYS;

    fn splits(&self, _: usize) -> Result<Vec<Self::Split>> {
        let first = self.0.splits(1)?.into_iter().map(Part::First);
        Ok(first.chain(self.1.splits(1)?.into_iter().map(Part::Second)).collect())
    }

    fn split_order(&self) -> SplitOrder {
        SplitOrder::Growing
    }

    fn is_endless(&self) -> bool {
        self.0.is_endless() || self.1.is_endless()
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        vec![("first", packed(&self.0.settings())), ("second", packed(&self.1.settings()))]
    }

    fn resume(&self, restored: &mut Restored<'_, Self::Split>) -> Result<()> {
        let has_ended = restored.subtasks.iter().all(|share| share.has_ended);
        let (first, second, has_switched) =
            separate(restored.subtasks.drain(..).flat_map(|it| it.splits).collect());
        let mut share =
            Share::new(Vec::from_iter(has_switched.then_some(Part::Switched)), has_ended);
        if !has_switched {
            resume_part(&self.0, ("first", first), Part::First, &mut share, restored)?;
        }
        resume_part(&self.1, ("second", second), Part::Second, &mut share, restored)?;
        restored.subtasks.push(share);
        Ok(())
    }

    fn open(self, setup: &Setup) -> Result<Self::Reader> {
        if self.0.is_endless() {
            return Err(Unusable::EndlessFirst.into());
        } else if self.timestamps().is_some() {
            return Err(Unusable::TimedPart.into());
        } else if setup.is_backfill() {
            return Err(Unusable::Backfill.into());
        }
        let (first, second) = (Some(self.0.open(setup)?), self.1.open(setup)?);
        Ok(SequenceReader {
            first,
            second,
            splits: [0; 2],
            has_begun: false,
            replays: Self::REPLAYS,
        })
    }

    fn path(&self) -> Option<&Path> {
        self.0.path().or(self.1.path())
    }

    /// With these the job gets as far as `open`, whose refusal says where event time belongs.
    fn timestamps(&self) -> Option<Timestamps<A::Item>> {
        self.0.timestamps().or_else(|| self.1.timestamps())
    }
}

/// Lets `source` bring its `splits` up to date, and adds them to `share` and `whole` with their `tag`.
fn resume_part<S: Source, Tagged>(
    source: &S,
    (name, splits): (&str, Vec<S::Split>),
    tag: fn(S::Split) -> Tagged,
    share: &mut Share<Tagged>,
    whole: &mut Restored<'_, Tagged>,
) -> Result<()> {
    let settings = whole.settings.get(name).map(|it| unpacked(it)).unwrap_or_default();
    let (own, mut list) = (vec![Share::new(splits, share.has_ended)], || source.splits(1));
    let mut part = Restored::new(own, settings, whole.is_final, &mut list);
    source.resume(&mut part)?;
    share.has_ended &= part.subtasks.iter().all(|it| it.has_ended);
    share.splits.extend(part.subtasks.into_iter().flat_map(|it| it.splits).map(tag));
    whole.added.extend(part.added.into_iter().map(tag));
    whole.finished.extend(part.finished.into_iter().map(tag));
    Ok(())
}

/// The settings of one source as a query string, since both may have settings of one name.
fn packed(settings: &[(&'static str, String)]) -> String {
    let pair = |(name, value): &(_, String)| {
        format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
    };
    settings.iter().map(pair).join("&")
}

fn unpacked(settings: &str) -> BTreeMap<String, String> {
    let pairs = settings.split('&').filter_map(|pair| pair.rsplit_once('='));
    pairs
        .map(|(name, value)| {
            (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned())
        })
        .collect()
}

/// The reader of a [`Sequence`].
pub struct SequenceReader<A, B> {
    /// Present until it has ended.
    first: Option<A>,
    second: B,
    /// How many each has been given.
    splits: [usize; 2],
    /// Whether the open splits are those of the current reader, and numbered as that expects.
    has_begun: bool,
    replays: bool,
}

impl<A: SourceReader, B> SequenceReader<A, B> {
    fn switch(&mut self) -> Result<()> {
        self.has_begun = false;
        self.first.take().map_or(Ok(()), |mut first| first.close())
    }
}

impl<A: SourceReader, B: SourceReader<Item = A::Item>> SourceReader for SequenceReader<A, B> {
    type Item = A::Item;
    type Split = Part<A::Split, B::Split>;

    fn add_split(&mut self, part: Self::Split) -> Result<()> {
        match part {
            Part::First(split) => {
                self.splits[0] += 1;
                self.first.as_mut().map_or(Ok(()), |first| first.add_split(split))
            }
            Part::Second(split) => {
                self.splits[1] += 1;
                self.second.add_split(split)
            }
            Part::Switched => self.switch(),
        }
    }

    fn poll(&mut self, out: &mut SourceOutput<A::Item>) -> Result<Progress> {
        if !std::mem::replace(&mut self.has_begun, true) {
            out.splits.replace_all(out.chunk.len(), self.splits[usize::from(self.first.is_none())]);
        }
        match self.first.as_mut().map(|first| first.poll(out)).transpose()? {
            None => self.second.poll(out),
            Some(Progress::End) => self.switch().map(|()| Progress::More),
            Some(progress) => Ok(progress),
        }
    }

    fn remaining(&mut self) -> Result<Vec<Self::Split>> {
        let mut parts = match &mut self.first {
            Some(first) => first.remaining()?.into_iter().map(Part::First).collect(),
            None => vec![Part::Switched],
        };
        parts.extend(self.second.remaining()?.into_iter().map(Part::Second));
        Ok(parts)
    }

    fn checkpointed(&mut self, parts: Vec<Self::Split>) -> Result<()> {
        let (first, second, _) = separate(parts);
        self.first.as_mut().map_or(Ok(()), |reader| reader.checkpointed(first))?;
        self.second.checkpointed(second)
    }

    fn is_bounded(&self) -> bool {
        self.first.iter().all(A::is_bounded) && self.second.is_bounded()
    }

    fn is_endless(&self) -> bool {
        self.first.iter().any(A::is_endless) || self.second.is_endless()
    }

    fn reopening(&self) -> Reopening {
        let current = self.first.as_ref().map_or_else(|| self.second.reopening(), A::reopening);
        if self.replays { current } else { Reopening::Unknown }
    }

    fn name_of_split(&self, split: usize) -> Option<String> {
        self.first
            .as_ref()
            .map_or_else(|| self.second.name_of_split(split), |it| it.name_of_split(split))
    }

    fn close(&mut self) -> Result<()> {
        self.switch().and(self.second.close())
    }
}
