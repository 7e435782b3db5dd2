//! Stream jobs as annotated Rust functions: planned as Apache Flink plans them, and fused by the
//! compiler into statically dispatched pipelines.
//!
//! ```no_run
//! use chainfuse::prelude::*;
//!
//! #[operator(uid = "split")]
//! fn split(line: &str, out: &mut impl Emit<(String, u64)>) {
//!     for word in line.split_whitespace() {
//!         out.emit((word.to_owned(), 1));
//!     }
//! }
//!
//! /// Counts the words of standard input.
//! #[job]
//! fn word_count(env: &Env) {
//!     env.source(stdin_text())
//!         .apply(split())
//!         .key_by(|(word, _)| word)
//!         .window(EndOfInput)
//!         .reduce(|total, next| total.1 += next.1)
//!         .sink(print());
//! }
//!
//! fn main() -> ExitCode {
//!     chainfuse::main()
//! }
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | write an operator | [`operator`](macro@operator) |
//! | describe a job | [`job`](macro@job), [`Env`], [`Stream`], [`Configure`], [`window`] |
//! | use event time, state and timers | [`time`], [`state`] |
//! | read and write | [`connectors`] |
//! | run it from the command line | [`main`], [`main_with`] |
//! | run it from code or a test | [`Job`], [`Config`], [`test`](mod@test) |
//! | survive a crash or an upgrade | [`Config::checkpoint_dir`], [`checkpoint`] |
//! | see how it is chained, and how it runs | [`plan`], [`metrics`] |

mod cli;
pub mod plan;
#[cfg(feature = "ui")]
mod ui;

pub use chainfuse_core::describe::{
    BoxStream, Configure, Connected, ConnectedWindows, Env, GapEnd, KeyedStream, Node, Stream,
    WindowedStream,
};
pub use chainfuse_core::operator::join::Either;
pub use chainfuse_core::plan::{Mode, Subtask};
pub use chainfuse_core::record::{Emit, Failed};
pub use chainfuse_core::rules::ChainingStrategy;
pub use chainfuse_core::{
    BoxError, Error, ErrorKind, Key, ParseError, Record, Result, Setup, SmallString,
};
pub use chainfuse_macros::{job, operator};
#[cfg(feature = "async")]
pub use chainfuse_runtime::asynchronous::AsyncOptions;
pub use chainfuse_runtime::{Config, Job, RunningJob, Stopper, Summary};
pub use cli::{main, main_with};

/// Sources and sinks, and the traits for writing more.
pub mod connectors {
    #[cfg(feature = "avro")]
    pub use chainfuse_connectors::avro;
    #[cfg(feature = "kafka")]
    pub use chainfuse_connectors::kafka;
    #[cfg(feature = "postgres")]
    pub use chainfuse_connectors::postgres;
    #[cfg(feature = "async")]
    pub use chainfuse_connectors::{ChannelSink, ChannelSource, from_channel, to_channel};
    pub use chainfuse_connectors::{
        Collect, FileSink, FileSource, Files, Iter, NonFinite, OutputFolder, Print, SocketText,
        StdinText, StdoutClosed, collect, file_sink, files, formats, iter, print, socket_text,
        stdin_text,
    };
    pub use chainfuse_core::connector::{
        Progress, Reopening, Restored, Sequence, Share, Sink, SinkState, SinkWriter, Source,
        SourceExt, SourceOutput, SourceReader, SplitOrder, Timed, TryMap, TwoPhase, TwoPhaseWriter,
        Unordered,
    };
    pub use chainfuse_core::rules::Hints;
    pub use chainfuse_core::snapshot::{Barrier, RestorePoint};
    pub use chainfuse_core::time::{RepeatedHour, TimeFormat, Timestamps};
}

/// Stored state: where it is kept, and what a new build makes of it. [`Config`] turns checkpoints on.
pub mod checkpoint {
    pub use chainfuse_runtime::checkpoint::{Checkpoint, Fate, Folder, StateFate, Storage};
}

/// Windows, which cut each key's records into finite groups. See [`Stream::window`].
pub mod window {
    pub use chainfuse_core::operator::window::{
        Alarm, Assigner, Calendar, Count, CustomWindows, EndOfInput, Every, Firing, Global,
        Session, Sliding, Trigger, TriggerContext, Tumbling, Window, Windowed,
    };
}

/// Event time: when a record happened, and how far a stream has come.
pub mod time {
    pub use chainfuse_core::time::{
        Bounded, DAY, HOUR, MINUTE, OutOfRange, SECOND, Timestamp, WatermarkGenerator, Watermarks,
    };

    /// Reads a length of time such as `500ms` or `2h 30m`, as Chainfuse's own flags do.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[derive(clap::Args)]
    /// struct Args {
    ///     #[arg(long, default_value = "2h", value_parser = chainfuse::time::parse_duration)]
    ///     deadline: Duration,
    /// }
    /// assert_eq!(chainfuse::time::parse_duration("90s")?, 90 * SECOND);
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    pub fn parse_duration(text: &str) -> Result<std::time::Duration, crate::Error> {
        humantime::parse_duration(text).map_err(crate::Error::setup)
    }
}

/// State and timers, which operators take as arguments. See [`operator`](macro@operator).
pub mod state {
    pub use chainfuse_core::state::{
        Broadcast, Context, Entry, EventTimers, List, Map, ProcessingTimers, SortedMap,
        SubtaskList, Timers, Value,
    };
}

/// What a job counts and measures. [`Setup`] adds to it, and [`RunningJob::monitor`] reads it.
pub mod metrics {
    pub use chainfuse_core::metrics::{Counter, Distribution, Gauge, Histogram};
    pub use chainfuse_runtime::Monitor;
    pub use chainfuse_runtime::metrics::{
        CheckpointMetrics, CompletedCheckpoint, Failure, JobMetrics, JobState, OperatorMetrics,
        StageProgress, TaskMetrics,
    };
}

/// Tests of operators, with no threads and a clock that the test moves.
pub mod test {
    pub use chainfuse_runtime::{Emitted, Harness};
}

/// What most jobs need: `use chainfuse::prelude::*;`.
pub mod prelude {
    #[doc(no_inline)]
    pub use std::{process::ExitCode, time::Duration};

    #[doc(no_inline)]
    pub use serde::{Deserialize, Serialize};

    #[cfg(feature = "avro")]
    #[doc(no_inline)]
    pub use crate::connectors::avro::SchemaRegistry;
    #[cfg(feature = "kafka")]
    #[doc(no_inline)]
    pub use crate::connectors::kafka::{Kafka, KafkaMessage, KafkaRecord};
    #[cfg(feature = "postgres")]
    #[doc(no_inline)]
    pub use crate::connectors::postgres::Postgres;
    #[cfg(feature = "async")]
    #[doc(no_inline)]
    pub use crate::{AsyncOptions, connectors::from_channel, connectors::to_channel};
    #[doc(no_inline)]
    pub use crate::{
        BoxStream,
        ChainingStrategy::{ALWAYS, HEAD, HEAD_WITH_SOURCES, NEVER},
        Config, Configure, Emit, Env, Job, KeyedStream, Mode, Result, Setup, SmallString, Stream,
        Subtask,
        connectors::{SourceExt, collect, file_sink, files, iter, print, socket_text, stdin_text},
        job, operator,
        state::{
            Broadcast, Context, EventTimers, List, Map, ProcessingTimers, SortedMap, SubtaskList,
            Value,
        },
        test::Harness,
        time::{DAY, HOUR, MINUTE, SECOND, Timestamp, Watermarks},
        window::{
            Calendar, Count, EndOfInput, Every, Global, Session, Sliding, Tumbling, Window,
            Windowed,
        },
    };
}

/// What the attributes expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use chainfuse_connectors::IterReader;
    pub use chainfuse_core::chain::{
        Call, Logic, Needs, Output, Process, SideOutputs, Stage, bulk,
    };
    pub use chainfuse_core::connector::{Sink, Source};
    pub use chainfuse_core::describe::Env;
    pub use chainfuse_core::describe::bind::*;
    pub use chainfuse_core::describe::registry::{JobArguments, Parser, Registration, submit};
    pub use chainfuse_core::operator::window::{WholeWindowFn, Window};
    pub use chainfuse_core::operator::*;
    pub use chainfuse_core::record::{Chunk, Emit, Template};
    pub use chainfuse_core::rules::{ChainingStrategy, Fact, Hints};
    pub use chainfuse_core::snapshot::VersionedName;
    pub use chainfuse_core::{
        BoxError, JobOptions, JobOutcome, Key, Parameter, Record, Result, Setup, Timestamp,
        box_error, check, state,
    };
    pub use chainfuse_macros::operator;
    #[cfg(feature = "async")]
    pub use chainfuse_runtime::asynchronous::{AsyncCall, AsyncWriter, Asynchronous, block_on};

    // For the tests and the benchmarks.
    pub use chainfuse_core::operator::window::TimeWindows;
    pub use chainfuse_core::{key, plan};
    pub use chainfuse_runtime::{LogFormat, log_to_stderr};
}

/// Compiles the code of the manual along with the doctests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/architecture.md")]
#[cfg_attr(feature = "avro", doc = include_str!("../docs/avro.md"))]
#[doc = include_str!("../docs/batch.md")]
#[doc = include_str!("../docs/chaining.md")]
#[doc = include_str!("../docs/checkpoints.md")]
#[doc = include_str!("../docs/deployment.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/formats.md")]
#[doc = include_str!("../docs/guarantees.md")]
#[cfg_attr(feature = "kafka", doc = include_str!("../docs/kafka.md"))]
#[doc = include_str!("../docs/monitoring.md")]
#[doc = include_str!("../docs/operators.md")]
#[cfg_attr(feature = "parquet", doc = include_str!("../docs/parquet.md"))]
#[cfg_attr(feature = "postgres", doc = include_str!("../docs/postgres.md"))]
#[doc = include_str!("../docs/recipes.md")]
#[doc = include_str!("../docs/running.md")]
#[doc = include_str!("../docs/state.md")]
#[doc = include_str!("../docs/time.md")]
#[doc = include_str!("../docs/tutorial.md")]
struct Manual;
