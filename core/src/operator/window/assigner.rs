//! Which windows there are.

use std::time::Duration;

use super::aligned::AlignedWindows;
use super::custom::Rule;
use super::invalid::MOST_WINDOWS_PER_RECORD;
use super::key_windows::Layout;
use super::per_key::PerKeyWindows;
use super::slicing::Grid;
use super::trigger::OnTime;
use super::until_end::UntilEnd;
use super::{Count, Domain, InvalidWindow, Trigger, WindowFunction, Windowing};
use crate::plan::Sensitivity;
use crate::time::millis;
use crate::{Copied, Key, Record};

/// A way to cut a stream of `T` into windows. It is sealed: for a way of your own, see [`CustomWindows`](super::CustomWindows).
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not describe windows",
    note = "use `Tumbling`, `Sliding`, `Calendar`, `Session`, `Count`, `Global`, `EndOfInput` or `CustomWindows`"
)]
pub trait Assigner<T>: Clone + Send + 'static {
    #[doc(hidden)]
    type Windowing<K: Key, F: WindowFunction<T, K>>: Windowing<T, K, F>;
    /// How to copy a record, for windows that overlap.
    #[doc(hidden)]
    const COPY: Option<fn(&T) -> T> = None;
    /// What decides, beyond their times, which records a firing covers.
    #[doc(hidden)]
    const SENSITIVITY: Sensitivity = Sensitivity::None;

    /// The clock that the windows go by, unless their settings are invalid.
    #[doc(hidden)]
    fn domain(&self) -> Result<Domain, InvalidWindow>;
    #[doc(hidden)]
    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F>;
    /// What finds the windows of a record, if the time alone does not say.
    #[doc(hidden)]
    fn rule(&self) -> Option<Rule<T>> {
        None
    }
}

/// Windows that a trigger can fire early.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given a trigger",
    note = "one trigger goes on `Tumbling`, `Sliding`, `Calendar`, `Session`, `Global` or custom windows"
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
    type Windowing<K: Key, F: WindowFunction<T, K>> = AlignedWindows<T, K, F>;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        self.0.checked_domain()
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        AlignedWindows::new(self.0.grid())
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
        let [size, slide, offset] = [self.size, self.slide, self.offset].map(millis);
        Grid::Regular { size, slide, offset }
    }

    fn checked_domain(&self) -> Result<Domain, InvalidWindow> {
        let Self { size, slide, offset, .. } = *self;
        check_length("size", size)?;
        check_length("slide", slide)?;
        if offset >= slide {
            return Err(InvalidWindow::Offset { offset, slide });
        }
        let windows = size.as_millis().div_ceil(slide.as_millis());
        if windows > MOST_WINDOWS_PER_RECORD {
            return Err(InvalidWindow::TooManyWindows(windows));
        }
        Ok(self.domain)
    }
}

impl<T: Record + Copied> Assigner<T> for Sliding {
    type Windowing<K: Key, F: WindowFunction<T, K>> = AlignedWindows<T, K, F>;
    const COPY: Option<fn(&T) -> T> = Some(T::clone);

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        self.checked_domain()
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        AlignedWindows::new(self.grid())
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
    type Windowing<K: Key, F: WindowFunction<T, K>> = PerKeyWindows<T, K, F, OnTime>;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        check_length("gap", self.gap).map(|()| self.domain)
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        PerKeyWindows::new(self, OnTime)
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
    type Windowing<K: Key, F: WindowFunction<T, K>> = PerKeyWindows<T, K, F, OnTime>;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        Err(InvalidWindow::NoTrigger)
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        PerKeyWindows::new(self, OnTime)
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
    type Windowing<K: Key, F: WindowFunction<T, K>> = PerKeyWindows<T, K, F, Tr>;
    const COPY: Option<fn(&T) -> T> = Some(T::clone);
    const SENSITIVITY: Sensitivity = Sensitivity::Watermarks;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        self.1.check().map_err(InvalidWindow::Trigger)?;
        if let Layout::Global = self.0.layout() { Ok(Domain::Neither) } else { self.0.domain() }
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        PerKeyWindows::new(&self.0, self.1.clone())
    }
}

impl<T: Record + Copied> Assigner<T> for Count {
    type Windowing<K: Key, F: WindowFunction<T, K>> = Self;
    const COPY: Option<fn(&T) -> T> = Some(T::clone);
    const SENSITIVITY: Sensitivity = Sensitivity::Order;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        if self.size == 0 || self.slide == 0 {
            return Err(InvalidWindow::ZeroCount);
        }
        Ok(Domain::Neither)
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        *self
    }
}

/// One window for each key, which fires when the input ends.
#[derive(Debug, Clone, Copy)]
pub struct EndOfInput;

impl<T: Record> Assigner<T> for EndOfInput {
    type Windowing<K: Key, F: WindowFunction<T, K>> = UntilEnd;

    fn domain(&self) -> Result<Domain, InvalidWindow> {
        Ok(Domain::Neither)
    }

    fn windowing<K: Key, F: WindowFunction<T, K>>(&self) -> Self::Windowing<K, F> {
        UntilEnd
    }
}

pub(crate) fn check_length(what: &'static str, length: Duration) -> Result<(), InvalidWindow> {
    if length.is_zero() || !length.subsec_nanos().is_multiple_of(1_000_000) {
        return Err(InvalidWindow::Length { what, length });
    }
    Ok(())
}
