//! Detects lost records (retention, a truncated log, a recreated topic), and finds the offset to
//! read on from.

use chainfuse_core::Result;

use super::cluster::Cluster;
use super::log_text::Truncation;
use super::partition::Partition;
use super::subscription::Subscription;

/// Compares positions with the logs as they are now. A loss fails the job unless
/// `skip_lost_records` is set.
pub struct LossCheck<'a> {
    source: &'a Subscription,
    cluster: Cluster,
}

impl<'a> LossCheck<'a> {
    pub fn connect(source: &'a Subscription) -> Result<Self> {
        // The true end of a log lies beyond its open transactions.
        let kafka = source.kafka.clone().set("isolation.level", "read_uncommitted");
        Ok(Self { source, cluster: Cluster::connect(&kafka, None)? })
    }

    /// Checks that the position and the end of `partition` still lie in its log. If not, it fails,
    /// or with `skip_lost_records` moves them there and returns `true`.
    pub fn reposition(
        &self,
        partition: &mut Partition,
        truncation: Option<Truncation>,
    ) -> Result<bool> {
        let asked = std::slice::from_ref(&partition.id);
        let (earliest, latest) = (self.cluster.earliest(asked)?[0], self.cluster.latest(asked)?[0]);
        let Partition { id: (topic, number), next, end, .. } = &*partition;
        let (name, next) = (format!("partition {number} of the Kafka topic {topic:?}"), *next);
        let (loss, resumption) = match (truncation.map(|it| it.cut), *end) {
            _ if next < earliest => {
                let lost = format!("offsets {next} to {} of {name}", earliest - 1);
                (format!("{lost} were deleted, as by retention, before they were read"), earliest)
            }
            (Some(Some(cut)), _) if cut < next => (
                format!("{name} was truncated to offset {cut} after it had been read up to {next}"),
                cut.max(earliest),
            ),
            (Some(None), _) => (
                format!("{name} was truncated after it had been read up to offset {next}"),
                next.min(latest),
            ),
            _ if next > latest => {
                let loss = format!("{name} ends at offset {latest}, before the position {next}");
                (format!("{loss}; was it truncated, or deleted and created again?"), latest)
            }
            (_, Some(end)) if end > latest => {
                (format!("{name} ends at offset {latest}, and was truncated from {end}"), next)
            }
            _ => return Ok(false),
        };
        skip(self.source, &loss, format_args!("offset {resumption}"))?;
        partition.end = partition.end.map(|end| end.min(latest));
        if resumption != next || truncation.is_some() {
            (partition.next, partition.leader_epoch) = (resumption, None);
        }
        Ok(true)
    }
}

/// Handles a topic that was deleted and created again. It fails, or with `skip_lost_records`
/// returns the new partitions, each at its earliest offset.
pub fn start_over(source: &Subscription, topic: &str) -> Result<Vec<Partition>> {
    let loss = format!(
        "the Kafka topic {topic:?} was deleted and created again, or is on another cluster, \
         so what was unread in the old one is lost"
    );
    skip(source, &loss, format_args!("the start of the new one"))?;
    let cluster = Cluster::connect(&source.kafka, None)?;
    let partitions = cluster.partitions(topic)?;
    source.splits_from(&cluster, &partitions, cluster.earliest(&partitions)?)
}

fn skip(source: &Subscription, loss: &str, resumption: std::fmt::Arguments<'_>) -> Result<()> {
    if !source.skips_lost_records {
        return Err(format!("{loss}\nhelp: `skip_lost_records` reads on from {resumption}").into());
    }
    tracing::warn!("{loss}; reading on from {resumption}");
    Ok(())
}
