//! The sentence that matters in a Java stack trace.

/// How the bridge's own exceptions begin. Their messages are complete.
const OURS: [&str; 2] = ["chainfuse.bridge.Failure: ", "chainfuse.bridge.Crash: "];

pub const MORE_SLOTS: &str = "help: lower `--parallelism`, end other jobs, or add TaskManagers";

/// The message of the bridge's exception, or else of the root cause.
pub fn cause(trace: &str) -> String {
    let ours = OURS.iter().filter_map(|name| Some(trace.split_once(name)?.1)).next();
    let exception = ours.unwrap_or_else(|| trace.rsplit("\nCaused by: ").next().unwrap_or(trace));
    let is_frame = |line: &str| line.starts_with("\tat ") || line.starts_with("\t... ");
    let message: Vec<_> = exception.lines().take_while(|line| !is_frame(line)).collect();
    let message = message.join("\n").trim_end().to_owned();
    if trace.contains("NoResourceAvailableException") {
        return format!("the cluster has too few free slots or resources: {message}\n{MORE_SLOTS}");
    }
    message
}
