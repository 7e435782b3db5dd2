//! Which windows there are.

use std::time::Duration;

use super::aligned::Aligned;
use super::count::Counting;
use super::keyed::{Layout, PerKey};
use super::slicing::Grid;
use super::trigger::OnTime;
use super::whole::UntilEnd;
use super::{Store, Trigger, WindowFunction};
use crate::plan::Sensitivity;
use crate::time::millis;
use crate::{Copied, Key, Record};

/// Each window of a record fires, and without a merge gets a copy of it, so their number has a limit.
const MOST_WINDOWS_PER_RECORD: u128 = 100_000;

/// The clock that windows go by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    Event,
    Processing,
    Neither,
}

/// A way to cut a stream of `T` into windows. It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not describe windows",
    note = "use `Tumbling`, `Sliding`, `Session`, `Count`, `Global` or `EndOfInput`"
)]
pub trait Assigner<T>: Clone + Send + 'static {
    #[doc(hidden)]
    type Store<K: Key, F: WindowFunction<T, K>>: Store<T, K, F>;
    /// How to copy a record, for windows that overlap.
    #[doc(hidden)]
    const COPY: Option<fn(&T) -> T> = None;
    /// What decides, beyond their times, which records a firing covers.
    #[doc(hidden)]
    const SENSITIVITY: Sensitivity = Sensitivity::None;

    #[doc(hidden)]
    fn domain(&self) -> Domain;
    #[doc(hidden)]
    fn check(&self) -> Result<(), String>;
    #[doc(hidden)]
    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F>;
}

/// Windows that a trigger can fire early.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given a trigger",
    note = "one trigger goes on `Tumbling`, `Sliding`, `Session` or `Global` windows"
)]
#[doc(hidden)]
pub trait TimeWindows {
    fn layout(&self) -> Layout;
}

/// Windows that are never merged.
#[diagnostic::on_unimplemented(
    message = "`fold` cannot merge two sessions",
    note = "use `aggregate`, which takes a function that merges two values"
)]
#[doc(hidden)]
pub trait NotMerging {}

impl NotMerging for Tumbling {}
impl NotMerging for Sliding {}
impl NotMerging for Count {}
impl NotMerging for Global {}
impl NotMerging for EndOfInput {}
impl<W: NotMerging, Tr> NotMerging for Triggered<W, Tr> {}

/// Windows of one size that follow each other, counted from the Unix epoch.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Tumbling(Sliding);

impl Tumbling {
    /// Windows by the records' timestamps.
    pub fn event_time(size: Duration) -> Self {
        Self(Sliding::event_time(size, size))
    }

    /// Windows by the clock of the machine. Those still open when the input ends fire then.
    pub fn processing_time(size: Duration) -> Self {
        Self(Sliding::processing_time(size, size))
    }

    /// Starts each window `offset` later, which has to be less than the size. Days in a zone that is
    /// 8 hours ahead of UTC have an offset of 16 hours.
    pub fn offset(self, offset: Duration) -> Self {
        Self(self.0.offset(offset))
    }
}

impl<T: Record> Assigner<T> for Tumbling {
    type Store<K: Key, F: WindowFunction<T, K>> = Aligned<K, F::Value>;

    fn domain(&self) -> Domain {
        self.0.domain
    }

    fn check(&self) -> Result<(), String> {
        self.0.check_lengths()
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        Aligned::new(self.0.grid(), false)
    }
}

impl TimeWindows for Tumbling {
    fn layout(&self) -> Layout {
        self.0.layout()
    }
}

/// Windows of one size, a new one of which starts at every multiple of the slide.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Sliding {
    domain: Domain,
    size: Duration,
    slide: Duration,
    offset: Duration,
}

impl Sliding {
    /// Windows by the records' timestamps.
    pub fn event_time(size: Duration, slide: Duration) -> Self {
        Self { domain: Domain::Event, size, slide, offset: Duration::ZERO }
    }

    /// Windows by the clock of the machine. Those still open when the input ends fire then.
    pub fn processing_time(size: Duration, slide: Duration) -> Self {
        Self { domain: Domain::Processing, ..Self::event_time(size, slide) }
    }

    /// Starts each window `offset` later, which has to be less than the slide.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    fn grid(&self) -> Grid {
        Grid { size: millis(self.size), slide: millis(self.slide), offset: millis(self.offset) }
    }

    fn check_lengths(&self) -> Result<(), String> {
        let Self { size, slide, offset, .. } = *self;
        check_length("size", size)?;
        check_length("slide", slide)?;
        if offset >= slide {
            return Err(format!("its offset is {offset:?}\nhelp: use one below {slide:?}"));
        }
        let windows = size.as_millis().div_ceil(slide.as_millis());
        if windows > MOST_WINDOWS_PER_RECORD {
            return Err(format!(
                "each record would be in {windows} windows, and the limit is \
                 {MOST_WINDOWS_PER_RECORD}\nhelp: use a longer slide"
            ));
        }
        Ok(())
    }
}

impl<T: Record + Copied> Assigner<T> for Sliding {
    type Store<K: Key, F: WindowFunction<T, K>> = Aligned<K, F::Value>;
    const COPY: Option<fn(&T) -> T> = Some(T::clone);

    fn domain(&self) -> Domain {
        self.domain
    }

    fn check(&self) -> Result<(), String> {
        self.check_lengths()
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        Aligned::new(self.grid(), F::MERGES && self.slide < self.size)
    }
}

impl TimeWindows for Sliding {
    fn layout(&self) -> Layout {
        Layout::Grid(self.grid())
    }
}

/// Windows that last until a key has had no record for a gap.
#[derive(Debug, Clone, Copy)]
pub struct Session {
    domain: Domain,
    gap: Duration,
}

impl Session {
    /// Sessions by the records' timestamps. A record that falls between two merges them.
    pub fn event_time(gap: Duration) -> Self {
        Self { domain: Domain::Event, gap }
    }

    /// Sessions by the clock of the machine. Those still open when the input ends fire then.
    pub fn processing_time(gap: Duration) -> Self {
        Self { domain: Domain::Processing, gap }
    }
}

impl<T: Record> Assigner<T> for Session {
    type Store<K: Key, F: WindowFunction<T, K>> = PerKey<T, K, F::Value, OnTime>;

    fn domain(&self) -> Domain {
        self.domain
    }

    fn check(&self) -> Result<(), String> {
        check_length("gap", self.gap)
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        PerKey::new(self.layout(), OnTime)
    }
}

impl TimeWindows for Session {
    fn layout(&self) -> Layout {
        Layout::Sessions { gap: millis(self.gap) }
    }
}

/// One endless window for each key, which a [`Trigger`] fires.
///
/// When the input ends, a key that has had records since its last firing fires once more.
#[derive(Debug, Clone, Copy)]
pub struct Global;

impl<T: Record> Assigner<T> for Global {
    type Store<K: Key, F: WindowFunction<T, K>> = PerKey<T, K, F::Value, OnTime>;

    fn domain(&self) -> Domain {
        Domain::Neither
    }

    fn check(&self) -> Result<(), String> {
        Err("`Global` windows never fire by themselves\nhelp: add `.trigger(..)`, or use `EndOfInput`".to_owned())
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        PerKey::new(Layout::Global, OnTime)
    }
}

impl TimeWindows for Global {
    fn layout(&self) -> Layout {
        Layout::Global
    }
}

/// The windows `W` with a trigger.
#[derive(Debug, Clone)]
pub struct Triggered<W, Tr>(pub(crate) W, pub(crate) Tr);

impl<T: Record + Clone, W: Assigner<T> + TimeWindows, Tr: Trigger<T>> Assigner<T>
    for Triggered<W, Tr>
{
    type Store<K: Key, F: WindowFunction<T, K>> = PerKey<T, K, F::Value, Tr>;
    const COPY: Option<fn(&T) -> T> = Some(T::clone);
    const SENSITIVITY: Sensitivity = Sensitivity::Watermarks;

    fn domain(&self) -> Domain {
        self.0.domain()
    }

    fn check(&self) -> Result<(), String> {
        self.1.check()?;
        if let Layout::Global = self.0.layout() { Ok(()) } else { self.0.check() }
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        PerKey::new(self.0.layout(), self.1)
    }
}

/// Windows by the order in which a key's records arrive.
///
/// When the input ends, a key that has had records since its last firing fires once more.
#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub(super) size: usize,
    pub(super) slide: usize,
}

impl Count {
    /// Fires for each `size` records.
    pub fn tumbling(size: usize) -> Self {
        Self::sliding(size, size)
    }

    /// Fires at every `slide`-th record, with the last `size` or as many as there are.
    pub fn sliding(size: usize, slide: usize) -> Self {
        Self { size, slide }
    }
}

impl<T: Record + Copied> Assigner<T> for Count {
    type Store<K: Key, F: WindowFunction<T, K>> = Counting<T, K, F::Value>;
    const COPY: Option<fn(&T) -> T> = Some(T::clone);
    const SENSITIVITY: Sensitivity = Sensitivity::Order;

    fn domain(&self) -> Domain {
        Domain::Neither
    }

    fn check(&self) -> Result<(), String> {
        if self.size == 0 || self.slide == 0 {
            return Err("it counts to 0\nhelp: use a size and a slide of 1 or more".to_owned());
        }
        Ok(())
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        Counting::new(self)
    }
}

/// One window for each key, which fires when the input ends.
#[derive(Debug, Clone, Copy)]
pub struct EndOfInput;

impl<T: Record> Assigner<T> for EndOfInput {
    type Store<K: Key, F: WindowFunction<T, K>> = UntilEnd<K, F::Value>;

    fn domain(&self) -> Domain {
        Domain::Neither
    }

    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn store<K: Key, F: WindowFunction<T, K>>(self) -> Self::Store<K, F> {
        UntilEnd::default()
    }
}

fn check_length(what: &str, length: Duration) -> Result<(), String> {
    if length.is_zero() || !length.subsec_nanos().is_multiple_of(1_000_000) {
        return Err(format!(
            "its {what} is {length:?}\nhelp: use a whole number of milliseconds, 1 or more"
        ));
    }
    Ok(())
}
