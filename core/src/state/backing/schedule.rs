//! When a store looks at the budget.

use std::time::Instant;

/// The bytes that a record is expected to add at first. That is far too many, so the first measurements come after
/// few records, and do not rest on the first chunk alone.
const FIRST_GROWTH: usize = 1 << 20;

/// Has a store look at the budget at a deadline, or as soon as it has grown to a ceiling.
///
/// With a deadline alone, the overrun would be whatever the machine can allocate in that time. Measuring is too slow
/// for every chunk, so the size between measurements is extrapolated from the growth so far. Only a burst after a
/// calm is left to the deadline.
pub struct Schedule {
    deadline: Instant,
    ceiling: usize,
    /// The size at the last measurement, and the records since then.
    size: usize,
    records: usize,
    /// The bytes that a record is expected to add.
    growth: usize,
}

impl Schedule {
    /// For an empty store. It is due at once.
    pub fn new(now: Instant) -> Self {
        Self { deadline: now, ceiling: 0, size: 0, records: 0, growth: FIRST_GROWTH }
    }

    /// The size that the store is expected to have after so many more `records`.
    pub fn extrapolate(&mut self, records: usize) -> usize {
        self.records += records;
        self.size.saturating_add(self.records.saturating_mul(self.growth))
    }

    /// Notes the `size` that has been measured. The expected growth falls by half at most, since sizes are estimates.
    pub fn correct(&mut self, size: usize) {
        if let Some(growth) = size.saturating_sub(self.size).checked_div(self.records) {
            self.growth = growth.max(self.growth / 2);
        }
        (self.size, self.records) = (size, 0);
    }

    pub fn is_due(&self, now: Instant, size: usize) -> bool {
        now >= self.deadline || size >= self.ceiling
    }

    /// Waits for the `deadline`, or for a store of that `size` to grow by `slack` bytes.
    pub fn restart(&mut self, deadline: Instant, size: usize, slack: usize) {
        (self.deadline, self.size, self.ceiling) = (deadline, size, size.saturating_add(slack));
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;
    use crate::time::DAY;

    const SLACK: usize = 8 << 20;

    /// Feeds a store chunks of so many records and bytes while the clock stands still. Returns how often it was measured,
    /// and the most that it grew by without a look at the budget.
    fn simulate(chunks: impl Iterator<Item = (usize, usize)>) -> (usize, usize) {
        let now = Instant::now();
        let (mut schedule, mut size, mut measurements, mut most) = (Schedule::new(now), 0, 0, 0);
        for (records, bytes) in chunks {
            size += bytes;
            most = most.max(size);
            let expected = schedule.extrapolate(records);
            if schedule.is_due(now, expected) {
                measurements += 1;
                schedule.correct(size);
                if schedule.is_due(now, size) {
                    size = 0;
                    schedule.restart(now + DAY, size, SLACK);
                }
            }
        }
        (measurements, most)
    }

    /// Chunks grow from one record, some are empty, and the first few add nothing.
    #[test]
    fn growth_is_noticed_however_little_time_it_takes() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let least = 1 << random.u32(4..12);
            let (_, most) = simulate((0..5000).map(|chunk| {
                let records = random.usize(..=1 << chunk.min(10));
                (records, if chunk < 3 { 0 } else { records * random.usize(least..2 * least) })
            }));
            assert!(most < 2 * (SLACK + 1024 * least), "seed {seed}: {most}");
        }
    }

    #[test]
    fn a_store_that_has_stopped_growing_is_seldom_measured() {
        let (measurements, _) =
            simulate(repeat_n((1, SLACK), 10).chain(repeat_n((1024, 0), 100_000)));
        assert!(measurements < 50, "{measurements}");
    }
}
