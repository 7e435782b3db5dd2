//! What an operator can learn while it opens.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;

use super::{Meter, Task};
use crate::Result;
use crate::metrics::{Counter, Gauge, Histogram};
use crate::plan::{Policy, Subtask};

/// The surroundings of one subtask, given to `#[open]` methods and to connectors.
///
/// ```
/// # use chainfuse::prelude::*;
/// struct StopWords(Vec<String>);
///
/// #[operator]
/// impl StopWords {
///     #[open]
///     fn load(setup: &Setup) -> Result<Self> {
///         let text = std::fs::read_to_string(setup.user_file("stop-words")?)?;
///         Ok(Self(text.lines().map(String::from).collect()))
///     }
///
///     #[input]
///     fn keeps(&self, word: &String) -> bool {
///         !self.0.contains(word)
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Setup {
    pub(crate) task: Task,
    pub(crate) meter: Arc<Meter>,
    pub(crate) policy: Policy,
}

impl Setup {
    #[doc(hidden)]
    pub fn task(&self) -> &Task {
        &self.task
    }

    #[doc(hidden)]
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Which subtask is opening.
    pub fn subtask(&self) -> Subtask {
        self.task.subtask()
    }

    /// For a source, how many of its subtasks read: all of them, or only the first where order or
    /// time requires that. The [owner](crate::connector::Source::owner) of a split is taken modulo this.
    pub fn readers(&self) -> usize {
        self.policy.sharing.readers(self.subtask().count())
    }

    /// Where to find the file that the job declared with [`Env::user_file`](crate::stream::Env::user_file).
    pub fn user_file(&self, name: &str) -> Result<&Path> {
        self.task.user_file(name).ok_or_else(|| {
            format!("there is no user file {name:?}; declare it with `env.user_file(..)`").into()
        })
    }

    /// A number that is the same for all subtasks of this operator, in all runs with the same
    /// checkpoint folder, and different for any other. A sink marks what it leaves behind with it.
    pub fn identity(&self) -> u64 {
        self.task.identity()
    }

    /// Whether the job takes checkpoints or a savepoint.
    pub fn is_checkpointed(&self) -> bool {
        self.task.is_checkpointed()
    }

    /// Whether it runs on a cluster, and so shares no memory with the process that its user started.
    pub fn is_remote(&self) -> bool {
        self.task.is_remote()
    }

    /// This subtask's counter with that name, which starts at 0 whenever the subtask opens.
    pub fn counter(&self, name: &str) -> Counter {
        self.meter.user().counters.entry(name.to_owned()).or_default().clone()
    }

    /// This subtask's gauge with that name.
    pub fn gauge(&self, name: &str) -> Gauge {
        self.meter.user().gauges.entry(name.to_owned()).or_default().clone()
    }

    /// This subtask's histogram with that name. The first call sets the upper `bounds` of its buckets.
    pub fn histogram(&self, name: &str, bounds: &[f64]) -> Histogram {
        let mut metrics = self.meter.user();
        metrics.histograms.entry(name.to_owned()).or_insert_with(|| Histogram::new(bounds)).clone()
    }

    /// Has the subtask poll its source again. Any thread may wake it.
    pub fn waker(&self) -> Waker {
        self.task.waker()
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup").field("subtask", &self.subtask()).finish_non_exhaustive()
    }
}
