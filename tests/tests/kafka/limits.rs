//! Topics that take less than the producer would put in a batch.

use chainfuse::Error;
use chainfuse::prelude::*;
use rdkafka::Message;

use crate::broker::{Broker, unique};
use crate::support::{assert_contains, at, folder, job, run, wait_until};

fn limited(broker: &Broker, bytes: &str) -> String {
    let topic = unique();
    broker.create_with(&topic, 1, &[("max.message.bytes", bytes)]);
    topic
}

fn write(
    kafka: &Kafka,
    topic: &str,
    is_exact: bool,
    messages: Vec<KafkaMessage>,
) -> Result<(), Error> {
    let (sink, saved) = (kafka.sink(topic).messages(Ok), folder(&[]));
    let job = job(|env| match env.source(iter(messages)) {
        messages if is_exact => _ = messages.sink(sink.exactly_once(unique())).uid("out"),
        messages => _ = messages.sink(sink),
    });
    run(job, at(1).checkpoint_dir(saved.path())).map(drop)
}

#[test]
fn small_messages_arrive_in_order_whatever_their_topics_take() {
    let broker = Broker::shared();
    let values: Vec<_> = (0..1000).map(|number| format!("{number:0200}")).collect();
    for is_exact in [false, true] {
        let [own, other] = ["50000", "2000"].map(|bytes| limited(&broker, bytes));
        let to_own = values.iter().map(|value| KafkaMessage::new(&**value));
        let to_other = to_own.clone().map(|message| message.topic(&other));
        write(&broker.kafka(), &own, is_exact, to_own.chain(to_other).collect()).unwrap();
        for topic in [&own, &other] {
            wait_until(|| broker.read(topic).len() >= values.len());
            assert_eq!(broker.values(topic), values);
        }
    }
}

#[test]
fn a_message_is_taken_up_to_the_last_byte_and_named_beyond_that() {
    let broker = Broker::shared();
    // The batch's header has 61 bytes, and this record 20 beside its value.
    let of_size =
        |bytes: usize| KafkaMessage::new(vec![0; bytes - 81]).key("order-7").header("a", "b");
    for is_exact in [false, true] {
        let topic = limited(&broker, "5000");
        let error = write(&broker.kafka(), &topic, is_exact, vec![of_size(5001)]).unwrap_err();
        assert_contains(&error, "the message of 5001 bytes with the key \"order-7\"");
        assert_contains(&error, &format!("the topic {topic:?}, whose `max.message.bytes` is 5000"));
        write(&broker.kafka(), &topic, is_exact, vec![of_size(5000)]).unwrap();
        wait_until(|| broker.read(&topic).len() == 1);
    }
}

#[test]
fn a_compressed_message_is_judged_by_the_broker() {
    let broker = Broker::shared();
    let (kafka, mut noise) = (broker.kafka().set("compression.type", "zstd"), vec![0; 20_000]);
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for is_exact in [false, true] {
        let topic = limited(&broker, "5000");
        let zeros = vec![0; noise.len()];
        write(&kafka, &topic, is_exact, vec![KafkaMessage::new(&*zeros)]).unwrap();
        wait_until(|| broker.read(&topic).iter().any(|it| it.payload() == Some(&zeros)));
        let large = KafkaMessage::new(&*noise).key("order-7");
        let error = write(&kafka, &topic, is_exact, vec![large]).unwrap_err();
        assert_contains(&error, "with the key \"order-7\"");
        assert_contains(&error, &format!("is too large for the topic {topic:?}"));
    }
}

#[test]
fn a_cluster_that_does_not_tell_its_limits_is_written_to() {
    let (broker, _mock) = Broker::mock(&[("sales", 1)]);
    write(&broker.kafka(), "sales", false, vec![KafkaMessage::new("1")]).unwrap();
    assert_eq!(broker.values("sales"), ["1"]);
}
