//! What a job says of the late records of a window or a join.

use super::boxed::BoxStream;
use super::node::{Node, Runs};
use crate::Record;
use crate::chain::Logic;
use crate::operator::InOrder;
use crate::operator::join::{AsOfJoin, IntervalJoin};
use crate::operator::window::WindowOperator;

/// An operator whose only side output is its late records.
#[diagnostic::on_unimplemented(
    message = "only a window, a join, `sort_by_time` and `deduplicate` have late records"
)]
pub trait HasLate {}

impl<T, F, S, W> HasLate for WindowOperator<T, F, S, W> {}
impl<A, B, SA, SB, F, U, const LEFT: bool, const RIGHT: bool> HasLate
    for IntervalJoin<A, B, SA, SB, F, U, LEFT, RIGHT>
{
}
impl<A, B, SA, SB, F, U> HasLate for AsOfJoin<A, B, SA, SB, F, U> {}
impl<T, S, const DEDUPLICATES: bool> HasLate for InOrder<T, S, DEDUPLICATES> {}

impl<Up, L: HasLate + Logic<Sides = (T,)>, T: Record, Set> Node<Up, Runs<L>, Set> {
    /// Returns this stream, and the records that came too late for its window, join or sort. Those of
    /// a join are each [`Either`](crate::operator::join::Either) of its first input or of its second.
    #[track_caller]
    pub fn split_late(self) -> (Self, BoxStream<T>) {
        self.drop_late().split_sides()
    }

    /// Lets its window, join or sort drop late records, and only count them. Without this or
    /// [`split_late`](Self::split_late) they are logged, and fail the job when its input ends.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let seconds = iter([1, 120, 2]).event_time(|s| Timestamp::from_millis(1000 * s), Watermarks::bounded(SECOND));
    /// let job = Job::build("minutes", |env| {
    ///     env.source(seconds).window_all(Tumbling::event_time(MINUTE)).count().drop_late().discard();
    /// })?;
    /// assert_eq!(job.run(Config::new())?.late_records, 1);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    pub fn drop_late(self) -> Self {
        self.with_semantics(|semantics| semantics.accepts_late = true)
    }
}
