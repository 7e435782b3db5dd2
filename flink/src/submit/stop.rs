//! Stops a job with a savepoint, once its tasks run, and through outages of its JobManager.

use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use serde_json::{Value, json};

use super::Cluster;
use super::cluster::{POLL, STARTING, count_tasks, has_ended, patiently};
use super::endpoint::Trouble;
use super::trace::cause;

/// How long the tasks of a job may take to start, with the state that they restore.
const START_TIMEOUT: Duration = Duration::from_secs(600);

/// Enough to outlast the three seconds for which Flink caches a job's history.
const HISTORY_POLLS: u128 = 5000 / POLL.as_millis();

/// How Flink's schedulers say that they take no savepoint just now.
const NOT_YET: [&str; 2] =
    ["Not all required tasks are currently running", "currently not executing"];

/// What stands before and after the location, if a job has failed after its savepoint.
const WRITTEN: (&str, &str) = ("A savepoint has been created at: ", ", but the corresponding job");

/// A job that has ended with a savepoint.
pub struct Stopped {
    /// The location of the savepoint.
    pub savepoint: String,
    /// Why the job has failed afterwards, if it has. Its sinks may then not have published all.
    pub failure: Option<String>,
}

impl Cluster {
    /// Stops the job with a savepoint in `folder`, which is a URI, or else in the job's default folder. It waits for
    /// tasks that are starting.
    pub fn stop(&self, job: &str, folder: Option<&str>, drain: bool) -> Result<Stopped> {
        let own = folder.is_none().then(|| self.note(job, "savepoint-dir")).flatten();
        let folder = folder.or(own.as_deref());
        let (began, mut has_said, mut has_asked) = (Instant::now(), false, false);
        while began.elapsed() < START_TIMEOUT {
            let details: Value = patiently(|| self.endpoint.get(&format!("/jobs/{job}")))?;
            let state = details["state"].as_str().unwrap_or_default();
            if has_ended(state) && has_asked {
                return self.find_savepoint(job, state);
            } else if has_ended(state) {
                return Err(
                    format!("the job is {state} already, so there is nothing to stop").into()
                );
            }
            has_asked |= is_running(&details);
            if is_running(&details)
                && let Some(stopped) =
                    self.try_to_stop(job, folder, drain, details["now"].as_u64())?
            {
                return Ok(stopped);
            }
            if began.elapsed() > Duration::from_secs(2) && !std::mem::replace(&mut has_said, true) {
                tracing::info!("waiting until all the tasks of the job run");
            }
            thread::sleep(POLL);
        }
        Err("the tasks of the job have not all run for ten minutes, and Flink takes no savepoint until they do\n\
             help: `cancel` ends the job, and keeps its checkpoints"
            .into())
    }

    /// `None` if Flink has not taken the request, or has forgotten it. `now` is by the JobManager's clock.
    fn try_to_stop(
        &self,
        job: &str,
        folder: Option<&str>,
        drain: bool,
        now: Option<u64>,
    ) -> Result<Option<Stopped>> {
        // With an id of ours, a request whose answer is lost can be repeated.
        let trigger = format!("{:032x}", fastrand::u128(..));
        let request = json!({ "targetDirectory": folder, "drain": drain, "triggerId": trigger });
        let accepted: Value =
            patiently(|| self.endpoint.post(&format!("/jobs/{job}/stop"), &request))?;
        let path = format!(
            "/jobs/{job}/savepoints/{}",
            accepted["request-id"].as_str().unwrap_or(&trigger)
        );
        loop {
            let operation = match patiently(|| self.endpoint.get::<Value>(&path)) {
                Ok(mut status) => status["operation"].take(),
                // A JobManager that has taken over knows nothing of the request.
                Err(Trouble::Refused(_)) => return Ok(None),
                Err(trouble) => return Err(format!("{trouble}\n{}", may_be_written(job)).into()),
            };
            if let Some(location) = operation["location"].as_str() {
                return Ok(Some(Stopped { savepoint: location.to_owned(), failure: None }));
            }
            if let Some(trace) = operation["failure-cause"]["stack-trace"].as_str() {
                return self.after_failure(job, trace, now);
            }
            thread::sleep(POLL);
        }
    }

    fn after_failure(&self, job: &str, trace: &str, since: Option<u64>) -> Result<Option<Stopped>> {
        if let Some((location, _)) =
            trace.split_once(WRITTEN.0).and_then(|(_, rest)| rest.split_once(WRITTEN.1))
        {
            let failure = Some(self.cause_after_savepoint(job, trace, since));
            Ok(Some(Stopped { savepoint: location.to_owned(), failure }))
        } else if NOT_YET.iter().any(|phrase| trace.contains(phrase)) {
            Ok(None)
        } else {
            Err(format!("Flink cannot write the savepoint: {}", cause(trace)).into())
        }
    }

    /// Flink's default scheduler says only that a task has failed. That task's error reaches the history later.
    fn cause_after_savepoint(&self, job: &str, trace: &str, since: Option<u64>) -> String {
        let is_telling = |cause: &String| !cause.contains(WRITTEN.0);
        let recorded = |_| {
            thread::sleep(POLL);
            let recent = self.failures(job).ok()?.into_iter().filter(|&(at, _)| Some(at) >= since);
            recent.map(|(_, cause)| cause).find(is_telling)
        };
        let cause =
            Some(cause(trace)).filter(is_telling).or_else(|| (0..HISTORY_POLLS).find_map(recorded));
        cause.unwrap_or_else(|| "Flink does not say why".to_owned())
    }

    /// For a job that has come to that `state` after a request that Flink no longer knows.
    fn find_savepoint(&self, job: &str, state: &str) -> Result<Stopped> {
        let history = patiently(|| self.endpoint.get::<Value>(&format!("/jobs/{job}/checkpoints")));
        let latest = &history.unwrap_or_default()["latest"]["savepoint"];
        let savepoint = latest["external_path"]
            .as_str()
            .filter(|_| latest["checkpoint_type"] == "SYNC_SAVEPOINT");
        let savepoint =
            savepoint.ok_or_else(|| format!("the job is {state}\n{}", may_be_written(job)))?;
        let failure = (state != "FINISHED").then(|| format!("it is {state}"));
        Ok(Stopped { savepoint: savepoint.to_owned(), failure })
    }
}

/// Whether the job with these `details` runs, and none of its tasks has yet to.
fn is_running(details: &Value) -> bool {
    details["state"] == "RUNNING"
        && count_tasks(details, &["CREATED"]) + count_tasks(details, STARTING) == 0
}

fn may_be_written(job: &str) -> String {
    let start = job.get(..6).unwrap_or(job);
    format!(
        "note: the savepoint may have been written all the same; look for `savepoint-{start}-*/_metadata` in its folder"
    )
}
