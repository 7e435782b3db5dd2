//! Tells event time which partitions may have unread records, so that none of those is idle.
//!
//! The [`Ends`] that the brokers give vouch only for the records below them. Before a record beyond
//! them, any partition may have been written to, and librdkafka may serve that one later. So every
//! partition has a backlog from such a record until the next answer.

use chainfuse_core::connector::SourceOutput;

use super::KafkaRecord;
use super::probe::Ends;
use super::reading::Reading;

#[derive(Default)]
pub struct Backlogs {
    has_skipped_last_answer: bool,
}

impl Backlogs {
    /// Reports which of `readings` have come to their `ends`, and makes those their horizons.
    pub fn report(
        &mut self,
        ends: &Ends,
        readings: &mut [Reading],
        out: &mut SourceOutput<KafkaRecord>,
    ) {
        let end_of = |reading: &Reading| ends.offsets.get(&reading.partition.place).copied();
        // An answer that records have overtaken may have missed a burst. Steady traffic overtakes
        // every answer, so the second in a row has to do.
        let is_overtaken =
            readings.iter().any(|it| end_of(it).is_some_and(|end| it.partition.next > end));
        self.has_skipped_last_answer = is_overtaken && !self.has_skipped_last_answer;
        if self.has_skipped_last_answer {
            return Self::assume_all(readings, out);
        }

        let mut caught_up = Vec::new();
        for reading in readings {
            let (end, next) = (end_of(reading), reading.partition.next);
            reading.horizon = end.unwrap_or(next);
            if end.is_some_and(|end| next >= end) {
                caught_up.push(reading.number);
            } else {
                out.report_backlog(reading.number, true);
            }
        }
        // These come last, or time could pass an idle partition whose backlog is yet to be reported.
        for number in caught_up {
            out.report_caught_up(number, ends.at);
        }
    }

    /// Gives all of `readings` a backlog until the next report.
    #[cold]
    pub fn assume_all(readings: &mut [Reading], out: &mut SourceOutput<KafkaRecord>) {
        for reading in readings {
            reading.horizon = i64::MAX;
            out.report_backlog(reading.number, true);
        }
    }
}
