//! Feeds a task its blocking inputs: first those without a key, and then the others a key at a time.

use std::collections::VecDeque;
use std::time::Duration;

use chainfuse_core::Timestamp;
use chainfuse_core::exchange::Batch;
use chainfuse_core::plan::{JobEdge, JobVertex, Partitioner, Policy, Role, Sensitivity, Topology};
use chainfuse_core::record::Chunk;
use chainfuse_core::schema::Redistribution;
use chainfuse_core::task::{Flow, Halted, Host, KeyTime, Signal};
use chainfuse_core::time::{Mark, Marks, SplitEvent};

use super::input_gate::InputGate;
use crate::dataset::{Cursor, Merge, Position};

/// How far a key's watermark stays behind its next record, which may touch a session that ends just before.
const MARGIN: Duration = Duration::from_millis(2);

/// The runs of one channel: of its records, or of its combiner's values.
pub struct StoredChannel {
    pub edge: JobEdge,
    pub is_combined: bool,
    pub records: u64,
    /// The highest [`Mark::Peak`] that its writer has sent.
    pub peak: Option<Timestamp>,
    pub cursors: Vec<Cursor>,
}

/// Whether the reader of `edge` takes it a key at a time.
pub fn is_sorted(topology: &Topology, reader: &JobVertex, edge: &JobEdge) -> bool {
    let mut inputs = topology[edge.edge.to].inputs.iter().flatten();
    reader.sorted && inputs.nth(edge.edge.position).is_some_and(|input| input.is_keyed)
}

/// All that one task has to read.
pub struct Replay {
    /// The passes that have not begun. Each is one run without keys, or all the sorted ones.
    passes: VecDeque<Pass<Vec<Cursor>>>,
    current: Option<Pass<Merge>>,
    /// The position of each input, and a batch for it. One with a combiner has a second, for those values.
    lanes: Vec<(usize, Batch)>,
    time: KeyClock,
    /// The lane and the position of the last record, unless its key has ended.
    last: Option<(usize, Position)>,
    /// How many records it has fed, and how many there are.
    pub progress: (u64, u64),
    /// The marks that go ahead of all records, until they have.
    opening: Marks,
}

struct Pass<Runs> {
    runs: Runs,
    /// The index into [`Replay::lanes`] for each run.
    lanes: Vec<usize>,
    /// Whether the operator has to hear where each key ends.
    has_keys: bool,
}

/// How the event time of a key moves.
#[derive(Clone, Copy)]
struct KeyClock {
    cadence: Cadence,
    lag: Duration,
    /// The last watermark of every key.
    end: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cadence {
    /// Only at its end, as in Flink.
    AtEnd,
    /// Also between chunks, for an operator that cannot tell. So a key with very many records holds few windows.
    Chunks,
    /// Before each record. In a backfill and after `sort_by_time`, timers fire among the records, as in a streaming run.
    Records,
}

impl Replay {
    /// For a subtask of `vertex`, whose head has that `policy`. The `channels` of an edge are in the order of their writers.
    /// A backfill leaves open what comes after its `seam`.
    pub fn new(
        (topology, vertex, policy): (&Topology, &JobVertex, &Policy),
        mut channels: Vec<StoredChannel>,
        seam: Option<Timestamp>,
    ) -> Self {
        let mut states = vertex.operators.last().into_iter().flat_map(|head| &head.states);
        let has_keys = states.any(|state| state.redistribution == Redistribution::Keyed);
        let mut sorted = Pass { runs: Vec::new(), lanes: Vec::new(), has_keys };
        let (mut passes, mut lanes, mut total) = (VecDeque::new(), Vec::<(usize, Batch)>::new(), 0);
        // A data set does not keep splits apart, so an `event_time` further on sees one.
        let splits = SplitEvent::SINGLE_SPLIT.map(Mark::Split).into_iter();
        let peak = channels.iter().filter_map(|it| it.peak).max().map(Mark::Peak);
        let opening = splits.chain(peak).map(|mark| (0, mark)).collect();
        channels.sort_by_key(|it| (it.edge.partitioner != Partitioner::Broadcast, it.edge.edge));
        for StoredChannel { edge, is_combined, records, cursors, .. } in channels {
            let known = lanes
                .iter()
                .position(|(input, it)| (*input, it.is_combined) == (edge.input, is_combined));
            let lane = known.unwrap_or_else(|| {
                let mut batch = Batch::default();
                batch.is_combined = is_combined;
                lanes.push((edge.input, batch));
                lanes.len() - 1
            });
            total += records;
            if is_sorted(topology, vertex, &edge) {
                sorted.lanes.extend(cursors.iter().map(|_| lane));
                sorted.runs.extend(cursors);
            } else {
                passes.extend(cursors.into_iter().map(|run| Pass {
                    runs: vec![run],
                    lanes: vec![lane],
                    has_keys: false,
                }));
            }
        }
        passes.push_back(sorted);
        let time = KeyClock::new(policy, seam);
        Self { passes, current: None, lanes, time, last: None, progress: (0, total), opening }
    }

    /// Moves up to `limit` records into `gate`, and returns how many they were. That is 0 only at its end.
    pub(super) fn feed(
        &mut self,
        gate: &InputGate,
        limit: usize,
        host: &dyn Host,
    ) -> Result<usize, Halted> {
        if !self.opening.is_empty() {
            let mut batch = Batch::default();
            batch.load(&mut Chunk::<()>::default(), &mut self.opening);
            gate.feed(0, 0, &mut batch, 0)?;
        }
        loop {
            let mut pass = match (self.current.take(), &mut self.passes) {
                (Some(pass), _) => pass,
                (None, passes) => {
                    let Some(Pass { runs, lanes, has_keys }) = passes.pop_front() else {
                        return Ok(0);
                    };
                    Pass {
                        runs: Merge::new(runs).map_err(|error| host.fail(error))?,
                        lanes,
                        has_keys,
                    }
                }
            };
            let count = self.feed_from(&mut pass, gate, limit, host)?;
            self.progress.0 += count as u64;
            if count > 0 {
                self.current = Some(pass);
                return Ok(count);
            }
            self.end_key(gate, pass.has_keys)?;
        }
    }

    fn feed_from(
        &mut self,
        pass: &mut Pass<Merge>,
        gate: &InputGate,
        limit: usize,
        host: &dyn Host,
    ) -> Result<usize, Halted> {
        let mut count = 0;
        while count < limit
            && let Some((position, run)) = pass.runs.peek()
        {
            let lane = pass.lanes[run];
            match self.last {
                Some((_, last)) if pass.has_keys && last.key != position.key => {
                    self.end_key(gate, true)?;
                }
                Some((_, last))
                    if pass.has_keys && last.time != position.time && self.time.ticks(count) =>
                {
                    self.pass_on(gate)?;
                    gate.signal(Signal::Key(KeyTime::Reached(self.time.before(position.time))))?;
                }
                Some((last, _)) if last != lane => self.pass_on(gate)?,
                _ => {}
            }
            pass.runs
                .pop(|cursor| cursor.move_to(&mut self.lanes[lane].1))
                .map_err(|error| host.fail(error))?;
            (self.last, count) = (Some((lane, position)), count + 1);
        }
        self.pass_on(gate).map(|()| count)
    }

    /// Gives `gate` the records that have been gathered, which are all of the last lane.
    fn pass_on(&mut self, gate: &InputGate) -> Flow {
        let Some((lane, _)) = self.last else { return Ok(()) };
        let (input, batch) = &mut self.lanes[lane];
        gate.feed(0, *input, batch, usize::MAX).map(drop)
    }

    fn end_key(&mut self, gate: &InputGate, has_keys: bool) -> Flow {
        self.pass_on(gate)?;
        if self.last.take().is_some() && has_keys {
            gate.signal(Signal::Key(KeyTime::Ended(self.time.end)))
        } else {
            Ok(())
        }
    }
}

impl KeyClock {
    fn new(
        Policy { semantics, watermark_lag, orders_timers, .. }: &Policy,
        seam: Option<Timestamp>,
    ) -> Self {
        let (cadence, lag) = match (semantics.role, seam) {
            _ if !semantics.waits_for_event_time => (Cadence::AtEnd, MARGIN),
            _ if *orders_timers && semantics.has_timers => {
                (Cadence::Records, Duration::from_millis(1))
            }
            (Role::Buffering(Sensitivity::Watermarks), None) => (Cadence::AtEnd, MARGIN),
            (Role::Buffering(Sensitivity::Watermarks), Some(_)) => {
                (Cadence::Records, watermark_lag.unwrap_or_default().saturating_add(MARGIN))
            }
            _ => (Cadence::Chunks, MARGIN),
        };
        Self { cadence, lag, end: seam.unwrap_or(Timestamp::MAX) }
    }

    /// Whether it moves before a record with a new time, which has `count` before it in its chunk.
    #[inline]
    fn ticks(self, count: usize) -> bool {
        self.cadence == Cadence::Records || self.cadence == Cadence::Chunks && count == 0
    }

    /// The watermark before a record at `time`. Results that stand for all time have the last, which must not end a key.
    fn before(self, time: Timestamp) -> Timestamp {
        (time.min(Timestamp::MAX - MARGIN) - self.lag).min(self.end)
    }
}
