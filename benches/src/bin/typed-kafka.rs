//! Reads typed records with a bare consumer and as a job: `typed-kafka BROKERS REGISTRY EMPTY_TOPIC EMPTY_TOPIC`.

use chainfuse::connectors::kafka::{KafkaSink, KafkaSource};
use chainfuse::prelude::*;
use chainfuse_benches::consumer::consume;
use chainfuse_benches::race::race;

const RECORDS: u64 = 3_000_000;
const ROUNDS: usize = 5;

#[derive(Serialize, Deserialize)]
struct Order {
    id: u64,
    shop: String,
    cents: u64,
    at: Timestamp,
}

fn write(sink: KafkaSink<Order>) -> Result<()> {
    let order = |id: u64| {
        let at = Timestamp::from_millis(1_767_225_600_000 + id.cast_signed());
        Order { id, shop: format!("shop {}", id % 1000), cents: id % 9973, at }
    };
    let job = Job::build("write", |env| _ = env.source(iter(0..RECORDS)).map(order).sink(sink))?;
    Ok(job.run(Config::new().parallelism(1)).map(drop)?)
}

fn read(source: KafkaSource<Order>) -> Result<u64> {
    let sums = collect();
    let job = Job::build("read", |env| {
        let cents = env.source(source.until_latest()).map(|order| order.cents);
        cents.window_all(EndOfInput).reduce(|sum, cents| *sum += cents).sink(sums.clone());
    })?;
    job.run(Config::new().parallelism(1))?;
    Ok(sums.take().iter().sum())
}

fn main() -> Result<()> {
    let [_, brokers, registry, json, avro] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(
            "give the brokers, a schema registry, and two empty topics with one partition".into()
        );
    };
    let (kafka, registry) = (Kafka::new(brokers), SchemaRegistry::new(registry));
    write(kafka.sink(json).json())?;
    write(kafka.sink(avro).avro(&registry))?;

    let parse = |bytes: &[u8]| Ok(serde_json::from_slice::<Order>(bytes)?);
    race(
        RECORDS,
        ROUNDS,
        &[
            ("a bare consumer, serde_json", &|| {
                consume(brokers, json, RECORDS, |it| Ok(parse(it)?.cents))
            }),
            ("decode, serde_json", &|| read(kafka.source(json).decode(parse))),
            ("json", &|| read(kafka.source(json).json())),
        ],
    )?;
    let bare = || consume(brokers, avro, RECORDS, |it| Ok(registry.decode::<Order>(it)?.cents));
    race(
        RECORDS,
        ROUNDS,
        &[("a bare consumer, Avro", &bare), ("avro", &|| read(kafka.source(avro).avro(&registry)))],
    )
}
