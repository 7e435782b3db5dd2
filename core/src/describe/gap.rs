//! The range of an interval join.

use std::ops::{Bound, RangeBounds};
use std::time::Duration;

use crate::operator::window::InvalidWindow;
use crate::time::millis;

/// One end of the range of an interval join: a [`Duration`], or milliseconds, which may be negative.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no length of time",
    note = "write the range in milliseconds, as `-1000..=5000`, or in `Duration`s, as `Duration::ZERO..=5 * SECOND`"
)]
pub trait GapEnd {
    /// `None` unless it is a whole number of them.
    #[doc(hidden)]
    fn millis(&self) -> Option<i64>;
}

impl GapEnd for i64 {
    fn millis(&self) -> Option<i64> {
        Some(*self)
    }
}

impl GapEnd for Duration {
    fn millis(&self) -> Option<i64> {
        self.subsec_nanos().is_multiple_of(1_000_000).then(|| millis(*self))
    }
}

/// The least and the most milliseconds in `gap`. As in Flink, it may be empty because its ends are excluded.
pub(super) fn inclusive<End: GapEnd>(
    gap: &impl RangeBounds<End>,
) -> Result<(i64, i64), InvalidWindow> {
    let end = |bound: Bound<&End>| match bound {
        Bound::Included(end) | Bound::Excluded(end) => Ok((
            end.millis().ok_or(InvalidWindow::FractionalGap)?,
            matches!(bound, Bound::Excluded(_)),
        )),
        Bound::Unbounded => Err(InvalidWindow::UnboundedGap),
    };
    let ((least, lacks_least), (most, lacks_most)) =
        (end(gap.start_bound())?, end(gap.end_bound())?);
    if least > most {
        return Err(InvalidWindow::ReversedGap(least, most));
    }
    Ok((least.saturating_add(lacks_least.into()), most.saturating_sub(lacks_most.into())))
}
