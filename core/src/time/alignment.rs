//! Pauses a source that is far ahead of the others in event time, as Flink's watermark alignment does.
//!
//! What one input of a window or a join is ahead by waits in its state. No span of time would suit every
//! job, so the lead is counted in records: those that a subtask has read since it passed the slowest.
//!
//! Nobody waits for ever. The slowest subtask is never ahead, and it is waited for only while it has a
//! backlog and is reading that.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{SECOND, Timestamp};

/// How many records a subtask may be ahead of another source.
const LEAD: u64 = 1 << 14;

/// How many records a subtask may be ahead of another of its own source. They may have consecutive files, and then read in parallel only so far.
const LEAD_WITHIN_SOURCE: u64 = 1 << 18;

/// How often a subtask says where it is. It may also be ahead by two such intervals of its own reading, since
/// it knows the others' places no better.
const INTERVAL: Duration = Duration::from_millis(4);

/// How long a subtask is waited for after a poll that has left it a backlog.
const PATIENCE: Duration = SECOND;

/// How long it is waited for if it has run dry since, as a client that is catching up does between its fetches.
const PATIENCE_WHEN_DRY: Duration = Duration::from_millis(50);

/// The subtasks of a job's sources, by the operator at which their event times meet.
#[derive(Debug, Default)]
pub struct Alignment(Mutex<HashMap<usize, Arc<Group>>>);

type Group = Mutex<Vec<Report>>;

#[derive(Debug, Clone, Copy)]
struct Report {
    source: usize,
    /// The event time that the subtask has reached.
    reached: Timestamp,
    /// The processing time until which it is waited for.
    valid_until: Timestamp,
}

/// One subtask's part in the [`Alignment`].
pub(crate) struct Aligner {
    group: Arc<Group>,
    index: usize,
    own: Report,
    /// When it last read records, and had more.
    had_backlog_at: Timestamp,
    reported_at: Timestamp,
    records: u64,
    /// The records so far and the time reached, at its recent reports, from the newest on.
    trail: VecDeque<(u64, Timestamp)>,
    is_ahead: bool,
}

impl Aligner {
    /// Joins the group of the operator `meeting`, as a subtask of `source`.
    pub fn new(alignment: &Alignment, (meeting, source): (usize, usize), now: Timestamp) -> Self {
        let group = Arc::clone(alignment.0.lock().entry(meeting).or_default());
        let own = Report { source, reached: Timestamp::MIN, valid_until: now + PATIENCE };
        let index = {
            let mut reports = group.lock();
            reports.push(own);
            reports.len() - 1
        };
        let trail = VecDeque::from([(0, Timestamp::MIN)]);
        let (had_backlog_at, reported_at) = (now, now);
        Self { group, index, own, had_backlog_at, reported_at, records: 0, trail, is_ahead: false }
    }

    /// Hears that a poll has read so many `records`, whether it has more, and the event time that it has
    /// `reached`, if that is known.
    pub fn note(
        &mut self,
        (records, has_more): (usize, bool),
        reached: Option<Timestamp>,
        now: Timestamp,
    ) {
        self.records += records as u64;
        self.own.reached = reached.unwrap_or(self.own.reached);
        if has_more && records > 0 {
            self.had_backlog_at = now;
        }
        let valid_until = match has_more {
            // A subtask that makes no watermarks cannot be caught up with.
            _ if self.own.reached == Timestamp::MIN && self.records > LEAD => Timestamp::MIN,
            true => self.had_backlog_at + PATIENCE,
            false => self.had_backlog_at + PATIENCE_WHEN_DRY,
        };
        if now < self.reported_at + INTERVAL && valid_until >= self.own.valid_until {
            return;
        }
        (self.reported_at, self.own.valid_until) = (now, valid_until);
        if self.trail[0].0 < self.records {
            self.trail.push_front((self.records, self.own.reached));
            self.trail.truncate(self.step_behind(LEAD_WITHIN_SOURCE) + 1);
        }
        self.is_ahead = self.compare(now);
    }

    /// If the subtask has to pause, the time at which to ask again.
    #[inline]
    pub fn pause(&mut self, now: impl FnOnce() -> Timestamp) -> Option<Timestamp> {
        let now = self.is_ahead.then(now)?;
        // The others may overtake a paused subtask before it next looks, and then have to wait for it.
        self.own.valid_until = self.own.valid_until.max(now + PATIENCE_WHEN_DRY);
        self.is_ahead = self.compare(now);
        self.is_ahead.then(|| now + INTERVAL / 2)
    }

    /// Reports, and returns whether the subtask is too far ahead of any other.
    fn compare(&self, now: Timestamp) -> bool {
        let [across, within] = [LEAD, LEAD_WITHIN_SOURCE].map(|lead| {
            self.trail.get(self.step_behind(lead)).map_or(Timestamp::MIN, |step| step.1)
        });
        let mut reports = self.group.lock();
        reports[self.index] = self.own;
        reports.iter().any(|other| {
            let least = if other.source == self.own.source { within } else { across };
            // A subtask goes back in time when it turns to another split.
            other.valid_until > now && other.reached < least.min(self.own.reached)
        })
    }

    /// The index in the trail of the newest step that lies `lead` records back.
    fn step_behind(&self, lead: u64) -> usize {
        self.trail.partition_point(|(records, _)| records + lead > self.records).max(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each millisecond, each source that is not paused reads at its own speed. Its records are evenly spread
    /// over the same span of event time.
    #[test]
    fn all_sources_end_and_none_gets_far_ahead() {
        const SPAN: u64 = 1_000_000;
        for seed in 0..30 {
            let (mut random, alignment) = (fastrand::Rng::with_seed(seed), Alignment::default());
            let new = |source| {
                let aligner = Aligner::new(&alignment, (0, source), Timestamp::from_millis(0));
                (aligner, random.u64(50..3000), random.u64(1..4), 0)
            };
            let mut sources: Vec<_> =
                (0..2 + usize::try_from(seed).unwrap() % 3).map(new).collect();
            let mut clock = (1..100_000).map(Timestamp::from_millis);
            while let Some(slowest) = sources.iter().map(|it| it.3).min().filter(|&it| it < SPAN) {
                let now = clock.next().expect("the sources wait for each other");
                for (aligner, speed, density, time) in &mut sources {
                    if *time < SPAN && aligner.pause(|| now).is_none() {
                        *time += *speed / *density;
                        let reached = Timestamp::from_millis(time.cast_signed());
                        aligner.note(
                            ((*speed).try_into().unwrap(), *time < SPAN),
                            Some(reached),
                            now,
                        );
                        assert!((*time - slowest) * *density < 4 * LEAD, "seed {seed}");
                    }
                }
            }
        }
    }
}
