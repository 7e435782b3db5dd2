//! Topics that are deleted and created again, and logs that are truncated.

use std::fs::{self, File};
use std::ops::Range;
use std::thread;

use chainfuse::connectors::kafka::KafkaSource;
use chainfuse::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use crate::broker::Broker;
use crate::source::{Following, numbers, spread};
use crate::stored::numbers_from;
use crate::support::{assert_contains, at, files_in, folder};

fn saving(saved: &TempDir) -> Config {
    at(2).checkpoint_dir(saved.path())
}

/// Checks all `cases` at once, since each mostly waits.
fn side_by_side<C: Send>(cases: impl IntoIterator<Item = C>, check: impl Fn(C) + Sync) {
    thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(|| check(case))));
}

/// The checkpoint of a job that has read `expected`.
fn stopped_after(source: &KafkaSource, expected: Range<i64>) -> TempDir {
    let saved = folder(&[]);
    let following = Following::start(saving(&saved), source.clone());
    following.expect(expected);
    following.stop();
    saved
}

/// A job that fails at a loss, and one that skips it.
fn strict_and_lenient(source: &KafkaSource) -> [Following; 2] {
    [source.clone(), source.clone().skip_lost_records()].map(|it| Following::start(at(1), it))
}

#[test]
fn a_topic_that_is_created_again_while_the_job_is_down_is_named_or_read_from_its_start() {
    let broker = Broker::shared();
    // More records than before, as many, fewer, and in other numbers of partitions.
    side_by_side(
        [(2, 100..120), (2, 100..106), (1, 100..102), (3, 100..120)],
        |(partitions, new)| {
            let topic = broker.topic(2);
            broker.write(&topic, spread(1..7, 2));
            let source = broker.kafka().source(&topic);
            let saved = stopped_after(&source, 1..7);
            broker.recreate(&topic, partitions);
            broker.write(&topic, spread(new.clone(), partitions));

            let cause = format!("the Kafka topic {topic:?} was deleted and created again");
            let error = Following::start(saving(&saved), source.clone()).failure();
            assert_contains(&error, &cause);
            assert_contains(&error, "`skip_lost_records`");
            assert_contains(
                numbers(saving(&saved), source.clone().until_latest()).unwrap_err(),
                &cause,
            );

            let following = Following::start(saving(&saved), source.clone().skip_lost_records());
            following.expect(new);
            following.stop();
            broker.write(&topic, [(0, 200)]);
            assert_eq!(numbers(saving(&saved), source.until_latest()).unwrap(), [200]);
        },
    );
}

#[test]
fn a_topic_that_is_created_again_while_the_job_runs_is_named_or_read_from_its_start() {
    let broker = Broker::shared();
    let [topic, other] = [1, 1].map(|partitions| broker.topic(partitions));
    broker.write(&topic, spread(1..4, 1));
    broker.write(&other, spread(4..6, 1));
    let source = broker.kafka().source(&topic).and_topic(&other).discover_every(HOUR);
    let [strict, lenient] = strict_and_lenient(&source);
    strict.expect(1..6);
    lenient.expect(1..6);

    broker.recreate(&topic, 1);
    broker.write(&topic, spread(100..110, 1));
    assert_contains(strict.failure(), &format!("{topic:?} was deleted and created again"));
    lenient.expect(100..110);
    broker.write(&other, [(0, 6)]);
    lenient.expect([6]);
    lenient.stop();
}

#[test]
fn a_truncated_log_is_named_or_read_on_from_the_cut() {
    let broker = Broker::own();
    let [topic, intact] = [1, 1].map(|partitions| broker.topic(partitions));
    let segment = broker.log_folder(&topic).join(format!("{:020}.log", 0));
    broker.write(&topic, spread(1..4, 1));
    let length = fs::metadata(&segment).unwrap().len();
    broker.write(&topic, spread(4..7, 1));
    // Its position is the same as that of the other.
    broker.write(&intact, spread(7..13, 1));
    let source = broker.kafka().source(&topic).and_topic(&intact);
    let saved = stopped_after(&source, 1..13);
    let [strict, lenient] = strict_and_lenient(&source);
    strict.expect(1..13);
    lenient.expect(1..13);

    // What a power cut does. The broker builds the indexes again.
    broker.tool("stop");
    File::options().write(true).open(&segment).unwrap().set_len(length).unwrap();
    for file in files_in(&broker.log_folder(&topic)) {
        if file.extension().is_some_and(|it| it == "index" || it == "timeindex") {
            fs::remove_file(file).unwrap();
        }
    }
    broker.tool("start");
    broker.write(&topic, spread(100..110, 1));

    let cause = format!("partition 0 of the Kafka topic {topic:?} was truncated to offset 3");
    assert_contains(strict.failure(), &cause);
    assert_contains(Following::start(saving(&saved), source.clone()).failure(), &cause);
    for job in [lenient, Following::start(saving(&saved), source.skip_lost_records())] {
        job.expect(100..110);
        job.stop();
    }
}

#[test]
fn a_position_or_an_end_beyond_the_log_is_named_and_skipping_it_repeats_nothing() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    broker.write(&topic, spread(1..6, 1));
    let source = broker.kafka().source(&topic).until_latest();
    side_by_side([(8, None, 0..0), (8, Some(9), 0..0), (3, Some(9), 4..6)], |(next, end, left)| {
        let positions = json!([{ "place": [topic, 0], "next": next, "end": end }]);
        let error = numbers_from(source.clone(), positions.clone()).unwrap_err();
        assert_contains(
            error,
            &format!("partition 0 of the Kafka topic {topic:?} ends at offset 5"),
        );
        let read = numbers_from(source.clone().skip_lost_records(), positions).unwrap();
        assert_eq!(read, left.collect::<Vec<_>>());
    });
}
