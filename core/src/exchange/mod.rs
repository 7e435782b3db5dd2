//! How records cross a cut edge.
//!
//! A [`Writer`] ends the chain. It picks a channel for each record by the edge's [`Route`], gathers a
//! [`Batch`] for each channel, and sends it through a [`Channel`] that the runtime provides. In front of
//! a window that can merge values, a [`Combiner`] first adds records up.

mod batch;
mod channel;
mod combining;
#[cfg(feature = "packing")]
mod flat;
mod holding;
mod outbox;
#[cfg(feature = "packing")]
mod packing;
mod route;
mod writer;

pub use batch::Batch;
pub use channel::{Channel, OutputEdge};
pub(crate) use combining::Combining;
pub use combining::{Combiner, Trial};
pub use holding::{HeldRecords, Holding};
pub(crate) use outbox::Outbox;
#[cfg(feature = "packing")]
pub use packing::Packing;
pub use route::Route;
pub use writer::Writer;
