//! Days, weeks and months as the clocks of one time zone have them.

use std::collections::BTreeMap;
use std::iter;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

use super::aligned::AlignedWindows;
use super::key_windows::Layout;
use super::slicing::Grid;
use super::{Assigner, Domain, InvalidWindow, NotMerging, TimeWindows, Window, WindowFunction};
use crate::time::zone_named;
use crate::{Key, Record, Timestamp};

/// Periods are told apart up to so many milliseconds from the epoch, which is the year 9892. The outermost have no end.
const RANGE: i64 = 250_000_000_000_000;

/// Windows of event time from one local midnight to another, however the clocks change in between.
///
/// ```
/// # use chainfuse::prelude::*;
/// let mut days = Harness::new(|visits: BoxStream<()>| {
///     let days = visits.window_all(Calendar::days("America/New_York")).count();
///     days.map(|day| day.window.end() - day.window.start())
/// })?;
/// days.push("2025-03-09T12:00:00-04:00".parse()?, ())?;
/// days.finish()?;
/// assert_eq!(days.take_output(), [23 * HOUR]);
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Calendar(Result<Periods, String>);

impl Calendar {
    /// The days in the `zone` of that name, such as `Europe/Berlin` or `UTC`.
    pub fn days(zone: impl AsRef<str>) -> Self {
        Self::new(Unit::Day, zone.as_ref())
    }

    /// Its weeks, which start on Mondays.
    pub fn weeks(zone: impl AsRef<str>) -> Self {
        Self::new(Unit::Week, zone.as_ref())
    }

    /// Its months.
    pub fn months(zone: impl AsRef<str>) -> Self {
        Self::new(Unit::Month, zone.as_ref())
    }

    fn new(unit: Unit, name: &str) -> Self {
        Self(zone_named(name).map(|zone| Periods { unit, zone: interned(zone) }))
    }

    /// A job with an unknown zone is refused, so what stands in for that never runs.
    fn grid(&self) -> Grid {
        let stand_in = || Periods { unit: Unit::Day, zone: interned(TimeZone::UTC) };
        Grid::Local(self.0.as_ref().map_or_else(|_| stand_in(), |periods| *periods))
    }
}

impl<T: Record> Assigner<T> for Calendar {
    type Windowing<K: Key, F: WindowFunction<T, K>> = AlignedWindows<T, K, F>;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        self.0.clone().map(|_| Domain::Event).map_err(InvalidWindow::Zone)
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        AlignedWindows::new(self.grid())
    }
}

impl TimeWindows for Calendar {
    fn layout(&self) -> Layout {
        Layout::Grid(self.grid())
    }
}

impl NotMerging for Calendar {}

/// Each zone is kept once and for good, so that a [`Grid`] can be copied.
fn interned(zone: TimeZone) -> &'static TimeZone {
    static ZONES: Mutex<BTreeMap<String, &'static TimeZone>> = Mutex::new(BTreeMap::new());
    let name = zone.iana_name().unwrap_or_default().to_owned();
    ZONES.lock().entry(name).or_insert_with(|| Box::leak(Box::new(zone)))
}

#[derive(Debug, Clone, Copy, derive_more::Display)]
enum Unit {
    #[display("days")]
    Day,
    #[display("weeks")]
    Week,
    #[display("months")]
    Month,
}

/// The periods of one unit in one zone. They follow each other without a gap.
#[derive(Debug, Clone, Copy, derive_more::Display)]
#[display("{unit} in {}", zone.iana_name().unwrap_or_default())]
pub struct Periods {
    unit: Unit,
    zone: &'static TimeZone,
}

impl Periods {
    #[inline(never)]
    pub(super) fn holding(self, time: Timestamp) -> Window {
        let millis = time.as_millis().clamp(-RANGE, RANGE);
        let (start, end) = self.around(millis).expect("the range lies within that of jiff");
        Window {
            start: if start <= -RANGE { Timestamp::MIN } else { Timestamp::from_millis(start) },
            end: if end > RANGE { Timestamp::MAX } else { Timestamp::from_millis(end) },
        }
    }

    fn around(self, millis: i64) -> Option<(i64, i64)> {
        let date = self.zone.to_datetime(jiff::Timestamp::from_millisecond(millis).ok()?).date();
        let (first, length) = match self.unit {
            Unit::Day => (date, 1.day()),
            Unit::Week => (date - date.weekday().to_monday_zero_offset().days(), 1.week()),
            Unit::Month => (date.first_of_month(), 1.month()),
        };
        // Clocks that are put back across midnight show a date again whose period has ended.
        let mut starts = iter::successors(Some(first), |first| first.checked_add(length).ok())
            .map(|first| self.start_of(first));
        let mut period = (starts.next()??, starts.next()??);
        while period.1 <= millis {
            period = (period.1, starts.next()??);
        }
        Some(period)
    }

    /// The first moment at which the clocks show `date`, or a later one if they skip it.
    fn start_of(self, date: Date) -> Option<i64> {
        let midnight = self.zone.to_ambiguous_timestamp(date.into());
        let earlier = midnight.earlier().ok()?;
        let is_skipped = self.zone.to_datetime(earlier).date() < date;
        let start =
            if is_skipped { self.zone.following(earlier).next()?.timestamp() } else { earlier };
        Some(start.as_millisecond())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These zones have skipped midnight, gone back across it, moved by half an hour, or left out a day.
    #[test]
    fn periods_tile_time_around_every_change_of_the_clocks() {
        for name in [
            "America/Toronto",
            "America/St_Johns",
            "America/Havana",
            "Australia/Lord_Howe",
            "Pacific/Apia",
        ] {
            let zone = interned(zone_named(name).unwrap());
            let changes = zone
                .following(jiff::Timestamp::MIN)
                .take(250)
                .map(|it| it.timestamp().as_millisecond());
            for change in changes.chain([-RANGE, RANGE]) {
                for unit in [Unit::Day, Unit::Week, Unit::Month] {
                    for minutes in [-1500, -61, -30, -1, 0, 1, 30, 59, 60, 1500] {
                        let (periods, time) = (
                            Periods { unit, zone },
                            Timestamp::from_millis(change + 60_000 * minutes),
                        );
                        let window = periods.holding(time);
                        assert!(window.contains(time), "{name} {time}");
                        assert_eq!(
                            [window.start, window.last()].map(|it| periods.holding(it)),
                            [window; 2]
                        );
                    }
                }
            }
        }
    }
}
