//! Reads the partitions of one subtask.

use std::collections::HashMap;
use std::task::Waker;
use std::time::Duration;

use chainfuse_core::Setup;
use chainfuse_core::connector::{Progress, SourceOutput, SourceReader};
use chainfuse_core::metrics::Gauge;
use chainfuse_core::plan::Subtask;
use chainfuse_core::{BoxError, Result};

use super::backlog::Backlogs;
use super::cluster::{Cluster, Place, describe};
use super::discovery::{self, Sighting};
use super::fetcher::{Fetched, Fetcher};
use super::loss::{self, LossCheck};
use super::partition::Partition;
use super::probe::EndProbe;
use super::reading::{Phase, Reading};
use super::status::Status;
use super::watchdog::Watchdog;
use super::{KafkaRecord, KafkaSource};
use crate::lookout::Lookout;

/// About the most data that one poll hands over.
const POLL_BYTES: usize = 1 << 20;

/// How long closing waits for the last offsets to reach the group.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

pub struct KafkaReader {
    source: KafkaSource,
    subtask: Subtask,
    waker: Waker,
    pending_records: Gauge,
    /// Present until it closes.
    fetcher: Option<Fetcher>,
    lookout: Lookout<Vec<Sighting>>,
    watchdog: Watchdog,
    /// Present if partitions may be idle. If the source has an end, each has a backlog up to that.
    probe: Option<EndProbe>,
    backlogs: Backlogs,
    readings: Vec<Reading>,
    /// The one among them that the last record came from.
    current: usize,
    /// The numbers of the splits whose partition is gone, or whose topic the source no longer names.
    dropped: Vec<usize>,
    /// Whether any of them may have to be assigned or finished.
    has_changes: bool,
}

impl KafkaReader {
    pub(super) fn open(source: KafkaSource, setup: &Setup) -> Result<Self> {
        let (subtask, waker) = (setup.subtask(), setup.waker());
        let pending_records = setup.gauge("pending_records");
        let may_idle = setup.may_idle() && source.end.is_none();
        Ok(Self {
            probe: may_idle.then(|| EndProbe::start(&source.kafka, setup.waker())).transpose()?,
            backlogs: Backlogs::default(),
            fetcher: Some(Fetcher::connect(&source, waker.clone(), pending_records.clone())?),
            lookout: discovery::start(&source, subtask, waker.clone())?,
            watchdog: Watchdog::new(&source.kafka),
            source,
            subtask,
            waker,
            pending_records,
            readings: Vec::new(),
            current: 0,
            dropped: Vec::new(),
            has_changes: true,
        })
    }

    fn take_news(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<()> {
        for Sighting { place, earliest, latest } in self.lookout.take()?.unwrap_or_default() {
            self.watchdog.note_end(&place, latest);
            if let Some(earliest) = earliest
                && self.readings.iter().all(|it| it.partition.place != place)
            {
                let partition = Partition::new(place, earliest, None);
                self.readings.push(Reading::new(partition, out.start_split()));
                self.has_changes = true;
            }
        }
        Ok(())
    }

    /// Starts to fetch what is new, and stops for what has come to its end.
    fn apply_changes(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<()> {
        let Some(fetcher) = &self.fetcher else { return Ok(()) };
        self.dropped.drain(..).for_each(|number| out.finish_split(number));
        for reading in self.readings.iter_mut().filter(|it| it.phase != Phase::Finished) {
            if reading.is_due() {
                if reading.phase != Phase::Unassigned {
                    fetcher.pause(&reading.partition)?;
                }
                reading.phase = Phase::Finished;
                out.finish_split(reading.number);
            } else if reading.phase == Phase::Unassigned {
                let partition = &mut reading.partition;
                if partition.topic_id.is_none() {
                    partition.topic_id = fetcher.topic_id(&partition.place.0).cloned();
                }
                fetcher.assign(partition)?;
                reading.phase = Phase::Assigned;
                out.report_backlog(reading.number, true);
            }
        }
        if let Some(probe) = &self.probe {
            probe.watch(self.readings.iter().map(|it| it.partition.place.clone()).collect());
        }
        Ok(())
    }

    fn report_backlogs(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<()> {
        let Some(ends) = self.probe.as_ref().and_then(EndProbe::take) else { return Ok(()) };
        self.catch_up()?;
        self.backlogs.report(&ends, &mut self.readings, out);
        Ok(())
    }

    /// Moves past what the consumer has skipped: aborted records, and the markers of transactions.
    fn catch_up(&mut self) -> Result<()> {
        let Some(fetcher) = &self.fetcher else { return Ok(()) };
        let positions = fetcher.positions()?;
        for reading in &mut self.readings {
            if let Some(&(offset, leader_epoch)) = positions.get(&reading.partition.place) {
                reading.move_to(offset, leader_epoch);
                self.has_changes |= reading.phase != Phase::Finished && reading.is_due();
            }
        }
        Ok(())
    }

    fn hand_over(&mut self, record: KafkaRecord, out: &mut SourceOutput<KafkaRecord>) {
        let is_its = |reading: &Reading| {
            let (topic, partition) = &reading.partition.place;
            *partition == record.partition && topic == &*record.topic
        };
        if !self.readings.get(self.current).is_some_and(is_its) {
            let Some(index) = self.readings.iter().position(is_its) else { return };
            self.current = index;
            out.select_split(self.readings[index].number);
        }
        let reading = &mut self.readings[self.current];
        reading.confirm();
        reading.move_to(record.offset + 1, None);
        self.has_changes |= reading.is_due();
        if record.offset >= reading.horizon {
            if reading.partition.end.is_some() {
                return;
            }
            Backlogs::assume_all(&mut self.readings, out);
        }
        out.emit(record);
    }

    /// Compares the id that `topic` has now with that of the topic which was read.
    #[cold]
    fn identify(&mut self, topic: &str) -> Result<()> {
        let id = self.fetcher.as_ref().and_then(|fetcher| fetcher.topic_id(topic)).cloned();
        let is_of_topic =
            |it: &Reading| it.phase != Phase::Finished && it.partition.place.0 == topic;
        for reading in self.readings.iter_mut().filter(|it| is_of_topic(it)) {
            if reading.partition.topic_id.is_none() {
                reading.partition.topic_id.clone_from(&id);
            }
        }
        // After a rescale, another subtask may have started over with some of these already.
        let is_outdated = |it: &Reading| is_of_topic(it) && it.partition.topic_id != id;
        if !self.readings.iter().any(is_outdated) {
            return Ok(());
        }
        self.catch_up()?;
        let fresh = loss::start_over(&self.source, topic)?;
        self.readings.retain_mut(|reading| {
            if is_outdated(reading) {
                let Some(new) = fresh.iter().find(|it| it.place == reading.partition.place) else {
                    self.dropped.push(reading.number);
                    return false;
                };
                let partition = Partition { topic_id: id.clone(), ..new.clone() };
                *reading = Reading::new(partition, reading.number);
            }
            true
        });
        self.reconnect()
    }

    fn take_statuses(&mut self, statuses: &HashMap<Place, Status>) -> Result<()> {
        self.catch_up()?;
        let (mut check, mut must_reconnect) = (None, false);
        for reading in &mut self.readings {
            let is_fetched = matches!(reading.phase, Phase::Assigned | Phase::Confirmed);
            let status = statuses.get(&reading.partition.place).filter(|_| is_fetched);
            let Some(status) = status else { continue };
            self.watchdog.note_status(&reading.partition.place, status);
            let truncation = match *status {
                Status::Served { position, high_watermark } => {
                    // Before that, the position may be of a fetch that the first seek discarded.
                    if reading.phase == Phase::Confirmed {
                        reading.move_to(position, None);
                    }
                    reading.confirm();
                    self.has_changes |= reading.is_due();
                    if reading.partition.end.is_none_or(|end| end <= high_watermark) {
                        continue;
                    }
                    None
                }
                Status::Stopped { position, ref truncations } => {
                    must_reconnect = true;
                    let positions = [position, reading.partition.next];
                    let own = truncations.iter().filter(|it| positions.contains(&it.position));
                    own.min_by_key(|it| it.cut).copied()
                }
                Status::Unserved | Status::Leaderless => continue,
            };
            let check = match &check {
                Some(check) => check,
                None => check.insert(LossCheck::connect(&self.source)?),
            };
            must_reconnect |= check.fit(&mut reading.partition, truncation)?;
        }
        if must_reconnect { self.reconnect() } else { Ok(()) }
    }

    /// Starts again at the readings' positions, with clients that remember nothing of the old logs.
    #[cold]
    fn reconnect(&mut self) -> Result<()> {
        let fetcher =
            Fetcher::connect(&self.source, self.waker.clone(), self.pending_records.clone())?;
        self.fetcher.replace(fetcher).map_or(Ok(()), |old| old.close(Duration::ZERO))?;
        self.lookout = discovery::start(&self.source, self.subtask, self.waker.clone())?;
        self.readings.iter_mut().for_each(Reading::unassign);
        self.has_changes = true;
        Ok(())
    }

    /// The error for a batch at `offset`. That is in a partition which has been read up to it.
    #[cold]
    fn unreadable(&mut self, offset: Option<i64>, problem: &str) -> Result<BoxError> {
        self.catch_up()?;
        let mut suspects: Vec<_> = self.readings.iter().map(|it| &it.partition).collect();
        if suspects.iter().any(|it| Some(it.next) == offset) {
            suspects.retain(|it| Some(it.next) == offset);
        }
        let places: Vec<_> = suspects.iter().map(|it| describe(&it.place)).collect();
        let batch = offset.map_or("a batch".into(), |it| format!("the batch at offset {it}"));
        Ok(self.failure(&places.join(" or "), &format!("{batch} {problem}")))
    }

    fn check_for_stalls(&mut self) -> Result<()> {
        let Some((place, cause)) = self.watchdog.check(&self.readings) else { return Ok(()) };
        let timeout = self.source.kafka.timeout;
        let cause = format!("no answer within the `timeout` of {timeout:?}, as {cause}");
        Err(self.failure(&describe(place), &cause))
    }

    fn failure(&self, places: &str, cause: &str) -> BoxError {
        let Some(fetcher) = &self.fetcher else { return cause.into() };
        self.source.kafka.failure(format_args!("read {places}"), cause, fetcher.listener())
    }

    fn read(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<Progress> {
        if let Some(reading) = self.readings.get(self.current) {
            out.select_split(reading.number);
        }
        let mut bytes = 0;
        while out.room() > 0 && bytes < POLL_BYTES && !self.has_changes {
            match self.fetcher.as_mut().map_or(Ok(None), Fetcher::poll)? {
                Some(Fetched::Record(record)) => {
                    bytes += record.value.as_ref().map_or(0, Vec::len);
                    self.hand_over(record, out);
                }
                Some(Fetched::TopicId(topic)) => self.identify(&topic)?,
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

impl SourceReader for KafkaReader {
    type Item = KafkaRecord;
    type Split = Partition;

    fn add_split(&mut self, mut partition: Partition) -> Result<()> {
        let (number, place) = (self.readings.len() + self.dropped.len(), &partition.place);
        if !self.source.topics.contains(&place.0) {
            tracing::warn!(
                "the position in partition {} of the Kafka topic {:?} is dropped",
                place.1,
                place.0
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
                partition.end = self.source.ends(&cluster, std::slice::from_ref(place))?[0];
            }
            _ => {}
        }
        self.readings.push(Reading { has_tentative_end, ..Reading::new(partition, number) });
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<Progress> {
        self.take_news(out)?;
        self.report_backlogs(out)?;
        let (mut progress, has_end) = (self.read(out)?, self.source.end.is_some());
        if has_end && progress == Progress::Pending {
            self.catch_up()?;
        }
        if std::mem::take(&mut self.has_changes) {
            self.apply_changes(out)?;
            let is_over = has_end && self.readings.iter().all(|it| it.phase == Phase::Finished);
            progress = if is_over { Progress::End } else { Progress::More };
        }
        Ok(progress)
    }

    fn is_bounded(&self) -> bool {
        self.source.end.is_some()
    }

    fn name_of_split(&self, split: usize) -> Option<String> {
        let (topic, partition) =
            &self.readings.iter().find(|it| it.number == split)?.partition.place;
        Some(format!("partition {partition} of {topic}"))
    }

    fn remaining(&mut self) -> Result<Vec<Partition>> {
        self.catch_up()?;
        Ok(self.readings.iter().map(Reading::remaining).collect())
    }

    fn checkpointed(&mut self, partitions: Vec<Partition>) -> Result<()> {
        match (&self.source.group, &self.fetcher) {
            (Some(_), Some(fetcher)) if !partitions.is_empty() => fetcher.commit(&partitions),
            _ => Ok(()),
        }
    }

    fn close(&mut self) -> Result<()> {
        self.fetcher.take().map_or(Ok(()), |fetcher| fetcher.close(CLOSING_PATIENCE))
    }
}
