//! Sources and sinks, written against the public connector traits alone.
//!
//! Depend on the `chainfuse` crate, which re-exports them.

#[cfg(feature = "avro")]
pub mod avro;
mod background;
#[cfg(feature = "async")]
mod channel;
mod collect;
mod discovery;
mod excerpt;
mod file_sink;
mod files;
pub mod formats;
mod formula;
mod iter;
mod json;
#[cfg(feature = "kafka")]
pub mod kafka;
mod lease;
mod lines;
mod local;
#[cfg(any(feature = "avro", feature = "parquet"))]
mod logical;
#[cfg(feature = "parquet")]
mod parquet;
mod part_file;
#[cfg(feature = "postgres")]
pub mod postgres;
mod print;
mod refusals;
mod significand;
mod socket;
mod stdin;
mod storage;
mod walk;

#[cfg(feature = "async")]
pub use channel::{ChannelSink, ChannelSource, from_channel, to_channel};
pub use collect::{Collect, collect};
pub use file_sink::{FileSink, OutputFolder, file_sink};
pub use files::{FileSource, Files, files};
pub use iter::{Iter, IterReader, iter};
pub use json::NonFinite;
pub use print::{Print, StdoutClosed, print};
pub use socket::{SocketText, socket_text};
pub use stdin::{StdinText, stdin_text};
