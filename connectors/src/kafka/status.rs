//! Derives the fetch status of each partition from the consumer's statistics.
//!
//! rdkafka passes on errors and partition ends without their topic. So only the statistics name a
//! partition that has stopped, or one whose last batches held no records to emit.

use std::collections::HashMap;
use std::time::Duration;

use rdkafka::statistics::{Partition, Statistics};

use super::Kafka;
use super::cluster::TopicPartition;
use super::log_text::Truncation;

pub const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

pub enum Status {
    /// The last fetch was answered, and every record before `position` has been polled.
    Served {
        position: i64,
        high_watermark: i64,
    },
    /// No fetch has been answered yet, or the last was refused.
    Unserved,
    Leaderless,
    /// The consumer has given up, since its position is not in the log. One of the `truncations`
    /// may say why, if it is about this `position` or that of the reader.
    Stopped {
        position: i64,
        truncations: Vec<Truncation>,
    },
}

/// The time between a consumer's statistics.
pub fn interval(kafka: &Kafka) -> Duration {
    (kafka.timeout / 8).clamp(Duration::from_millis(50), LONGEST_INTERVAL)
}

/// The status of each assigned partition. One that is about to start looks like one that has
/// stopped, so none counts as stopped unless `has_any_stopped`.
pub fn statuses(
    statistics: &Statistics,
    has_any_stopped: bool,
    truncations: &[Truncation],
) -> HashMap<TopicPartition, Status> {
    let status = |it: &Partition| match (&*it.fetch_state, it.next_offset) {
        ("none", position) if has_any_stopped => {
            Status::Stopped { position, truncations: truncations.to_vec() }
        }
        _ if it.leader < 0 => Status::Leaderless,
        // A broker that refuses a fetch gives -1 for the high watermark.
        ("active", position) if it.hi_offset >= 0 => {
            Status::Served { position, high_watermark: it.hi_offset }
        }
        _ => Status::Unserved,
    };
    assigned(statistics).map(|(topic, it)| ((topic.to_owned(), it.partition), status(it))).collect()
}

/// An upper bound of the records that were fetched but not yet polled. All partitions share one
/// queue.
pub fn queue_length(statistics: &Statistics) -> u64 {
    assigned(statistics).map(|(_, it)| it.fetchq_cnt.unsigned_abs()).max().unwrap_or(0)
}

/// The consumer lag: the offsets from the last polled record to the last stable offset, summed over
/// the partitions.
#[allow(clippy::cast_precision_loss)]
pub fn pending_records(statistics: &Statistics) -> f64 {
    let pending = assigned(statistics).filter(|(_, it)| it.ls_offset >= 0).map(|(_, it)| {
        // `app_offset` is negative until a record of the partition has been polled.
        let next = if it.app_offset >= 0 { it.app_offset } else { it.next_offset };
        (it.ls_offset - next.max(it.lo_offset)).max(0)
    });
    pending.sum::<i64>() as f64
}

fn assigned(statistics: &Statistics) -> impl Iterator<Item = (&str, &Partition)> {
    statistics.topics.iter().flat_map(|(name, topic)| {
        topic.partitions.values().filter(|it| it.desired).map(move |it| (name.as_str(), it))
    })
}
