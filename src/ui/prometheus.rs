//! A job's metrics in Prometheus's text format.
//!
//! Names that users chose appear only as label values, where any text is allowed.

use std::fmt::{Display, Write};

use crate::metrics::{JobMetrics, OperatorMetrics, TaskMetrics};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A metric's name, its help, and how to read its value. A name that ends in `_total` is a counter.
type Metric<Of> = (&'static str, &'static str, fn(&Of) -> Option<f64>);

#[allow(clippy::cast_precision_loss, reason = "Prometheus keeps only floats")]
const OF_OPERATORS: [Metric<OperatorMetrics>; 9] = [
    ("records_in_total", "Records taken.", |it| Some(it.records_in as f64)),
    ("records_out_total", "Records emitted, to side outputs too.", |it| {
        Some(it.records_out as f64)
    }),
    ("late_records_total", "Records too late for any window.", |it| Some(it.late_records as f64)),
    ("future_records_total", "Records too far ahead of the clock.", |it| {
        Some(it.future_records as f64)
    }),
    ("failed_records_total", "Records handed on as failed.", |it| Some(it.failed_records as f64)),
    ("state_entries", "Keys with state, or values in windows.", |it| Some(it.state_entries as f64)),
    ("operator_busy_seconds_total", "Time in the operator's own code.", |it| Some(it.busy_seconds)),
    ("watermark_seconds", "The watermark, since 1970.", |it| {
        Some(it.watermark?.as_millis() as f64 / 1000.0)
    }),
    ("source_lag_seconds", "How far the watermark is behind the clock.", |it| it.lag_seconds),
];

const OF_TASKS: [Metric<TaskMetrics>; 3] = [
    ("task_busy_seconds_total", "Time in operators.", |it| Some(it.busy_seconds)),
    ("task_idle_seconds_total", "Time waiting for input.", |it| Some(it.idle_seconds)),
    ("task_back_pressured_seconds_total", "Time waiting for a later task.", |it| {
        Some(it.back_pressured_seconds)
    }),
];

#[allow(clippy::cast_precision_loss, reason = "Prometheus keeps only floats")]
const OF_JOB: [Metric<JobMetrics>; 9] = [
    ("uptime_seconds", "Time since the job started.", |it| Some(it.elapsed_seconds)),
    ("stage", "In batch mode, the stage that is running.", |it| Some(it.stage?.number as f64)),
    ("stage_done_ratio", "The share of its input that it has read.", |it| {
        Some(f64::from(it.stage?.percent_done) / 100.0)
    }),
    ("restarts_total", "Restarts after a failure.", |it| Some(it.restarts as f64)),
    ("checkpoints_total", "Checkpoints stored.", |it| Some(it.checkpoints.completed as f64)),
    ("checkpoint_failures_total", "Checkpoints that failed.", |it| {
        Some(it.checkpoints.failed as f64)
    }),
    ("checkpoint_duration_seconds", "What the last checkpoint took.", |it| {
        Some(it.checkpoints.recent.last()?.duration_seconds)
    }),
    ("checkpoint_size_bytes", "The size of the last checkpoint.", |it| {
        Some(it.checkpoints.recent.last()?.bytes as f64)
    }),
    ("checkpoint_written_bytes", "What was written for the last checkpoint.", |it| {
        Some(it.checkpoints.recent.last()?.written_bytes as f64)
    }),
];

pub fn write(job: &JobMetrics) -> String {
    let operators: Vec<_> = job
        .operators
        .iter()
        .map(|it| (labels("operator", &it.name, it.id, it.subtask), it))
        .collect();
    let tasks: Vec<_> =
        job.tasks.iter().map(|it| (labels("task", &it.head, it.id, it.subtask), it)).collect();
    let mut page = Exposition::default();
    page.metrics(&OF_OPERATORS, &operators);
    page.metrics(&OF_TASKS, &tasks);
    page.metrics(&OF_JOB, &[(String::new(), job)]);

    page.family("side_output_records_total", "counter", "Records emitted to one side output.");
    for (labels, (name, count)) in named(&operators, |it| &it.side_outputs) {
        page.sample("", &format!("{labels},output={}", quoted(name)), count);
    }
    page.family("user_total", "counter", "The operators' own counters.");
    for (labels, (name, count)) in named(&operators, |it| &it.counters) {
        page.sample("", &format!("{labels},name={}", quoted(name)), count);
    }
    page.family("user_value", "gauge", "The operators' own gauges.");
    for (labels, (name, value)) in named(&operators, |it| &it.gauges) {
        page.sample("", &format!("{labels},name={}", quoted(name)), number(*value));
    }
    page.family("user_distribution", "histogram", "The operators' own histograms.");
    for (labels, (name, histogram)) in named(&operators, |it| &it.histograms) {
        let labels = format!("{labels},name={}", quoted(name));
        for (bound, count) in histogram.buckets.iter().chain([&(f64::INFINITY, histogram.count)]) {
            page.sample("_bucket", &format!("{labels},le=\"{}\"", number(*bound)), count);
        }
        page.sample("_sum", &labels, number(histogram.sum));
        page.sample("_count", &labels, histogram.count);
    }
    page.text
}

/// The items that `of` finds in each operator, with that operator's labels.
fn named<'a, I: IntoIterator>(
    operators: &'a [(String, &OperatorMetrics)],
    of: impl Fn(&'a OperatorMetrics) -> I,
) -> impl Iterator<Item = (&'a String, I::Item)> {
    operators
        .iter()
        .flat_map(move |(labels, it)| of(it).into_iter().map(move |item| (labels, item)))
}

#[derive(Default)]
struct Exposition {
    text: String,
    /// The name of the metric family that is being written.
    family: &'static str,
}

impl Exposition {
    fn metrics<Of>(&mut self, metrics: &[Metric<Of>], subjects: &[(String, &Of)]) {
        for (name, help, read) in metrics {
            self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
            for (labels, value) in
                subjects.iter().filter_map(|(labels, it)| Some((labels, read(it)?)))
            {
                self.sample("", labels, number(value));
            }
        }
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        _ = writeln!(self.text, "# HELP chainfuse_{name} {help}\n# TYPE chainfuse_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
        _ = writeln!(self.text, "chainfuse_{}{suffix}{open}{labels}{close} {value}", self.family);
    }
}

/// The labels of an operator or a task. The id keeps those with the same name apart.
fn labels(kind: &str, name: &str, id: impl Display, subtask: usize) -> String {
    format!("{kind}={},id=\"{id}\",subtask=\"{subtask}\"", quoted(name))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"))
}

fn number(value: f64) -> String {
    match value {
        f64::INFINITY => "+Inf".to_owned(),
        f64::NEG_INFINITY => "-Inf".to_owned(),
        _ => value.to_string(),
    }
}
