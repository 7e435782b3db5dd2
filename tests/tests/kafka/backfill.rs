//! History from a topic or from files, and then the topic as it goes on.

use chainfuse::connectors::kafka::KafkaSource;
use chainfuse::prelude::*;

use crate::broker::Broker;
use crate::source::{Following, number};
use crate::support::{at, folder, output};

/// The number of records in each second.
fn counts(env: &Env, source: KafkaSource, idle_after: Option<Duration>) -> BoxStream<i64> {
    let watermarks = Watermarks::bounded(Duration::ZERO);
    let watermarks = idle_after.into_iter().fold(watermarks, Watermarks::idle_after);
    let records = env.source(source.watermarks(watermarks)).uid("in").map(drop);
    let counts = records.window_all(Tumbling::event_time(SECOND)).count().uid("count");
    counts.map(|count| count.value.cast_signed()).boxed()
}

#[test]
fn the_slowest_partition_sets_the_seam_and_an_empty_one_counts_unless_it_may_be_idle() {
    let broker = Broker::shared();
    for (parallelism, idle_after) in [(1, None), (2, None), (1, Some(HOUR)), (2, Some(HOUR))] {
        let (topic, saved) = (broker.topic(3), folder(&[]));
        let (source, saved) = (broker.kafka().source(&topic), saved.path().join("saved"));
        broker.write(&topic, [(0, 100), (0, 1500), (1, 200), (1, 1100), (1, 5000)]);
        let backfill = at(parallelism).mode(Mode::Batch).savepoint(&saved);
        let history =
            output(backfill, |env| counts(env, source.clone().until_latest(), idle_after));
        let (early, late) = [2, 3, 4].split_at(idle_after.iter().len());
        assert_eq!(history.unwrap(), early);

        broker.write(&topic, [(0, 1600), (2, 2000), (2, 2001), (2, 2002), (2, 2003)]);
        broker.write(&topic, [(0, 5000), (1, 5001), (2, 5000)]);
        let live = Following::of(at(3).restore_from(&saved), |env| counts(env, source, idle_after));
        live.expect(late.iter().copied());
        assert_eq!(live.stop().late_records, 0);
    }
}

#[test]
fn a_topic_follows_files_with_one_watermark_also_across_a_restore() {
    let (broker, history) = (Broker::shared(), folder(&[("in/a", b"100\n1100\n1200\n")]));
    let topic = broker.topic(2);
    for (parallelism, live, expected) in
        [(2, [(0, 1300), (1, 1400)], 1), (1, [(0, 2000), (1, 2000)], 4)]
    {
        broker.write(&topic, live);
        let counts =
            Following::of(at(parallelism).checkpoint_dir(history.path().join("saved")), |env| {
                let live = broker.kafka().source(&topic).try_map(|record| Ok(number(record)));
                let all = files(history.path().join("in")).json_lines().followed_by(live);
                let all = all.event_time(
                    |n| Timestamp::from_millis(*n),
                    Watermarks::bounded(Duration::ZERO),
                );
                let counts =
                    env.source(all).uid("in").window_all(Tumbling::event_time(SECOND)).count();
                counts.uid("count").map(|count| count.value.cast_signed()).boxed()
            });
        counts.expect([expected]);
        assert_eq!(counts.stop().late_records, 0);
    }
}
