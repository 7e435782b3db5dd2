//! Reads the partitions of one subtask.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use chainfuse_core::Result;
use chainfuse_core::connector::{Progress, SourceOutput, SourceReader};
use chainfuse_core::fusion::Setup;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::backlog::Backlogs;
use super::client::{Listener, create};
use super::cluster::{Cluster, Place, list, offsets};
use super::partition::{Partition, owner};
use super::probe::EndProbe;
use super::reading::{Phase, Reading};
use super::{KafkaRecord, KafkaSource};
use crate::lookout::Lookout;

/// About the most data that one poll hands over.
const POLL_BYTES: usize = 1 << 20;

/// How long closing waits for the last offsets to reach the group.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

pub struct KafkaReader {
    source: KafkaSource,
    /// Present until it closes.
    consumer: Option<BaseConsumer<Listener>>,
    /// This subtask's partitions, with their earliest offsets. It also notices a silent cluster.
    lookout: Lookout<Vec<(Place, i64)>>,
    /// Present if partitions may be idle. If the source has an end, each has a backlog up to that.
    probe: Option<EndProbe>,
    backlogs: Backlogs,
    readings: Vec<Reading>,
    /// The one among them that the last record came from.
    current: usize,
    /// The numbers of the splits whose topic the source no longer names.
    dropped: Vec<usize>,
    /// Whether any of them may have to be assigned or finished.
    has_changes: bool,
}

impl KafkaReader {
    pub(super) fn open(source: KafkaSource, setup: &Setup) -> Result<Self> {
        // By default, a full queue pauses fetching for a second.
        let defaults = [
            ("isolation.level", "read_committed"),
            ("fetch.queue.backoff.ms", "10"),
            ("statistics.interval.ms", "1000"),
        ];
        let fixed = [
            // librdkafka assigns nothing without a group, although it does not join it.
            ("group.id", source.group.as_deref().unwrap_or("chainfuse")),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("enable.partition.eof", if source.end.is_some() { "true" } else { "false" }),
        ];
        let (config, waker) = (source.kafka.config(&defaults, &fixed)?, setup.waker());
        let mut consumer: BaseConsumer<_> = create(&config, Some(setup.waker()))?;
        consumer.set_nonempty_callback(move || waker.wake_by_ref());
        consumer.context().reports().pending_records = Some(setup.gauge("pending_records"));

        let (cluster, subtask) = (Cluster::connect(&source.kafka, None)?, setup.subtask());
        let (watched, mut known) = (source.clone(), Vec::new());
        let look = move || {
            let mut new = watched.places(&cluster)?;
            new.retain(|place| {
                owner(place) % subtask.count() == subtask.index() && !known.contains(place)
            });
            known.extend_from_slice(&new);
            let earliest = cluster.earliest(&new)?;
            Ok((new.into_iter().zip(earliest).collect(), watched.discovery_interval))
        };
        let may_idle = setup.may_idle() && source.end.is_none();
        Ok(Self {
            probe: may_idle.then(|| EndProbe::start(&source.kafka, setup.waker())).transpose()?,
            backlogs: Backlogs::default(),
            source,
            consumer: Some(consumer),
            lookout: Lookout::start(setup.waker(), look)?,
            readings: Vec::new(),
            current: 0,
            dropped: Vec::new(),
            has_changes: true,
        })
    }

    fn take_news(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<()> {
        for (place, next) in self.lookout.take()?.unwrap_or_default() {
            if self.source.end.is_none()
                && self.readings.iter().all(|it| it.partition.place != place)
            {
                let partition = Partition { place, next, end: None };
                self.readings.push(Reading::new(partition, out.start_split()));
                self.has_changes = true;
            }
        }
        Ok(())
    }

    /// Starts to fetch what is new, and stops for what has come to its end.
    fn apply_changes(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<()> {
        let Some(consumer) = &self.consumer else { return Ok(()) };
        self.dropped.drain(..).for_each(|number| out.finish_split(number));
        for reading in &mut self.readings {
            match reading.phase {
                Phase::Unassigned | Phase::Assigned if reading.is_due() => {
                    if reading.phase == Phase::Assigned {
                        consumer.pause(&list([reading.position()])?)?;
                    }
                    reading.phase = Phase::Finished;
                    out.finish_split(reading.number);
                }
                Phase::Unassigned => {
                    consumer.incremental_assign(&list([reading.position()])?)?;
                    reading.phase = Phase::Assigned;
                    out.report_backlog(reading.number, true);
                }
                Phase::Assigned | Phase::Finished => {}
            }
        }
        if let Some(probe) = &self.probe {
            probe.watch(self.places());
        }
        Ok(())
    }

    fn places(&self) -> Vec<Place> {
        self.readings.iter().map(|it| it.partition.place.clone()).collect()
    }

    fn report_backlogs(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<()> {
        let Some(ends) = self.probe.as_ref().and_then(EndProbe::take) else { return Ok(()) };
        self.catch_up()?;
        self.backlogs.report(&ends, &mut self.readings, out);
        Ok(())
    }

    /// Moves past what the consumer has skipped: aborted records, and the markers of transactions.
    fn catch_up(&mut self) -> Result<()> {
        let Some(consumer) = &self.consumer else { return Ok(()) };
        let positions = offsets(&self.places(), &consumer.position()?)?;
        for (reading, position) in self.readings.iter_mut().zip(positions) {
            reading.move_to(position.unwrap_or(0));
            self.has_changes |= reading.phase == Phase::Assigned && reading.is_due();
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
        reading.move_to(record.offset + 1);
        self.has_changes |= reading.is_due();
        if record.offset >= reading.horizon {
            if reading.partition.end.is_some() {
                return;
            }
            Backlogs::assume_all(&mut self.readings, out);
        }
        out.emit(record);
    }

    /// librdkafka recovers by itself from all errors but these.
    fn consider(&mut self, error: &KafkaError) -> Result<()> {
        match error {
            // It names no topic. It matters only where compaction has emptied the end of a log.
            KafkaError::PartitionEOF(partition) => {
                let mut named =
                    self.readings.iter_mut().filter(|it| it.partition.place.1 == *partition);
                if let (Some(only), None) = (named.next(), named.next()) {
                    only.move_to(only.partition.end.unwrap_or(0));
                    self.has_changes = true;
                }
                Ok(())
            }
            KafkaError::MessageConsumption(Code::AutoOffsetReset) => self.face_loss(),
            KafkaError::MessageConsumptionFatal(_)
            | KafkaError::MessageConsumption(
                Code::TopicAuthorizationFailed
                | Code::BadMessage
                | Code::BadCompression
                | Code::NotImplemented
                | Code::MessageSizeTooLarge,
            ) => Err(self.consumer.as_ref().map_or_else(
                || error.clone().into(),
                |consumer| self.source.kafka.failure("read", error, consumer.context()),
            )),
            _ => {
                tracing::debug!("{error}");
                Ok(())
            }
        }
    }

    /// Finds the partitions whose next offset is not there, which the consumer has stopped reading.
    #[cold]
    fn face_loss(&mut self) -> Result<()> {
        let cluster = Cluster::connect(&self.source.kafka, None)?;
        let places = self.places();
        let kept = cluster.earliest(&places)?.into_iter().zip(cluster.latest(&places)?);
        let mut restarted = TopicPartitionList::new();
        for (reading, (earliest, latest)) in self.readings.iter_mut().zip(kept) {
            let Partition { place: (topic, partition), next, .. } = &mut reading.partition;
            let place = format!("partition {partition} of the Kafka topic {topic:?}");
            let loss = match *next {
                _ if reading.phase != Phase::Assigned => continue,
                next if next < earliest => Some(format!(
                    "offsets {next} to {} of {place} were deleted, as by retention, before they were read",
                    earliest - 1
                )),
                next if next > latest => Some(format!(
                    "offset {next} is beyond the end of {place}, {latest}; was it truncated or made anew?"
                )),
                _ => None,
            };
            match loss {
                Some(loss) if self.source.skips_lost_records => {
                    tracing::warn!("{loss}; reading on from {earliest}");
                    *next = earliest;
                }
                Some(loss) => {
                    return Err(format!(
                        "{loss}\nhelp: `skip_lost_records` goes on with what is left"
                    )
                    .into());
                }
                None => {}
            }
            // All of them, since the one that stopped may be in range again by now.
            restarted.add_partition(topic, *partition);
            reading.phase = Phase::Unassigned;
        }
        self.has_changes = true;
        Ok(self
            .consumer
            .iter()
            .try_for_each(|consumer| consumer.incremental_unassign(&restarted))?)
    }

    fn read(&mut self, out: &mut SourceOutput<KafkaRecord>) -> Result<Progress> {
        if let Some(reading) = self.readings.get(self.current) {
            out.select_split(reading.number);
        }
        let mut bytes = 0;
        while out.room() > 0 && bytes < POLL_BYTES && !self.has_changes {
            let polled = self.consumer.as_ref().and_then(|consumer| consumer.poll(Duration::ZERO));
            match polled.map(|polled| polled.map(|message| KafkaRecord::copy(&message))) {
                Some(Ok(record)) => {
                    bytes += record.value.as_ref().map_or(0, Vec::len);
                    self.hand_over(record, out);
                }
                Some(Err(error)) => self.consider(&error)?,
                None => return Ok(Progress::Pending),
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
        self.readings.push(Reading::new(partition, number));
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
        Ok(self.readings.iter().map(|reading| reading.partition.clone()).collect())
    }

    fn checkpointed(&mut self, partitions: Vec<Partition>) -> Result<()> {
        match (&self.source.group, &self.consumer) {
            (Some(_), Some(consumer)) if !partitions.is_empty() => {
                let positions = partitions.iter().map(|it| (&it.place, Offset::Offset(it.next)));
                Ok(consumer.commit(&list(positions)?, CommitMode::Async)?)
            }
            _ => Ok(()),
        }
    }

    /// A consumer that is dropped waits for its commits, and for long if the brokers are gone.
    fn close(&mut self) -> Result<()> {
        let (consumer, (closing, closed)) = (self.consumer.take(), mpsc::channel::<()>());
        thread::Builder::new().spawn(move || drop((consumer, closing)))?;
        _ = closed.recv_timeout(CLOSING_PATIENCE);
        Ok(())
    }
}
