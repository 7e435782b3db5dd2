//! Where the source starts and ends, and what it follows.

use chainfuse::connectors::Collect;
use chainfuse::connectors::kafka::{KafkaSource, Start};
use chainfuse::prelude::*;
use chainfuse::{Error, RunningJob};
use rdkafka::Offset;
use rdkafka::producer::{BaseProducer, Producer};

use crate::broker::{Broker, text, unique, write_with};
use crate::support::{DEADLINE, at, folder, job, output, run, sorted, wait_until};

pub const OFTEN: Duration = Duration::from_millis(20);

#[allow(clippy::needless_pass_by_value)]
pub fn number(record: KafkaRecord) -> i64 {
    text(record.value.as_deref()).parse().unwrap()
}

pub fn numbers(config: Config, source: KafkaSource) -> Result<Vec<i64>, Error> {
    output(config, |env| env.source(source).uid("in").map(number).boxed()).map(sorted)
}

/// A job that reads without end.
pub struct Following {
    pub running: RunningJob,
    sink: Collect<i64>,
}

impl Following {
    pub fn start(config: Config, source: KafkaSource) -> Self {
        Self::of(config, |env| env.source(source).uid("in").map(number).boxed())
    }

    pub fn of(config: Config, body: impl FnOnce(&Env) -> BoxStream<i64>) -> Self {
        let sink = collect();
        Self { running: job(|env| _ = body(env).sink(sink.clone())).start(config).unwrap(), sink }
    }

    /// Waits for as many numbers, which have to be these in any order.
    #[track_caller]
    pub fn expect(&self, expected: impl IntoIterator<Item = i64>) {
        let (expected, mut seen) = (Vec::from_iter(expected), Vec::new());
        wait_until(|| {
            seen.extend(self.sink.take());
            seen.len() >= expected.len() || self.running.ends_within(Duration::ZERO)
        });
        assert_eq!(sorted(seen), expected);
    }

    /// Waits for the job to fail, with no more numbers.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.running.ends_within(DEADLINE), "the job goes on");
        let error = self.running.wait().unwrap_err();
        assert_eq!(self.sink.take(), [0; 0]);
        error.to_string()
    }

    pub fn stop(self) -> chainfuse::Summary {
        self.running.stopper().stop();
        let summary = self.running.wait().unwrap();
        assert_eq!(self.sink.take(), [0; 0]);
        summary
    }
}

pub fn spread(numbers: std::ops::Range<i64>, partitions: i32) -> impl Iterator<Item = (i32, i64)> {
    (0..partitions).cycle().zip(numbers)
}

#[test]
fn several_topics_are_read_between_two_times() {
    let broker = Broker::shared();
    let [first, second, empty] = [3, 1, 2].map(|partitions| broker.topic(partitions));
    broker.write(&first, spread(1..1000, 3));
    broker.write(&second, spread(1000..1100, 1));
    let source = broker.kafka().source(first).and_topic(second).and_topic(empty);
    let time = Timestamp::from_millis;
    for (source, parallelism, expected) in [
        (source.clone().until_latest(), 1, 1..1100),
        (source.clone().until_latest(), 8, 1..1100),
        (source.clone().start(Start::At(time(500))).until(time(1050)), 2, 500..1050),
        (source.clone().start(Start::At(time(5000))).until_latest(), 2, 0..0),
        (source.start(Start::Latest).until_latest(), 2, 0..0),
    ] {
        assert_eq!(numbers(at(parallelism), source).unwrap(), expected.collect::<Vec<_>>());
    }
}

#[test]
fn aborted_and_open_transactions_are_not_seen() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    let producer: BaseProducer = broker.client(&[("transactional.id", &topic)]);
    producer.init_transactions(DEADLINE).unwrap();
    for (numbers, is_kept) in [(1..4, Some(true)), (4..7, Some(false)), (7..9, None)] {
        producer.begin_transaction().unwrap();
        write_with(&producer, &topic, spread(numbers, 1));
        match is_kept {
            Some(true) => producer.commit_transaction(DEADLINE).unwrap(),
            Some(false) => producer.abort_transaction(DEADLINE).unwrap(),
            None => {}
        }
    }
    let source = broker.kafka().source(&topic);
    assert_eq!(numbers(at(1), source.clone().until_latest()).unwrap(), [1, 2, 3]);
    let following = Following::start(at(1), source);
    following.expect(1..4);
    producer.commit_transaction(DEADLINE).unwrap();
    following.expect(7..9);
    following.stop();
}

#[test]
fn new_partitions_are_found_and_kept_across_rescaling() {
    let (broker, saved) = (Broker::shared(), folder(&[]));
    let topic = broker.topic(1);
    broker.write(&topic, spread(1..10, 1));
    let source = broker.kafka().source(&topic).start(Start::Latest).discover_every(OFTEN);
    let config = |parallelism| at(parallelism).checkpoint_dir(saved.path());

    let following = Following::start(config(2).checkpoint_interval(OFTEN), source.clone());
    wait_until(|| following.running.progress().checkpoints > 0);
    broker.grow(&topic, 4);
    broker.write(&topic, spread(10..30, 4));
    following.expect(10..30);
    following.stop();

    broker.grow(&topic, 6);
    broker.write(&topic, spread(30..50, 6));
    let following = Following::start(config(3), source);
    following.expect(30..50);
    following.stop();
}

#[test]
fn the_group_hears_of_positions_only_after_a_checkpoint() {
    let (broker, saved, group) = (Broker::shared(), folder(&[]), unique());
    let topic = broker.topic(1);
    broker.write(&topic, spread(1..6, 1));
    let source = broker.kafka().source(&topic).group(&group).start(Start::Committed);
    let config = at(1).checkpoint_dir(saved.path()).checkpoint_interval(HOUR);
    let following = Following::start(config.clone(), source.clone());
    following.expect(1..6);
    assert_eq!(broker.committed(&group, &topic), Offset::Invalid);
    following.stop();
    assert_eq!(broker.committed(&group, &topic), Offset::Offset(5));

    broker.write(&topic, spread(6..9, 1));
    assert_eq!(numbers(at(1), source.clone().until_latest()).unwrap(), [6, 7, 8]);
    let following = Following::start(config.checkpoint_interval(OFTEN), source);
    following.expect(6..9);
    wait_until(|| broker.committed(&group, &topic) == Offset::Offset(8));
    following.stop();
}

fn counts_per_second(source: KafkaSource, parallelism: usize, idle: Duration) -> Following {
    Following::of(at(parallelism), |env| {
        let watermarks = Watermarks::bounded(Duration::ZERO).after_every_record().idle_after(idle);
        let windows =
            env.source(source.watermarks(watermarks)).window_all(Tumbling::event_time(SECOND));
        windows.count().map(|count| count.value.cast_signed()).boxed()
    })
}

#[test]
fn the_slowest_partition_holds_time_back() {
    let broker = Broker::shared();
    for parallelism in [1, 3] {
        let topic = broker.topic(2);
        broker.write(&topic, [(0, 100), (0, 1100), (0, 5000)]);
        let counts = counts_per_second(broker.kafka().source(&topic), parallelism, HOUR);
        wait_until(|| counts.running.progress().records_in == 3);
        broker.write(&topic, [(1, 200), (1, 300), (1, 1200)]);
        counts.expect([3]);
        assert_eq!(counts.stop().late_records, 0);
    }
}

#[test]
fn an_idle_partition_lets_time_go_on() {
    let broker = Broker::shared();
    let topic = broker.topic(2);
    broker.write(&topic, [(0, 100), (0, 200), (0, 1100)]);
    let counts = counts_per_second(broker.kafka().source(&topic), 1, 10 * OFTEN);
    wait_until(|| {
        broker.write(&topic, [(0, 1100)]);
        counts.running.progress().records_out > 0
    });
    counts.expect([2]);
    counts.stop();
}

#[test]
fn a_job_that_has_ended_reads_nothing_again() {
    let (broker, saved) = (Broker::shared(), folder(&[]));
    let topic = broker.topic(2);
    broker.write(&topic, spread(1..10, 2));
    let (source, config) = (broker.kafka().source(&topic), at(2).checkpoint_dir(saved.path()));
    assert_eq!(numbers(config.clone(), source.clone().until_latest()).unwrap().len(), 9);
    let again = job(|env| env.source(source.until_latest()).uid("in").map(number).discard());
    assert_eq!(run(again, config).unwrap().records_in, 0);
}

#[test]
fn a_slow_reader_shows_what_is_pending_and_which_partition_holds_time_back() {
    let broker = Broker::shared();
    let topic = broker.topic(2);
    broker.write(&topic, (0..1000).map(|number| (0, number)));
    let in_order = Watermarks::bounded(Duration::ZERO);
    let source = broker.kafka().source(&*topic).watermarks(in_order);
    let job = job(|env| _ = env.source(source).for_each(|_| std::thread::sleep(SECOND / 250)));
    let running = job.start(at(1)).unwrap();
    let source = || running.monitor().metrics().operators.remove(0);
    wait_until(|| {
        source().gauges.get("pending_records").is_some_and(|it| (1.0..1000.0).contains(it))
    });
    wait_until(|| source().records_out == 1000 && source().gauges["pending_records"] < 0.5);
    assert_eq!(source().slowest_split, Some(format!("partition 1 of {topic}")));
}
