//! Real `kill -9`s, and a broker that goes away.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;

use chainfuse::prelude::*;
use rdkafka::Message;
use rdkafka::message::Headers;

use crate::broker::{Broker, text};
use crate::source::{Following, OFTEN};
use crate::support::{
    Sandbox, assert_contains, at, files_in, finish, folder, job, signal, sorted, wait_until,
};

const KILLS: i64 = 50;
const RECORDS_PER_LIFE: i64 = 2000;

#[test]
fn a_committed_reader_sees_every_record_exactly_once() {
    let (broker, sandbox) = (Broker::own(), Sandbox::new(env!("CARGO_BIN_EXE_relay")));
    let (input, output) = (broker.topic(4), broker.topic(3));
    let mut random = fastrand::Rng::with_seed(8);
    let start = |random: &mut fastrand::Rng| {
        sandbox.start(&format!(
            "run --brokers {} --input {input} --output {output} --checkpoint-dir saved \
             --checkpoint-interval 30ms --parallelism {} --set transaction.timeout.ms=3000",
            broker.address,
            random.usize(1..=4),
        ))
    };
    let feed = |life: i64| {
        let numbers = life * RECORDS_PER_LIFE + 1..=(life + 1) * RECORDS_PER_LIFE;
        broker.write(&input, (0..4).cycle().zip(numbers));
    };
    for life in 0..KILLS {
        let (stored, mut child) = (files_in(&sandbox.path("saved")), start(&mut random));
        // Most lives get as far as a checkpoint, and the others die while they recover.
        if life % 5 != 3 {
            wait_until(|| {
                files_in(&sandbox.path("saved")) != stored || child.try_wait().unwrap().is_some()
            });
        }
        feed(life);
        thread::sleep(Duration::from_millis(random.u64(..120)));
        if life == KILLS / 2 {
            broker.tool("stop");
            // Longer than a transaction may last.
            thread::sleep(4 * SECOND);
            broker.tool("start");
        }
        child.kill().unwrap();
        let ended = finish(child, b"");
        assert!(ended.status.is_none() || life == KILLS / 2, "life {life}: {}", ended.stderr);
    }
    let (child, total) = (start(&mut random), (KILLS + 1) * RECORDS_PER_LIFE);
    feed(KILLS);
    wait_until(|| i64::try_from(broker.read(&output).len()).unwrap() >= total);
    signal(&child, "TERM");
    let ended = finish(child, b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);

    let (mut values, mut numbers) = (Vec::<i64>::new(), BTreeMap::<_, Vec<i64>>::new());
    for message in broker.read(&output) {
        values.push(text(message.payload()).parse().unwrap());
        let number = text(message.headers().unwrap().get(0).value).parse().unwrap();
        numbers.entry(text(message.key())).or_default().push(number);
    }
    assert!(sorted(values).into_iter().eq(1..=total), "records are lost or repeated");
    for (key, numbers) in numbers {
        assert!(numbers.into_iter().eq(1..=total / 100), "the key {key} is out of order");
    }
}

#[test]
fn a_short_outage_is_waited_out_and_a_long_one_loses_nothing() {
    let (broker, saved) = (Broker::own(), folder(&[]));
    let [input, patient_topic, hasty_topic] = [1, 1, 1].map(|partitions| broker.topic(partitions));
    let kafka = broker.kafka().set("transaction.timeout.ms", "2000");
    let writing = |topic: &str, timeout| {
        let (sender, numbers) = mpsc::channel();
        let sink = kafka.clone().timeout(timeout).sink(topic).json().exactly_once(topic);
        let job = job(|env| _ = env.source(iter(numbers)).uid("in").sink(sink).uid("out"));
        let config = at(1).checkpoint_dir(saved.path().join(topic)).checkpoint_interval(OFTEN);
        (sender, job.start(config).unwrap())
    };
    let (patient, hasty) = (writing(&patient_topic, 5 * MINUTE), writing(&hasty_topic, 5 * SECOND));
    let source = |timeout| kafka.clone().timeout(timeout).source(&input).discover_every(SECOND);
    let readers = [5 * MINUTE, 5 * SECOND].map(|timeout| Following::start(at(1), source(timeout)));
    broker.write(&input, [(0, 1)]);
    for reader in &readers {
        reader.expect([1]);
    }
    for ((sender, _), topic) in [(&patient, &patient_topic), (&hasty, &hasty_topic)] {
        sender.send(1).unwrap();
        wait_until(|| broker.values(topic) == ["1"]);
    }

    broker.tool("stop");
    for (sender, _) in [&patient, &hasty] {
        sender.send(2).unwrap();
    }
    let [patient_reader, hasty_reader] = readers;
    assert_contains(hasty.1.wait().unwrap_err(), &broker.address);
    assert_contains(hasty_reader.running.wait().unwrap_err(), "no answer within the `timeout`");
    broker.tool("start");

    broker.write(&input, [(0, 2)]);
    patient_reader.expect([2]);
    let resumed = writing(&hasty_topic, MINUTE);
    for ((sender, running), topic) in [(patient, &patient_topic), (resumed, &hasty_topic)] {
        drop(sender);
        running.wait().unwrap();
        wait_until(|| broker.values(topic).len() >= 2);
        assert_eq!(broker.values(topic), ["1", "2"]);
    }
}
