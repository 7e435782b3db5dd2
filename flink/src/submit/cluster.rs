//! A client for Flink's REST API.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::unversioned::multipart::Form;

use super::endpoint::{Credentials, Endpoint, Trouble};
use super::trace::{MORE_SLOTS, cause};
use super::version::{SUPPORTED, is_supported};

/// How long a job is asked after without an answer, as while a JobManager takes over from another.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// How long a JobManager that has taken over may need to find its jobs.
const RECOVERY_TIME: Duration = Duration::from_secs(10);

/// How long a job that has just ended may still hold its slots.
const RELEASE_TIME: Duration = Duration::from_secs(3);

/// How long `--detach` looks out for a job that fails as it starts.
const START_TIME: Duration = Duration::from_secs(20);

/// The states of a task between its being wanted and its operators being open.
pub(super) const STARTING: &[&str] = &["SCHEDULED", "DEPLOYING", "INITIALIZING"];

pub(super) const POLL: Duration = Duration::from_millis(100);

/// The REST endpoint of a JobManager.
pub struct Cluster {
    pub(super) endpoint: Endpoint,
}

/// The state of a job on the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Progress {
    /// Flink's job status, such as `RUNNING` or `FINISHED`.
    pub state: String,
    /// The time since the job was submitted, in milliseconds.
    pub duration: u64,
}

impl Progress {
    /// Whether the job has finished, failed or been cancelled.
    pub fn has_ended(&self) -> bool {
        has_ended(&self.state)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Overview {
    flink_version: String,
    slots_total: usize,
    slots_available: usize,
}

impl Cluster {
    /// The cluster at `url`. Without a scheme, `http` is assumed.
    pub fn at(url: &str, credentials: &Credentials) -> Result<Self> {
        Endpoint::new(url, credentials).map(|endpoint| Self { endpoint })
    }

    /// Its URL, without any password.
    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    /// The URL of the job's page in Flink's web UI.
    pub fn page_of(&self, job: &str) -> String {
        format!("{}/#/job/running/{job}", self.url())
    }

    /// The job's status and duration. This waits out an outage.
    pub fn progress(&self, job: &str) -> Result<Progress> {
        Ok(patiently(|| self.endpoint.get(&format!("/jobs/{job}")))?)
    }

    /// Waits until the first tasks of a job have opened their operators, and fails if the job does before that. It
    /// does not wait for a long restore, or for a TaskManager that has yet to come.
    pub fn await_start(&self, job: &str) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < START_TIME {
            let details: Value = patiently(|| self.endpoint.get(&format!("/jobs/{job}")))?;
            let has_started =
                count_tasks(&details, &["RUNNING"]) > 0 && count_tasks(&details, STARTING) == 0;
            match details["state"].as_str().unwrap_or_default() {
                "FAILED" => return Err(self.cause_of_failure(job)?.into()),
                state if has_ended(state) || state == "RUNNING" && has_started => break,
                _ => thread::sleep(POLL),
            }
        }
        Ok(())
    }

    /// Waits for the end of a job that has been stopped or cancelled, by which its sinks have committed. A cluster
    /// in application mode goes away with its job, so one that does not answer counts as that end.
    pub fn await_end(&self, job: &str) {
        while self.endpoint.get(&format!("/jobs/{job}")).is_ok_and(|it: Progress| !it.has_ended()) {
            thread::sleep(POLL);
        }
    }

    /// The time and the cause of each of the job's recent failures, oldest first.
    pub fn failures(&self, job: &str) -> Result<Vec<(u64, String)>> {
        let history: Value = self.endpoint.get(&format!("/jobs/{job}/exceptions"))?;
        let entries = history["exceptionHistory"]["entries"].as_array().into_iter().flatten();
        let failure =
            |it: &Value| it["timestamp"].as_u64().zip(it["stacktrace"].as_str().map(cause));
        Ok(entries.rev().filter_map(failure).collect())
    }

    /// Why a job whose state is `FAILED` has failed.
    pub fn cause_of_failure(&self, job: &str) -> Result<String> {
        let result: Value = self.endpoint.get(&format!("/jobs/{job}/execution-result"))?;
        let trace = result["job-execution-result"]["failure-cause"]["stack-trace"].as_str();
        let cause = trace.map(cause).or(self.failures(job)?.pop().map(|(_, cause)| cause));
        Ok(cause.unwrap_or_else(|| "the job has failed, and Flink does not say why".to_owned()))
    }

    /// What the bridge has noted of `job` under that `name`.
    pub(super) fn note(&self, job: &str, name: &str) -> Option<String> {
        let config: Value = patiently(|| self.endpoint.get(&format!("/jobs/{job}/config"))).ok()?;
        config["execution-config"]["user-config"][format!("chainfuse.{name}")]
            .as_str()
            .map(String::from)
    }

    /// Fails if a job with that `identity` has not ended.
    pub(super) fn refuse_twin(&self, identity: &str) -> Result<()> {
        let all: Value = self.endpoint.get("/jobs")?;
        let jobs = all["jobs"].as_array().into_iter().flatten();
        let mut jobs = jobs.filter_map(|job| job["id"].as_str().zip(job["status"].as_str()));
        let is_twin = |&(job, state): &(&str, &str)| {
            !has_ended(state) && self.note(job, "identity").is_some_and(|it| it == identity)
        };
        jobs.find(is_twin).map_or(Ok(()), |(job, _)| {
            Err(format!(
                "this job is running already, as {job}, and a second one would repeat its output\n\
                 help: `stop` or `cancel` that first, or give another job a `--checkpoint-dir` of its own"
            )
            .into())
        })
    }

    /// Cancels the job, without a savepoint.
    pub fn cancel(&self, job: &str) -> Result<()> {
        let request = self.endpoint.request(Agent::patch, &format!("/jobs/{job}?mode=cancel"));
        Ok(self.endpoint.read::<IgnoredAny>(request.send("")).map(drop)?)
    }

    /// Refuses a Flink version that the bridge does not support. Returns the cluster's total of
    /// slots, or `None` if it is elastic: it can add TaskManagers, or scale a job down.
    pub(super) fn inspect(&self) -> Result<Option<usize>> {
        #[derive(Deserialize)]
        struct Setting {
            key: String,
            value: String,
        }
        let Overview { flink_version, slots_total, .. } = self.endpoint.get("/overview")?;
        if !is_supported(&flink_version) {
            let (url, supported) = (self.url(), SUPPORTED.join(", "));
            return Err(format!(
                "{url} runs Flink {flink_version}, and this build supports {supported}"
            )
            .into());
        }
        let is_elastic = |Setting { key, value }: &Setting| match &**key {
            "execution.target" => value.starts_with("kubernetes") || value.starts_with("yarn"),
            "kubernetes.cluster-id" | "yarn.application.id" | "scheduler-mode" => true,
            "jobmanager.scheduler" => value.eq_ignore_ascii_case("adaptive"),
            _ => false,
        };
        let settings: Vec<Setting> = self.endpoint.get("/jobmanager/config")?;
        Ok((!settings.iter().any(is_elastic)).then_some(slots_total))
    }

    /// Fails unless that many `slots` are free, or become so within [`RELEASE_TIME`].
    pub(super) fn require_free(&self, slots: usize) -> Result<()> {
        let asked = Instant::now();
        loop {
            let Overview { slots_total, slots_available, .. } = self.endpoint.get("/overview")?;
            if slots_available >= slots {
                return Ok(());
            }
            if slots_total < slots || asked.elapsed() > RELEASE_TIME {
                return Err(format!(
                    "the job needs {slots} slots, and {slots_available} of the cluster's \
                     {slots_total} are free\n{MORE_SLOTS}"
                )
                .into());
            }
            thread::sleep(POLL);
        }
    }

    /// Uploads and starts `jar`, and returns the id of its job.
    pub(super) fn run(&self, jar: &Path) -> Result<String> {
        let upload = self.endpoint.request(Agent::post, "/jars/upload");
        let uploaded: Value = self
            .endpoint
            .read(upload.send(Form::new().file("jarfile", jar)?))
            .map_err(|error| {
                format!(
                    "cannot upload the job: {error}\nhelp: the cluster needs `web.submit.enable`, \
                     or else use `--jar` and `flink run`"
                )
            })?;
        let name = uploaded["filename"].as_str().and_then(|path| path.rsplit('/').next());
        let path = format!("/jars/{}", name.unwrap_or_default());
        let started = self.endpoint.post::<Value>(&format!("{path}/run"), &json!({}));
        // The jar is no longer needed, since a job that has started has its own copy.
        let deleted =
            self.endpoint.read::<IgnoredAny>(self.endpoint.request(Agent::delete, &path).call());
        if let Err(error) = deleted {
            tracing::warn!("the uploaded jar stays on the JobManager: {error}");
        }
        Ok(started?["jobid"].as_str().ok_or("Flink has started no job")?.to_owned())
    }
}

pub(super) fn has_ended(state: &str) -> bool {
    ["FINISHED", "FAILED", "CANCELED"].contains(&state)
}

/// How many tasks of the job with these `details` are in one of the `states`.
pub(super) fn count_tasks(details: &Value, states: &[&str]) -> u64 {
    let vertices = details["vertices"].as_array().into_iter().flatten();
    vertices
        .flat_map(|vertex| states.iter().filter_map(|state| vertex["tasks"][state].as_u64()))
        .sum()
}

/// Repeats `request` during an outage. Just after one, a JobManager that takes over may not know the job yet.
pub(super) fn patiently<T>(request: impl Fn() -> Result<T, Trouble>) -> Result<T, Trouble> {
    let (began, mut recovered) = (Instant::now(), None);
    loop {
        match request() {
            Err(Trouble::Outage(_)) if began.elapsed() < OUTAGE_TIMEOUT => {
                recovered = Some(Instant::now());
            }
            Err(Trouble::Refused(_))
                if recovered.is_some_and(|it| it.elapsed() < RECOVERY_TIME) => {}
            answer => return answer,
        }
        thread::sleep(POLL);
    }
}
