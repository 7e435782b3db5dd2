//! When a store looks at the budget.

use std::time::Instant;

/// A chunk is taken to add at least so many bytes, so that a burst after a calm is noticed soon.
const LEAST_GROWTH: usize = 16 << 10;

/// Has a store look at the budget at a deadline, or as soon as it has grown to a ceiling.
///
/// With a deadline alone, the overrun would be whatever the machine can allocate in that time. Measuring is too slow
/// for every chunk, so the size between measurements is extrapolated from the growth so far.
pub struct Schedule {
    deadline: Instant,
    ceiling: usize,
    /// The size at the last measurement, and the chunks since then.
    size: usize,
    chunks: usize,
    /// The bytes that a chunk is expected to add.
    growth: usize,
}

impl Schedule {
    /// For an empty store. It is due at once.
    pub fn new(now: Instant) -> Self {
        Self { deadline: now, ceiling: 0, size: 0, chunks: 0, growth: LEAST_GROWTH }
    }

    /// Counts a chunk, and returns the size that the store is expected to have after it.
    pub fn extrapolate(&mut self) -> usize {
        self.chunks += 1;
        self.size.saturating_add(self.chunks.saturating_mul(self.growth))
    }

    /// Notes the `size` that has been measured. The expected growth falls by half at most, since sizes are estimates.
    pub fn correct(&mut self, size: usize) {
        let growth = size.saturating_sub(self.size) / self.chunks.max(1);
        self.growth = growth.max(self.growth / 2).max(LEAST_GROWTH);
        (self.size, self.chunks) = (size, 0);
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
    use super::*;
    use crate::time::DAY;

    const SLACK: usize = 8 << 20;

    /// Feeds a store chunks of these sizes while the clock stands still. Returns how often it was measured, and the most
    /// that it grew by without a look at the budget.
    fn simulate(chunks: impl Iterator<Item = usize>) -> (usize, usize) {
        let now = Instant::now();
        let (mut schedule, mut size, mut measurements, mut most) = (Schedule::new(now), 0, 0, 0);
        for bytes in chunks {
            size += bytes;
            most = most.max(size);
            let expected = schedule.extrapolate();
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

    #[test]
    fn growth_is_noticed_however_little_time_it_takes() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let least = 1 << random.u32(..22);
            let (_, most) = simulate((0..5000).map(|_| random.usize(least..2 * least)));
            assert!(most < 2 * (SLACK + least), "seed {seed}: {most}");
        }
    }

    #[test]
    fn a_store_that_has_stopped_growing_is_seldom_measured() {
        let chunks = std::iter::repeat_n(SLACK, 10).chain(std::iter::repeat_n(0, 100_000));
        let (measurements, _) = simulate(chunks);
        assert!(measurements < 250, "{measurements}");
    }
}
