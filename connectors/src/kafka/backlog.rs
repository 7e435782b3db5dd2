//! Reports which partitions may have unread records, so that none of those is marked idle and the
//! watermark does not pass them.
//!
//! The [`EndOffsets`] that the brokers give cover only the records below them. When a record beyond
//! them arrives, any other partition may have been written to earlier, and librdkafka may serve
//! that one later. So every partition counts as having a backlog from such a record until the next
//! answer.

use chainfuse_core::connector::SourceOutput;

use super::probe::EndOffsets;
use super::state::PartitionState;

#[derive(Default)]
pub struct Backlogs {
    has_skipped_last_answer: bool,
}

impl Backlogs {
    /// Reports which partitions have been read up to their `ends`, and makes those offsets their
    /// horizons.
    pub fn report<T>(
        &mut self,
        ends: &EndOffsets,
        states: &mut [PartitionState],
        out: &mut SourceOutput<T>,
    ) {
        let end_of = |state: &PartitionState| ends.offsets.get(&state.split.id).copied();
        // If the reader is already past an end offset, the answer is stale and may have missed a
        // burst, so it is skipped. Steady traffic makes every answer stale, so never two in a row
        // are.
        let is_overtaken =
            states.iter().any(|it| end_of(it).is_some_and(|end| it.split.next > end));
        self.has_skipped_last_answer = is_overtaken && !self.has_skipped_last_answer;
        if self.has_skipped_last_answer {
            return Self::assume_all(states, out);
        }

        let mut caught_up = Vec::new();
        for state in states {
            let (end, next) = (end_of(state), state.split.next);
            state.horizon = end.unwrap_or(next);
            if end.is_some_and(|end| next >= end) {
                caught_up.push(state.number);
            } else {
                out.report_backlog(state.number, true);
            }
        }
        // These come last, or time could pass an idle partition whose backlog is yet to be
        // reported.
        for number in caught_up {
            out.report_caught_up(number, ends.at);
        }
    }

    /// Reports a backlog for every partition, until the next answer.
    #[cold]
    pub fn assume_all<T>(states: &mut [PartitionState], out: &mut SourceOutput<T>) {
        for state in states {
            state.horizon = i64::MAX;
            out.report_backlog(state.number, true);
        }
    }
}
