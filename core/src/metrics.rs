//! What an operator counts and measures of its own accord.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

/// A count that only rises. [`Setup::counter`](crate::Setup::counter) makes one.
///
/// ```
/// # use chainfuse::prelude::*;
/// use chainfuse::metrics::Counter;
///
/// struct Blanks(Counter);
///
/// #[operator]
/// impl Blanks {
///     #[open]
///     fn dropped(setup: &Setup) -> Self {
///         Self(setup.counter("blank_lines"))
///     }
///
///     #[input]
///     fn keeps(&self, line: &String) -> bool {
///         self.0.add(line.is_empty().into());
///         !line.is_empty()
///     }
/// }
/// ```
#[derive(Debug, Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Adds one.
    #[inline]
    pub fn inc(&self) {
        self.add(1);
    }

    /// Adds `count`.
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    /// The count since the subtask opened.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A number that rises and falls, from 0. [`Setup::gauge`](crate::Setup::gauge) makes one.
#[derive(Debug, Clone, Default)]
pub struct Gauge(Arc<AtomicU64>);

impl Gauge {
    /// Replaces the number.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// The number.
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }
}

/// Counts values by their size. [`Setup::histogram`](crate::Setup::histogram) makes one.
#[derive(Debug, Clone)]
pub struct Histogram {
    /// Each with its upper bound. The last bound is infinite.
    buckets: Arc<[(f64, AtomicU64)]>,
    sum: Gauge,
}

impl Histogram {
    pub(crate) fn new(bounds: &[f64]) -> Self {
        let mut bounds: Vec<_> = bounds.iter().copied().filter(|bound| bound.is_finite()).collect();
        bounds.sort_by(f64::total_cmp);
        bounds.dedup();
        let buckets = bounds.into_iter().chain([f64::INFINITY]);
        Self {
            buckets: buckets.map(|bound| (bound, AtomicU64::new(0))).collect(),
            sum: Gauge::default(),
        }
    }

    /// Counts `value`, unless it is NaN.
    pub fn observe(&self, value: f64) {
        if let Some((_, count)) = self.buckets.iter().find(|(bound, _)| value <= *bound) {
            count.fetch_add(1, Relaxed);
            let add = |sum| Some((f64::from_bits(sum) + value).to_bits());
            _ = self.sum.0.fetch_update(Relaxed, Relaxed, add);
        }
    }

    /// What it has counted since the subtask opened.
    pub fn get(&self) -> Distribution {
        let mut count = 0;
        let cumulate = |(bound, own): &(f64, AtomicU64)| {
            count += own.load(Relaxed);
            bound.is_finite().then_some((*bound, count))
        };
        let buckets = self.buckets.iter().filter_map(cumulate).collect();
        Distribution { buckets, count, sum: self.sum.get() }
    }
}

/// What a [`Histogram`] has counted.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Distribution {
    /// Each bound in ascending order, with the number of values up to it.
    pub buckets: Vec<(f64, u64)>,
    /// The number of all values.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
}

/// The metrics that one subtask of an operator has made, by name.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct UserMetrics {
    pub counters: BTreeMap<String, Counter>,
    pub gauges: BTreeMap<String, Gauge>,
    pub histograms: BTreeMap<String, Histogram>,
}
