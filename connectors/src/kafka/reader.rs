//! Reads the partitions of one subtask.
//!
//! Records and events come from the [`Fetcher`]. Around it, [`discovery`] finds new partitions, the
//! [`EndProbe`] tells which are caught up, [`loss`] handles records that are gone, and the
//! [`Watchdog`] fails the job if a partition stalls.

use std::collections::HashMap;
use std::task::Waker;
use std::time::Duration;

use chainfuse_core::Setup;
use chainfuse_core::connector::{Progress, Source, SourceOutput, SourceReader};
use chainfuse_core::metrics::Gauge;
use chainfuse_core::plan::Subtask;
use chainfuse_core::{BoxError, Record, Result};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use super::KafkaSource;
use super::backlog::Backlogs;
use super::cluster::{Cluster, TopicPartition, describe};
use super::decode::{Decoded, SourceDecoder};
use super::discovery::{self, DiscoveredPartition};
use super::fetcher::{Fetched, Fetcher};
use super::loss::{self, LossCheck};
use super::partition::{Partition, owner};
use super::probe::EndProbe;
use super::state::{PartitionState, Phase};
use super::status::Status;
use super::subscription::Subscription;
use super::watchdog::Watchdog;
use crate::discovery::SplitDiscovery;

/// Roughly the most bytes that one poll emits.
const POLL_BYTES: usize = 1 << 20;

/// How long closing waits for the last offsets to reach the group.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

impl<T: Record> Source for KafkaSource<T> {
    type Item = T;
    type Split = Partition;
    type Reader = KafkaReader<T>;
    const NAME: &'static str = "kafka";

    fn splits(&self, _: usize) -> Result<Vec<Partition>> {
        self.subscription.initial_splits()
    }

    fn is_endless(&self) -> bool {
        self.subscription.end.is_none()
    }

    fn owner(partition: &Partition) -> Option<usize> {
        Some(owner(&partition.id))
    }

    fn open(self, setup: &Setup) -> Result<KafkaReader<T>> {
        KafkaReader::open(SourceDecoder::of(&self), self.subscription, setup)
    }
}

/// A record as it comes from the consumer.
struct Polled<T> {
    /// The index of its partition in [`KafkaReader::states`].
    index: usize,
    offset: i64,
    bytes: usize,
    decoded: Decoded<T>,
}

pub struct KafkaReader<T> {
    source: Subscription,
    decoder: SourceDecoder<T>,
    subtask: Subtask,
    waker: Waker,
    pending_records: Gauge,
    /// `None` once the reader is closed.
    fetcher: Option<Fetcher>,
    discovery: SplitDiscovery<Vec<DiscoveredPartition>>,
    watchdog: Watchdog,
    /// Present if partitions may become idle. A bounded source needs none, since each partition has
    /// a backlog until its end.
    probe: Option<EndProbe>,
    backlogs: Backlogs,
    states: Vec<PartitionState>,
    /// The index in `states` of the partition that the last record came from.
    current: usize,
    /// The numbers of the splits whose partition is gone, or whose topic the source no longer
    /// names.
    dropped: Vec<usize>,
    /// Whether a partition may have to be assigned or finished.
    has_changes: bool,
    is_backfill: bool,
}

impl<T> KafkaReader<T> {
    fn open(decoder: SourceDecoder<T>, source: Subscription, setup: &Setup) -> Result<Self> {
        let (subtask, waker) = (setup.subtask(), setup.waker());
        let pending_records = setup.gauge("pending_records");
        let may_idle = setup.may_idle() && source.end.is_none();
        Ok(Self {
            probe: may_idle.then(|| EndProbe::start(&source.kafka, setup.waker())).transpose()?,
            backlogs: Backlogs::default(),
            fetcher: Some(Fetcher::connect(&source, waker.clone(), pending_records.clone())?),
            discovery: discovery::start(&source, subtask, waker.clone())?,
            watchdog: Watchdog::new(&source.kafka),
            source,
            decoder,
            subtask,
            waker,
            pending_records,
            states: Vec::new(),
            current: 0,
            dropped: Vec::new(),
            has_changes: true,
            is_backfill: setup.is_backfill(),
        })
    }

    fn add_discovered(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        for DiscoveredPartition { id, earliest, latest } in
            self.discovery.take()?.unwrap_or_default()
        {
            self.watchdog.note_end(&id, latest);
            if let Some(earliest) = earliest
                && self.states.iter().all(|it| it.split.id != id)
            {
                let partition = Partition::new(id, earliest, None);
                self.states.push(PartitionState::new(partition, out.start_split()));
                self.has_changes = true;
            }
        }
        Ok(())
    }

    /// Assigns new partitions to the consumer, and finishes those that have reached their end.
    fn apply_changes(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let Some(fetcher) = &self.fetcher else { return Ok(()) };
        self.dropped.drain(..).for_each(|number| out.finish_split(number));
        for state in self.states.iter_mut().filter(|it| it.phase != Phase::Finished) {
            if state.is_at_end() {
                if state.phase != Phase::Unassigned {
                    fetcher.pause(&state.split)?;
                }
                state.phase = Phase::Finished;
                out.finish_split(state.number);
            } else if state.phase == Phase::Unassigned {
                let partition = &mut state.split;
                if partition.topic_id.is_none() {
                    partition.topic_id = fetcher.topic_id(&partition.id.0).cloned();
                }
                fetcher.assign(partition)?;
                state.phase = Phase::Assigned;
                out.report_backlog(state.number, true);
            }
        }
        if let Some(probe) = &self.probe {
            probe.watch(self.states.iter().map(|it| it.split.id.clone()).collect());
        }
        Ok(())
    }

    fn report_backlogs(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let Some(ends) = self.probe.as_ref().and_then(EndProbe::take) else { return Ok(()) };
        self.sync_positions()?;
        self.backlogs.report(&ends, &mut self.states, out);
        Ok(())
    }

    /// Moves the positions past what the consumer has skipped: aborted records, and transaction
    /// markers.
    fn sync_positions(&mut self) -> Result<()> {
        let Some(fetcher) = &self.fetcher else { return Ok(()) };
        let positions = fetcher.positions()?;
        for state in &mut self.states {
            if let Some(&(offset, leader_epoch)) = positions.get(&state.split.id) {
                state.move_to(offset, leader_epoch);
                self.has_changes |= state.phase != Phase::Finished && state.is_at_end();
            }
        }
        Ok(())
    }

    /// The consumer's next event. A record of a partition that the reader has dropped is `None`.
    fn fetch(&mut self) -> Result<Option<Fetched<Option<Polled<T>>>>> {
        let Self { fetcher: Some(fetcher), states, current, decoder, .. } = self else {
            return Ok(None);
        };
        fetcher.poll(|message: &BorrowedMessage<'_>| {
            let (topic, partition) = (message.topic(), message.partition());
            let is_its = |it: &PartitionState| it.split.id.1 == partition && it.split.id.0 == topic;
            let is_current = states.get(*current).is_some_and(is_its);
            let index = if is_current { *current } else { states.iter().position(is_its)? };
            let (offset, bytes) = (message.offset(), message.payload_len());
            Some(Polled { index, offset, bytes, decoded: decoder.decode(message) })
        })
    }

    fn emit_record(&mut self, record: Polled<T>, out: &mut SourceOutput<T>) -> Result<()> {
        if record.index != self.current {
            self.current = record.index;
            out.select_split(self.states[record.index].number);
        }
        let state = &mut self.states[self.current];
        state.confirm();
        state.move_to(record.offset + 1, None);
        self.has_changes |= state.is_at_end();
        if record.offset >= state.horizon {
            if state.split.end.is_some() {
                return Ok(());
            }
            Backlogs::assume_all(&mut self.states, out);
        }
        record.decoded.hand_over(out)
    }

    /// Compares the id that `topic` has now with the id that was read from, and starts over if the
    /// topic was recreated.
    #[cold]
    fn check_topic_id(&mut self, topic: &str) -> Result<()> {
        let topic_id = self.fetcher.as_ref().and_then(|fetcher| fetcher.topic_id(topic)).cloned();
        let is_of_topic =
            |it: &PartitionState| it.phase != Phase::Finished && it.split.id.0 == topic;
        for state in self.states.iter_mut().filter(|it| is_of_topic(it)) {
            if state.split.topic_id.is_none() {
                state.split.topic_id.clone_from(&topic_id);
            }
        }
        // After a rescale, some partitions may come from a subtask that had already started over.
        let is_outdated = |it: &PartitionState| is_of_topic(it) && it.split.topic_id != topic_id;
        if !self.states.iter().any(is_outdated) {
            return Ok(());
        }
        self.sync_positions()?;
        let fresh = loss::start_over(&self.source, topic)?;
        self.states.retain_mut(|state| {
            if is_outdated(state) {
                let Some(new) = fresh.iter().find(|it| it.id == state.split.id) else {
                    self.dropped.push(state.number);
                    return false;
                };
                let partition = Partition { topic_id: topic_id.clone(), ..new.clone() };
                *state = PartitionState::new(partition, state.number);
            }
            true
        });
        self.reconnect()
    }

    /// Applies the consumer's statistics: advances positions, and checks stopped partitions for
    /// lost records.
    fn take_statuses(&mut self, statuses: &HashMap<TopicPartition, Status>) -> Result<()> {
        self.sync_positions()?;
        let (mut check, mut must_reconnect) = (None, false);
        for state in &mut self.states {
            let is_fetched = matches!(state.phase, Phase::Assigned | Phase::Confirmed);
            let status = statuses.get(&state.split.id).filter(|_| is_fetched);
            let Some(status) = status else { continue };
            self.watchdog.note_status(&state.split.id, status);
            let truncation = match *status {
                Status::Served { position, high_watermark } => {
                    // Until the partition is confirmed, the position may be of a fetch that the
                    // first seek discarded.
                    if state.phase == Phase::Confirmed {
                        state.move_to(position, None);
                    }
                    state.confirm();
                    self.has_changes |= state.is_at_end();
                    if state.split.end.is_none_or(|end| end <= high_watermark) {
                        continue;
                    }
                    None
                }
                Status::Stopped { position, ref truncations } => {
                    must_reconnect = true;
                    let positions = [position, state.split.next];
                    let own = truncations.iter().filter(|it| positions.contains(&it.position));
                    own.min_by_key(|it| it.cut).copied()
                }
                Status::Unserved | Status::Leaderless => continue,
            };
            let check = match &check {
                Some(check) => check,
                None => check.insert(LossCheck::connect(&self.source)?),
            };
            must_reconnect |= check.reposition(&mut state.split, truncation)?;
        }
        if must_reconnect { self.reconnect() } else { Ok(()) }
    }

    /// Starts again at the current positions, with new clients that remember nothing of the old
    /// logs.
    #[cold]
    fn reconnect(&mut self) -> Result<()> {
        let fetcher =
            Fetcher::connect(&self.source, self.waker.clone(), self.pending_records.clone())?;
        self.fetcher.replace(fetcher).map_or(Ok(()), |old| old.close(Duration::ZERO))?;
        self.discovery = discovery::start(&self.source, self.subtask, self.waker.clone())?;
        self.states.iter_mut().for_each(PartitionState::unassign);
        self.has_changes = true;
        Ok(())
    }

    /// The error for an unreadable batch at `offset`. librdkafka does not name the partition, so
    /// this names those whose position is that offset.
    #[cold]
    fn unreadable(&mut self, offset: Option<i64>, problem: &str) -> Result<BoxError> {
        self.sync_positions()?;
        let mut suspects: Vec<_> = self.states.iter().map(|it| &it.split).collect();
        if suspects.iter().any(|it| Some(it.next) == offset) {
            suspects.retain(|it| Some(it.next) == offset);
        }
        let partitions: Vec<_> = suspects.iter().map(|it| describe(&it.id)).collect();
        let batch = offset.map_or("a batch".into(), |it| format!("the batch at offset {it}"));
        Ok(self.failure(&partitions.join(" or "), &format!("{batch} {problem}")))
    }

    fn check_for_stalls(&mut self) -> Result<()> {
        let Some((id, cause)) = self.watchdog.check(&self.states) else {
            return Ok(());
        };
        let timeout = self.source.kafka.timeout;
        let cause = format!("no answer within the `timeout` of {timeout:?}, as {cause}");
        Err(self.failure(&describe(id), &cause))
    }

    fn failure(&self, partitions: &str, cause: &str) -> BoxError {
        let Some(fetcher) = &self.fetcher else { return cause.into() };
        self.source.kafka.failure(format_args!("read {partitions}"), cause, fetcher.listener())
    }

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        if let Some(state) = self.states.get(self.current) {
            out.select_split(state.number);
        }
        let mut bytes = 0;
        while out.room() > 0 && bytes < POLL_BYTES && !self.has_changes {
            match self.fetch()? {
                Some(Fetched::Record(Some(record))) => {
                    // A skipped tombstone takes no room, and yet the poll has to end.
                    bytes += record.bytes.max(1);
                    self.emit_record(record, out)?;
                }
                Some(Fetched::Record(None)) => {}
                Some(Fetched::TopicId(topic)) => self.check_topic_id(&topic)?,
                Some(Fetched::Statuses(statuses)) => self.take_statuses(&statuses)?,
                Some(Fetched::Unreadable { offset, problem }) => {
                    return Err(self.unreadable(offset, problem)?);
                }
                None => return self.check_for_stalls().map(|()| Progress::Pending),
            }
        }
        Ok(Progress::More)
    }
}

impl<T: 'static> SourceReader for KafkaReader<T> {
    type Item = T;
    type Split = Partition;

    fn add_split(&mut self, mut partition: Partition) -> Result<()> {
        let number = self.states.len() + self.dropped.len();
        let id = &partition.id;
        if !self.source.topics.contains(&id.0) {
            tracing::warn!(
                "the position in partition {} of the Kafka topic {:?} is dropped",
                id.1,
                id.0
            );
            self.dropped.push(number);
            return Ok(());
        }
        let has_tentative_end = partition.end.is_none() && self.source.end.is_some();
        match (partition.end, self.source.end) {
            (Some(_), None) => {
                return Err(
                    "the checkpoint is of a Kafka source with an end, and may lack partitions\n\
                     help: keep `until` or `until_latest`, or give the source another uid"
                        .into(),
                );
            }
            (None, Some(_)) => {
                let cluster = Cluster::connect(&self.source.kafka, None)?;
                partition.end = self.source.ends(&cluster, std::slice::from_ref(id))?[0];
            }
            _ => {}
        }
        self.states
            .push(PartitionState { has_tentative_end, ..PartitionState::new(partition, number) });
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        self.add_discovered(out)?;
        self.report_backlogs(out)?;
        let (mut progress, has_end) = (self.read(out)?, self.source.end.is_some());
        if has_end && progress == Progress::Pending {
            self.sync_positions()?;
        }
        if std::mem::take(&mut self.has_changes) {
            self.apply_changes(out)?;
            let is_over = has_end && self.states.iter().all(|it| it.phase == Phase::Finished);
            progress = if is_over { Progress::End } else { Progress::More };
        }
        Ok(progress)
    }

    fn is_bounded(&self) -> bool {
        self.source.end.is_some()
    }

    fn name_of_split(&self, split: usize) -> Option<String> {
        let (topic, partition) = &self.states.iter().find(|it| it.number == split)?.split.id;
        Some(format!("partition {partition} of {topic}"))
    }

    fn remaining(&mut self) -> Result<Vec<Partition>> {
        self.sync_positions()?;
        // The end of a backfill is none for the run that goes on from it.
        let lift_end =
            |it: Partition| Partition { end: it.end.filter(|_| !self.is_backfill), ..it };
        Ok(self.states.iter().map(PartitionState::remaining).map(lift_end).collect())
    }

    fn checkpointed(&mut self, partitions: Vec<Partition>) -> Result<()> {
        match (&self.source.group, &self.fetcher) {
            (Some(_), Some(fetcher)) if !partitions.is_empty() => fetcher.commit(&partitions),
            _ => Ok(()),
        }
    }

    fn close(&mut self) -> Result<()> {
        self.fetcher.take().map_or(Ok(()), |fetcher| fetcher.close(CLOSE_TIMEOUT))
    }
}
