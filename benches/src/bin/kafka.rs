//! Writes and reads a topic with bare rdkafka clients and as jobs: `kafka BROKERS EMPTY_TOPIC`.

use chainfuse::connectors::Sink;
use chainfuse::prelude::*;
use chainfuse_benches::consumer::consume;
use chainfuse_benches::race::race;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

const RECORDS: u64 = 2_000_000;
const VALUE: [u8; 100] = [b'x'; 100];
const ROUNDS: usize = 3;

fn produce(client: &ClientConfig, topic: &str) -> Result<u64> {
    let producer: BaseProducer = client.clone().set("enable.idempotence", "true").create()?;
    for _ in 0..RECORDS {
        while producer.send(BaseRecord::<(), _>::to(topic).payload(&VALUE)).is_err() {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(MINUTE)?;
    Ok(RECORDS)
}

fn write(sink: impl Sink<u64>) -> Result<u64> {
    let saved = tempfile::tempdir()?;
    let job = Job::build("write", |env| {
        env.source(iter(0..RECORDS)).uid("in").sink(sink).uid("out");
    })?;
    let config = Config::new().parallelism(1).checkpoint_dir(saved.path());
    Ok(job.run(config.checkpoint_interval(SECOND / 10))?.records_out)
}

fn read(kafka: &Kafka, topic: &str) -> Result<u64> {
    let sums = collect();
    let job = Job::build("read", |env| {
        let records = env.source(kafka.source(topic).until_latest());
        let sizes = records.filter_map(|record| Some(record.value?.len() as u64));
        sizes.window_all(EndOfInput).reduce(|sum, size| *sum += size).sink(sums.clone());
    })?;
    job.run(Config::new().parallelism(1))?;
    Ok(sums.take().iter().sum())
}

fn main() -> Result<()> {
    let [_, brokers, topic] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give the brokers, and an empty topic with one partition".into());
    };
    let (kafka, mut client) = (Kafka::new(brokers), ClientConfig::new());
    client.set("bootstrap.servers", brokers);

    (0..3).try_for_each(|_| produce(&client, topic).map(drop))?;
    let (bare, job) =
        (|| consume(brokers, topic, 3 * RECORDS, |it| Ok(it.len() as u64)), || read(&kafka, topic));
    race(3 * RECORDS, ROUNDS, &[("a bare consumer", &bare), ("the source", &job)])?;

    let sink = kafka.sink(topic).messages(|_| Ok(KafkaMessage::new(VALUE)));
    race(
        RECORDS,
        ROUNDS,
        &[
            ("a bare producer", &|| produce(&client, topic)),
            ("the sink, at least once", &|| write(sink.clone())),
            ("the sink, exactly once", &|| write(sink.clone().exactly_once(topic))),
        ],
    )
}
