//! Extracts the message that matters from a Java stack trace.

/// How the bridge's own exceptions begin. Their messages are complete.
const OURS: [&str; 2] = ["chainfuse.bridge.Failure: ", "chainfuse.bridge.Crash: "];

/// How Flink's error for a bad option begins. It names the option, which its causes do not.
const BAD_OPTION: &str = "Could not parse value ";

pub const MORE_SLOTS: &str = "help: lower `--parallelism`, end other jobs, or add TaskManagers";

/// Flink's errors whose remedy is a flag of ours: a phrase of each, the problem, and the help.
const EXPLAINED: [(&str, &str, &str); 6] = [
    (
        "Property [targetDirectory] must be",
        "the job has no folder for savepoints",
        "help: pass `--savepoint DIR`",
    ),
    (
        "Unrecognized checkpoint version number",
        "the savepoint is from a later version of Flink",
        "help: `run --from` it with `--savepoint` and Ctrl-C gives one that every version takes",
    ),
    ("NoResourceAvailableException", "the cluster has too few free slots or resources", MORE_SLOTS),
    (
        "Cannot map checkpoint/savepoint state for operator",
        "the savepoint has state that no operator claims",
        "help: give the operator its old `uid`, or pass `--drop-unclaimed-state`",
    ),
    (
        "FlinkJobNotFoundException",
        "the cluster knows no such job",
        "help: pass the id that `submit` printed",
    ),
    (
        "Max parallelism mismatch",
        "the savepoint has another maximum parallelism",
        "help: pass the `--max-parallelism` that it was taken with",
    ),
];

/// The message of the bridge's exception, or else of the root cause.
pub fn cause(trace: &str) -> String {
    let ours = OURS.iter().find_map(|name| Some(trace.split_once(name)?.1));
    let exception = ours.or_else(|| trace.rfind(BAD_OPTION).map(|start| &trace[start..]));
    let exception =
        exception.unwrap_or_else(|| trace.rsplit("\nCaused by: ").next().unwrap_or(trace));
    let is_frame = |line: &str| line.starts_with("\tat ") || line.starts_with("\t... ");
    let message: Vec<_> = exception.lines().take_while(|line| !is_frame(line)).collect();
    let message = message.join("\n").trim_end().to_owned();
    match EXPLAINED.iter().find(|(sign, ..)| trace.contains(sign)) {
        Some((_, problem, help)) => format!("{problem}\nnote: {message}\n{help}"),
        None => message,
    }
}
