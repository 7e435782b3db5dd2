//! Copies one Kafka topic to another, and numbers the records of each key.

use chainfuse::prelude::*;

#[operator(uid = "number")]
fn number(record: KafkaRecord, #[state] count: &mut Value<u64>) -> KafkaMessage {
    let count = count.or_default();
    *count += 1;
    KafkaMessage::from(record).header("number", count.to_string())
}

#[derive(clap::Args)]
struct Args {
    #[arg(long)]
    brokers: String,
    #[arg(long)]
    input: String,
    #[arg(long)]
    output: String,
    /// A client property, as name=value.
    #[arg(long)]
    set: Vec<String>,
}

#[job]
fn relay(env: &Env, Args { brokers, input, output, set }: Args) {
    let properties = set.iter().filter_map(|property| property.split_once('='));
    let kafka = properties.fold(Kafka::new(brokers), |kafka, (name, value)| kafka.set(name, value));
    env.source(kafka.source(&input).group(input))
        .uid("input")
        .key_by(|record| &record.key)
        .apply(number())
        .sink(kafka.sink(&output).messages(Ok).exactly_once(output))
        .uid("output");
}

fn main() -> ExitCode {
    chainfuse::main()
}
