//! A topic's history in batch mode, and the rest of it in streaming mode.

use chainfuse::connectors::kafka::KafkaSource;
use chainfuse::prelude::*;

use crate::broker::Broker;
use crate::source::Following;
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
