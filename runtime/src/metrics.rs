//! A snapshot of a job's metrics, as plain data.

use std::collections::BTreeMap;

use chainfuse_core::Timestamp;
use chainfuse_core::metrics::Distribution;
use chainfuse_core::plan::{NodeKind, OperatorId};
use serde::Serialize;

use crate::clock::wall_clock;
use crate::task::view::{OperatorView, TaskView};

/// All the metrics of a job. Those of its operators and tasks start anew at a restart.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct JobMetrics {
    /// Whether the job is running, restarting or over.
    pub state: JobState,
    /// The time since it started.
    pub elapsed_seconds: f64,
    /// In batch mode, the stage that is running or has failed.
    pub stage: Option<StageProgress>,
    /// The restarts after a failure.
    pub restarts: u64,
    /// The last failure, whether or not a restart followed.
    pub last_failure: Option<Failure>,
    /// Its checkpoints.
    pub checkpoints: CheckpointMetrics,
    /// One for each subtask of each operator, in the order of their creation.
    pub operators: Vec<OperatorMetrics>,
    /// One for each subtask of each chain.
    pub tasks: Vec<TaskMetrics>,
}

/// What a job is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobState {
    /// It reads its sources.
    Running,
    /// It has failed, and pauses before the next attempt.
    Restarting,
    /// It has been asked to stop.
    Stopping,
    /// It has come to the end of its input, or has stopped.
    Ended,
    /// It has failed for good.
    Failed,
}

/// How far a job in batch mode has come. It displays as `stage 2 of 3, 40% done`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, derive_more::Display)]
#[display("stage {number} of {count}, {percent_done}% done")]
#[non_exhaustive]
pub struct StageProgress {
    /// The number of the stage, from 1.
    pub number: usize,
    /// How many stages the job has.
    pub count: usize,
    /// The share of its input that it has read: of the records in its data sets, or of the splits of its sources.
    pub percent_done: u8,
}

/// A failure of a job.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// When it happened.
    pub at: Timestamp,
    /// The error, with its operator.
    pub message: String,
}

/// The checkpoints of a job.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct CheckpointMetrics {
    /// Whether the job takes checkpoints at all.
    pub enabled: bool,
    /// The number of checkpoints that have been stored.
    pub completed: u64,
    /// The number of tries to store a checkpoint that have failed, and of checkpoints that were under way when
    /// the job failed.
    pub failed: u64,
    /// The last twenty that have been stored, oldest first.
    pub recent: Vec<CompletedCheckpoint>,
}

/// What one checkpoint took.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CompletedCheckpoint {
    /// When its file was published.
    pub at: Timestamp,
    /// The size of all the files that it needs.
    pub bytes: u64,
    /// The size of those that were written for it, rather than shared with earlier ones.
    pub written_bytes: u64,
    /// The time from its start until then.
    pub duration_seconds: f64,
    /// The longest time for which any subtask stopped processing in order to save its state.
    pub pause_seconds: f64,
}

/// One subtask of an operator. Its counts are the same whether it is fused or not.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OperatorMetrics {
    /// The operator's name, which need not be unique.
    pub name: String,
    /// The operator's id, which is unique.
    pub id: OperatorId,
    /// The index of the subtask.
    pub subtask: usize,
    /// The records that it has taken.
    pub records_in: u64,
    /// The records that it has emitted, to side outputs too.
    pub records_out: u64,
    /// How many of the emitted records went to each side output.
    pub side_outputs: BTreeMap<String, u64>,
    /// The records that came too late for any of their windows.
    pub late_records: u64,
    /// The records whose timestamps were too far ahead of the clock to move a watermark.
    pub future_records: u64,
    /// The records that it has handed on as [`Failed`](chainfuse_core::record::Failed).
    pub failed_records: u64,
    /// The keys that have state, or the values that open windows hold.
    pub state_entries: u64,
    /// The time spent in its own code, computing or waiting.
    pub busy_seconds: f64,
    /// The last watermark that it has passed on.
    pub watermark: Option<Timestamp>,
    /// For a source, how far its watermark is behind the wall clock.
    pub lag_seconds: Option<f64>,
    /// For a source, the split that holds its watermark back.
    pub slowest_split: Option<String>,
    /// The counters that its code has registered, by name.
    pub counters: BTreeMap<String, u64>,
    /// The gauges that its code has registered, by name.
    pub gauges: BTreeMap<String, f64>,
    /// The histograms that its code has registered, by name.
    pub histograms: BTreeMap<String, Distribution>,
}

/// One subtask of a chain. Its three times add up to the time since the job was first monitored.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TaskMetrics {
    /// The name of the chain's first operator.
    pub head: String,
    /// The id of that operator, which is also that of the vertex.
    pub id: OperatorId,
    /// The index of the subtask.
    pub subtask: usize,
    /// The time spent in operators.
    pub busy_seconds: f64,
    /// The time spent waiting for input.
    pub idle_seconds: f64,
    /// The time spent waiting for a later task.
    pub back_pressured_seconds: f64,
}

impl JobMetrics {
    pub(super) fn add_tasks(&mut self, mut tasks: Vec<&TaskView>) {
        tasks.sort_by_key(|task| (task.head, task.subtask.index()));
        let (now, mut operators) = (wall_clock(), BTreeMap::<_, Vec<_>>::new());
        for task in &tasks {
            for (node, view) in &task.operators {
                let metrics = OperatorMetrics::of(view, task.subtask.index(), now);
                operators.entry(node).or_default().push(metrics);
            }
        }
        for task in &tasks {
            for (node, combiner) in &task.readers {
                let Some(subtasks) = operators.get_mut(node) else { continue };
                let index = task.subtask.index() % subtasks.len();
                subtasks[index].add_combiner(combiner);
            }
        }
        self.operators = operators.into_values().flatten().collect();
        self.tasks = tasks.into_iter().map(TaskMetrics::of).collect();
    }
}

impl OperatorMetrics {
    fn of(
        OperatorView { info, meter, busy }: &OperatorView,
        subtask: usize,
        now: Timestamp,
    ) -> Self {
        #[allow(clippy::cast_precision_loss, reason = "it is exact for any date")]
        let behind = |time: Timestamp| (now.as_millis() as f64 - time.as_millis() as f64) / 1000.0;
        let (watermark, user) = (meter.watermark(), meter.user.lock().clone());
        Self {
            name: info.name.clone(),
            id: info.id,
            subtask,
            records_in: meter.records_in.get(),
            records_out: meter.records_out(),
            side_outputs: meter.side_outputs().map(|(name, count)| (name.into(), count)).collect(),
            late_records: meter.late_records.get(),
            future_records: meter.future_records.get(),
            failed_records: meter.failed_records.get(),
            state_entries: meter.state_entries.get(),
            busy_seconds: busy.seconds(),
            watermark,
            lag_seconds: watermark.filter(|_| info.kind == NodeKind::Source).map(behind),
            slowest_split: meter.slowest_split.lock().clone(),
            counters: user.counters.into_iter().map(|(name, it)| (name, it.get())).collect(),
            gauges: user.gauges.into_iter().map(|(name, it)| (name, it.get())).collect(),
            histograms: user.histograms.into_iter().map(|(name, it)| (name, it.get())).collect(),
        }
    }

    /// Adds the work of a combiner: a copy of this operator that pre-aggregates in an upstream
    /// task.
    fn add_combiner(&mut self, OperatorView { meter, busy, .. }: &OperatorView) {
        self.records_in += meter.records_in.get();
        self.state_entries += meter.state_entries.get();
        self.busy_seconds += busy.seconds();
    }
}

impl TaskMetrics {
    fn of(task: &TaskView) -> Self {
        let head = &task.operator(task.head).info;
        Self {
            head: head.name.clone(),
            id: head.id,
            subtask: task.subtask.index(),
            busy_seconds: task.times.busy.seconds(),
            idle_seconds: task.times.idle.seconds(),
            back_pressured_seconds: task.times.back_pressured.seconds(),
        }
    }
}
