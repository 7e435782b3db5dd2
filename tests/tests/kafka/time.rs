//! Event time by partition: which partitions hold it back, and which are idle.

use std::ops::Range;
use std::thread;

use chainfuse::connectors::kafka::KafkaSource;
use chainfuse::prelude::*;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::broker::{Broker, flush, unique, write_with};
use crate::source::{Following, number, spread};
use crate::support::{DEADLINE, at, output, wait_until};

const IDLE_AFTER: Duration = Duration::from_millis(200);

/// Long enough for a partition to become idle, if it wrongly can.
const A_WHILE: Duration = IDLE_AFTER.saturating_mul(5);

/// Where a job derives event time.
#[derive(Debug, Clone, Copy)]
enum Timing {
    InSource,
    AfterDecoding,
}

/// Jobs that pass on the numbers of each second once event time has passed it.
struct Jobs(Vec<Following>);

impl Jobs {
    /// One for each way from the source to event time, at each parallelism. The first is `InSource`.
    fn start(source: &KafkaSource, parallelisms: &[usize], idle_after: Duration) -> Self {
        use Timing::{AfterDecoding, InSource};
        let start = |config: Config, timing| {
            let (source, watermarks) =
                (source.clone(), Watermarks::bounded(Duration::ZERO).idle_after(idle_after));
            Following::of(config, |env| {
                let numbers = match timing {
                    InSource => env.source(source.watermarks(watermarks)).map(number).boxed(),
                    AfterDecoding => (env.source(source).map(number))
                        .event_time(|&number| Timestamp::from_millis(number), watermarks)
                        .boxed(),
                };
                numbers.window_all(Tumbling::event_time(SECOND)).process(|(), _, all| all).boxed()
            })
        };
        let ways = [(InSource, true), (AfterDecoding, true), (AfterDecoding, false)];
        let jobs = parallelisms.iter().flat_map(|&parallelism| {
            ways.map(|(timing, is_fused)| start(at(parallelism).chaining(is_fused), timing))
        });
        Self(jobs.collect())
    }

    fn await_reading(&self, records: u64) {
        wait_until(|| self.0.iter().all(|job| job.running.progress().records_in >= records));
    }

    #[track_caller]
    fn expect(&self, numbers: &(impl IntoIterator<Item = i64> + Clone)) {
        for job in &self.0 {
            job.expect(numbers.clone());
        }
    }

    #[track_caller]
    fn stop(self) {
        for job in self.0 {
            assert_eq!(job.stop().late_records, 0);
        }
    }
}

/// Each fetch brings one batch of one partition, and the next follows after more than `IDLE_AFTER`.
fn trickling(broker: &Broker) -> Kafka {
    (broker.kafka().set("message.max.bytes", "1000").set("fetch.max.bytes", "1000"))
        .set("queued.min.messages", "1")
        .set("fetch.queue.backoff.ms", "400")
}

fn transactional(broker: &Broker) -> BaseProducer {
    let producer: BaseProducer = broker.client(&[("transactional.id", &unique())]);
    producer.init_transactions(DEADLINE).unwrap();
    producer
}

/// Deals `numbers` to two partitions of each topic.
fn deal(producer: &BaseProducer, topics: [&str; 2], numbers: Range<i64>) {
    for (half, topic) in (0..).zip(topics) {
        write_with(producer, topic, (0..2).cycle().zip(numbers.clone().filter(|n| n % 2 == half)));
    }
}

#[test]
fn a_partition_whose_backlog_waits_its_turn_is_not_idle() {
    let broker = Broker::shared();
    let [first, second] = [2, 3].map(|partitions| broker.topic(partitions));
    deal(&broker.client(&[]), [&first, &second], 1..4001);
    let source = trickling(&broker).source(first).and_topic(second);
    let endless = Jobs::start(&source, &[1, 2], IDLE_AFTER);
    let bounded = Jobs::start(&source.until_latest(), &[1], IDLE_AFTER);
    endless.expect(&(1..4000));
    endless.stop();
    bounded.expect(&(1..4001));
    bounded.stop();
}

#[test]
fn idle_partitions_hold_time_back_again_before_their_new_records_are_fetched() {
    let broker = Broker::shared();
    let [first, second] = [2, 2].map(|partitions| broker.topic(partitions));
    let jobs = Jobs::start(&trickling(&broker).source(&first).and_topic(&second), &[1], IDLE_AFTER);
    broker.write(&first, [(0, 1), (0, 1000)]);
    jobs.expect(&[1]);

    // So that none can be read before all are written.
    let producer = transactional(&broker);
    producer.begin_transaction().unwrap();
    deal(&producer, [&first, &second], 1001..5001);
    producer.commit_transaction(DEADLINE).unwrap();
    jobs.expect(&(1000..5000));
    jobs.stop();
}

#[test]
fn the_markers_of_transactions_are_no_backlog_but_an_open_transaction_is() {
    let broker = Broker::shared();
    let (topic, producer, plain) = (broker.topic(3), transactional(&broker), broker.client(&[]));
    producer.begin_transaction().unwrap();
    write_with(&producer, &topic, [(1, 1)]);
    producer.commit_transaction(DEADLINE).unwrap();
    producer.begin_transaction().unwrap();
    write_with(&producer, &topic, [(2, 2)]);
    producer.abort_transaction(DEADLINE).unwrap();
    write_with(&plain, &topic, [(0, 1000)]);
    let jobs = Jobs::start(&broker.kafka().source(&topic), &[1], IDLE_AFTER);
    jobs.expect(&[1]);

    // The second write follows at once, before the jobs can have asked about the first.
    producer.begin_transaction().unwrap();
    write_with(&producer, &topic, [(1, 1500)]);
    write_with(&plain, &topic, [(0, 3000)]);
    jobs.await_reading(3);
    thread::sleep(A_WHILE);
    producer.commit_transaction(DEADLINE).unwrap();
    jobs.expect(&[1000, 1500]);
    jobs.stop();
}

/// Writes to two partitions in turn without a pause, until `job` has emitted something.
fn keep_busy(broker: &Broker, topic: &str, job: &Following) {
    let (producer, mut numbers) = (broker.client(&[("linger.ms", "0")]), (1..).step_by(2));
    wait_until(|| {
        let number = numbers.next().unwrap();
        write_with(&producer, topic, [(0, number), (1, number + 1)]);
        job.running.progress().records_out > 0
    });
}

#[test]
fn a_partition_that_is_empty_or_filtered_out_is_idle_beside_a_busy_one() {
    let broker = Broker::shared();
    for config in [at(1), at(3).chaining(false)] {
        let topic = broker.topic(3);
        let job = Following::of(config, |env| {
            let watermarks = Watermarks::bounded(Duration::ZERO).after_every_record();
            (env.source(broker.kafka().source(&topic)).map(number))
                .filter(|number| number % 2 == 1)
                .event_time(|&n| Timestamp::from_millis(n), watermarks.idle_after(IDLE_AFTER))
                .window_all(Tumbling::event_time(Duration::from_millis(10)))
                .process(|(), window, all| {
                    all.into_iter().filter(move |_| window.start().as_millis() == 0)
                })
                .boxed()
        });
        keep_busy(&broker, &topic, &job);
        job.expect([1, 3, 5, 7, 9]);
        assert_eq!(job.stop().late_records, 0);
    }
}

#[cfg(unix)]
#[test]
fn no_partition_is_idle_while_its_broker_is_frozen_or_down() {
    let broker = Broker::own();
    let [quiet, behind] = [2, 3].map(|partitions| broker.topic(partitions));
    broker.write(&quiet, [(0, 1), (0, 1000), (1, 2)]);
    for second in 0..4 {
        broker.write(&behind, spread(1000 * second + 1..1000 * second + 1001, 3));
    }
    let idle = Jobs::start(&broker.kafka().source(&quiet), &[1], IDLE_AFTER);
    idle.expect(&[1, 2]);
    let is_held_back =
        || idle.0[0].running.monitor().metrics().operators[0].slowest_split.is_some();
    wait_until(|| !is_held_back());
    let patience = 4 * SECOND;
    let caught_up = Jobs::start(&broker.kafka().source(quiet), &[1], patience);
    let catching_up = Jobs::start(&trickling(&broker).source(behind), &[1], IDLE_AFTER);
    caught_up.await_reading(3);
    catching_up.await_reading(1);

    broker.signal("STOP");
    thread::sleep(patience + A_WHILE);
    wait_until(is_held_back);
    let emitted: u64 = caught_up.0.iter().map(|job| job.running.progress().records_out).sum();
    broker.signal("CONT");
    assert_eq!(emitted, 0);

    broker.tool("stop");
    broker.tool("start");
    wait_until(|| !is_held_back());
    idle.stop();
    caught_up.expect(&[1, 2]);
    caught_up.stop();
    catching_up.expect(&(1..4000));
    catching_up.stop();
}

#[test]
fn time_in_the_payload_has_a_watermark_for_each_partition() {
    let broker = Broker::shared();
    let (topic, producer) = (broker.topic(3), broker.client::<BaseProducer>(&[]));
    let (bare, seconds) = (|| BaseRecord::<str, str>::to(&topic), 0..3000);
    for (partition, second) in spread(seconds, 3) {
        producer.send(bare().partition(partition).payload(&second.to_string())).unwrap();
    }
    producer.send(bare().partition(0).payload("garbled")).unwrap();
    producer.send(bare().partition(1).key("gone")).unwrap();
    flush(&producer);

    let time_of = |record: &KafkaRecord| {
        let second: i64 = str::from_utf8(record.value.as_ref()?).ok()?.parse().ok()?;
        Some(Timestamp::from_millis(1000 * second))
    };
    let configs = (1..=3).flat_map(|subtasks| [true, false].map(|it| at(subtasks).chaining(it)));
    for config in configs {
        for timing in [Timing::InSource, Timing::AfterDecoding] {
            let source = broker.kafka().source(&topic).until_latest();
            let watermarks = Watermarks::bounded(SECOND);
            let counts = output(config.clone(), |env| {
                let times = match timing {
                    Timing::InSource => {
                        let or_first =
                            move |it: &_| time_of(it).unwrap_or(Timestamp::from_millis(0));
                        let records = env.source(source.event_time(or_first, watermarks));
                        records.filter_map(move |record| time_of(&record)).boxed()
                    }
                    Timing::AfterDecoding => (env.source(source))
                        .filter_map(move |record| time_of(&record))
                        .event_time(|&time| time, watermarks)
                        .boxed(),
                };
                times.window_all(Tumbling::event_time(MINUTE)).count().map(|it| it.value).boxed()
            });
            assert_eq!(counts.unwrap(), [60; 50], "{timing:?} with {config:?}");
        }
    }
}
