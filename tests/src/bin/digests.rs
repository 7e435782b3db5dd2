//! Digests the numbers of a Kafka topic by key, in several ways that all depend on their order.
//!
//! Each number is also its record's time, and its last two digits are its key.

use std::path::PathBuf;

use chainfuse::prelude::*;

/// How far a number may be behind a higher one of its partition.
const DISORDER: Duration = Duration::from_millis(300);

#[allow(clippy::needless_pass_by_value)]
fn decode(record: KafkaRecord) -> (i64, i64) {
    let number: i64 = String::from_utf8(record.value.unwrap()).unwrap().parse().unwrap();
    (number % 100, number)
}

fn mix(digest: &mut i64, (_, number): (i64, i64)) {
    *digest = digest.wrapping_mul(31).wrapping_add(number);
}

#[operator(uid = "running")]
fn running(record: (i64, i64), #[state] digest: &mut Value<i64>) -> String {
    let digest = digest.or_default();
    mix(digest, record);
    format!("running {} {digest}", record.0)
}

/// Reports on each second from a key's first until time ends, even if it has no record.
#[derive(Clone)]
struct Ticker;

#[operator(uid = "ticker")]
impl Ticker {
    #[input]
    fn note(
        record: (i64, i64),
        #[state] seconds: &mut Map<Timestamp, i64>,
        timers: &mut EventTimers,
    ) {
        let end = Timestamp::from_millis(record.1 / 1000 * 1000 + 999);
        mix(seconds.entry(end).or_default(), record);
        timers.set(end);
    }

    #[timer(event_time)]
    fn report(
        end: Timestamp,
        #[key] key: &i64,
        #[state] seconds: &mut Map<Timestamp, i64>,
        timers: &mut EventTimers,
        context: &Context,
    ) -> String {
        if context.watermark() < Timestamp::MAX {
            timers.set(end + SECOND);
        }
        format!("tick {key} {} {}", end.as_millis() / 1000, seconds.remove(&end).unwrap_or(0))
    }
}

#[derive(clap::Args)]
struct Args {
    #[arg(long)]
    brokers: String,
    #[arg(long)]
    input: String,
    #[arg(long)]
    output: PathBuf,
    /// Ends with the records that are there.
    #[arg(long)]
    bounded: bool,
    /// Derives event time after decoding, rather than in the source.
    #[arg(long)]
    time_in_payload: bool,
    /// The parallelism of the operator that decodes, if it is not the job's.
    #[arg(long)]
    decoders: Option<usize>,
}

#[job]
fn digests(env: &Env, Args { brokers, input, output, bounded, time_in_payload, decoders }: Args) {
    let source = Kafka::new(brokers).source(input);
    let source = if bounded { source.until_latest() } else { source };
    let watermarks = Watermarks::bounded(DISORDER);
    let decoded = |records: BoxStream<KafkaRecord>| match decoders {
        Some(decoders) => records.map(decode).parallelism(decoders).boxed(),
        None => records.map(decode).boxed(),
    };
    let records = if time_in_payload {
        decoded(env.source(source).uid("input").boxed())
            .event_time(|record| Timestamp::from_millis(record.1), watermarks)
            .boxed()
    } else {
        decoded(env.source(source.watermarks(watermarks)).uid("input").boxed())
    };

    let keyed = || records.clone().key_by(|record| &record.0);
    let sevens = keyed().window(Count::tumbling(7)).fold(0, mix).uid("sevens");
    let seconds = keyed().window(Tumbling::event_time(SECOND)).fold(0, mix).uid("seconds");
    (keyed().apply(running()))
        .union(keyed().apply(Ticker))
        .union(sevens.map(|seven| format!("seven {} {}", seven.key, seven.value)))
        .union(seconds.map(|Windowed { key, window, value }| {
            format!("second {key} {} {value}", window.start().as_millis() / 1000)
        }))
        .sink(file_sink(output).lines())
        .uid("output");
}

fn main() -> ExitCode {
    chainfuse::main()
}
