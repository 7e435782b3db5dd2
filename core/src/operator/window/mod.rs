//! Windows, which cut each key's records into finite groups.
//!
//! An [`Assigner`] says which windows there are, and picks the [`Windowing`] that keeps and fires them.
//! A [`WindowFunction`] says what a window holds and emits. The [`WindowOperator`] puts the two into a
//! chain, over a keyed store.

mod aligned;
mod assigner;
mod calendar;
mod combiner;
mod context;
mod count;
mod custom;
mod function;
mod invalid;
mod key_windows;
mod operator;
mod pane_cache;
mod per_key;
mod session_combiner;
mod slicing;
mod span;
mod top;
mod trigger;
mod until_end;
mod values;
mod windowing;

pub(crate) use assigner::check_length;
pub use assigner::{
    Assigner, EndOfInput, Global, NotMerging, Session, Sliding, TimeWindows, Triggered, Tumbling,
};
pub use calendar::Calendar;
pub use context::{WindowContext, WindowOptions};
pub use count::Count;
pub use custom::CustomWindows;
pub(crate) use function::{AGGREGATE, COUNT, FOLD};
pub use function::{Aggregate, MaxSet, Reduced, Whole, WholeWindowFn, WindowFunction, WindowWith};
pub(crate) use invalid::{Domain, InvalidWindow};
pub use operator::WindowOperator;
pub use span::{Window, Windowed};
pub use top::TopN;
pub use trigger::{Alarm, Every, Firing, Trigger, TriggerContext};
pub use windowing::Windowing;
