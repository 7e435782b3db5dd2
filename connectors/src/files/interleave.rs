//! Reads files by turns where their records get event time further on, always the file that is furthest behind.
//!
//! It does for `event_time` on a stream what the [merge](super::merge) does for that on the source. A record's
//! time shows only once it has been handed over. So a few records of each file are, and the file is closed until
//! time has reached those. Each file stays a split with its own watermark, so the order changes no result.

use std::collections::BTreeMap;
use std::path::Path;

use chainfuse_core::connector::{Progress, SourceOutput};
use chainfuse_core::{Result, Timestamp};

use super::Files;
use super::cursor::{Cursor, Format, read_records};
use super::lane::{Lane, OpenLane, most_open};
use super::options::Options;
use super::split::FileSplit;

/// Where a lane stands: the event time that it has reached, and then its split's number.
type Turn = (Timestamp, usize);

pub struct Interleaving<T, F: Format<T>> {
    source: (Files, Options),
    closed: BTreeMap<Turn, Lane>,
    open: BTreeMap<Turn, Box<OpenLane<F::Cursor>>>,
    most_open: usize,
    /// The lane that the last poll has read.
    last: Option<Turn>,
    /// How many records to read of a lane whose time is unknown. It doubles while they do not show it.
    sample: usize,
}

impl<T, F: Format<T>> Interleaving<T, F> {
    /// For the numbered `lanes` of one of so many `readers`.
    pub fn new(source: (Files, Options), lanes: Vec<(usize, Lane)>, readers: usize) -> Self {
        let closed = lanes.into_iter().map(|(number, lane)| ((Timestamp::MIN, number), lane));
        let (open, most_open) = (BTreeMap::new(), most_open::<T, F>(readers));
        Self { source, closed: closed.collect(), open, most_open, last: None, sample: 1 }
    }

    /// Hands over the next records, and adds the splits that end to those that are `done`.
    pub fn poll(
        &mut self,
        out: &mut SourceOutput<T>,
        done: &mut Vec<FileSplit>,
    ) -> Result<Progress> {
        if let Some((turn, time)) = self.last.take().zip(out.time_reached()) {
            self.move_on(turn, time);
        }
        let first_open = self.open.keys().next().copied();
        if let Some(next) = self.closed.first_entry().filter(|_| self.open.len() < self.most_open)
            && first_open.is_none_or(|turn| *next.key() < turn)
        {
            let (turn, lane) = next.remove_entry();
            self.open.insert(turn, Box::new(lane.open::<T, F>(&self.source)?));
            self.sample = 1;
        }
        let Some(mut first) = self.open.first_entry() else { return Ok(Progress::End) };
        let (turn @ (time, number), OpenLane { lane, cursor, time_format, .. }) =
            (*first.key(), &mut **first.get_mut());
        let most = if time == Timestamp::MIN { self.sample } else { usize::MAX };
        (self.sample, self.last) = (self.sample.saturating_mul(2), Some(turn));
        out.select_split(number);
        let progress = time_format.lend(|| read_records(cursor, most, out));
        cursor.advance(&mut lane.split);
        if progress? == Progress::End {
            match first.remove().finish_split(done) {
                Some(rest) => _ = self.closed.insert(turn, rest),
                None => out.finish_split(number),
            }
        }
        Ok(Progress::More)
    }

    /// Notes that the lane at `turn` has reached `time`. After its first records it is closed, to make room.
    fn move_on(&mut self, turn: Turn, time: Timestamp) {
        let new = (time.max(turn.0), turn.1);
        match self.open.remove(&turn) {
            Some(open) if turn.0 > Timestamp::MIN => _ = self.open.insert(new, open),
            Some(open) => _ = self.closed.insert(new, open.lane),
            None => {
                let rest = self.closed.remove(&turn);
                self.closed.extend(rest.map(|lane| (new, lane)));
            }
        }
    }

    fn lanes(&self) -> impl Iterator<Item = (&Turn, &Lane)> {
        self.open.iter().map(|(turn, open)| (turn, &open.lane)).chain(&self.closed)
    }

    /// The splits that have not ended.
    pub fn splits(&self) -> impl Iterator<Item = &FileSplit> {
        self.lanes().flat_map(|(_, lane)| lane.splits())
    }

    pub fn path_of_split(&self, number: usize) -> Option<&Path> {
        self.lanes().find(|(turn, _)| turn.1 == number).map(|(_, lane)| &*lane.split.path)
    }
}
