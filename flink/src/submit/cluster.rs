//! A client for Flink's REST API.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::multipart::Form;
use ureq::{Agent, Body};

use super::trace::{MORE_SLOTS, cause};

/// The prefix of the supported Flink versions. The bridge uses classes that change between minor
/// versions.
const SUPPORTED: &str = "2.3.";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout of a request that the JobManager answers from memory.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// The timeout of any other request, such as an upload.
const WORK_TIMEOUT: Duration = Duration::from_secs(600);

/// How long a job that has just ended may still hold its slots.
const RELEASE_TIME: Duration = Duration::from_secs(3);

const POLL: Duration = Duration::from_millis(100);

/// The REST endpoint of a JobManager.
pub struct Cluster {
    url: String,
    /// The URL without its credentials, for messages.
    shown: String,
    /// The `user:password@` in `url`.
    login: Option<String>,
    agent: Agent,
}

/// The state of a job on the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Progress {
    /// Flink's job status, such as `RUNNING` or `FINISHED`.
    pub state: String,
    /// The time since the job was submitted, in milliseconds.
    pub duration: u64,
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
    pub fn at(url: &str) -> Result<Self> {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", url.trim_end_matches('/'));
        let uri: Uri = url.parse().map_err(|error| format!("`--flink` is not a URL: {error}"))?;
        let login = uri.authority().and_then(|it| it.as_str().rsplit_once('@')).map(|it| it.0);
        let login = login.map(|login| format!("{login}@"));
        let shown = login.iter().fold(url.clone(), |url, login| url.replace(login, ""));
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as Java 17 does")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(WORK_TIMEOUT))
            // Flink closes a connection after some answers without saying so.
            .max_idle_connections(0)
            .tls_config(tls.build());
        Ok(Self { url, shown, login, agent: config.build().into() })
    }

    /// `text` without this cluster's password.
    pub fn conceal(&self, text: &str) -> String {
        self.login.as_ref().map_or_else(|| text.to_owned(), |login| text.replace(login, ""))
    }

    /// The URL of the job's page in Flink's web UI.
    pub fn page_of(&self, job: &str) -> String {
        format!("{}/#/job/running/{job}", self.shown)
    }

    /// The job's status and duration.
    pub fn progress(&self, job: &str) -> Result<Progress> {
        self.get(&format!("/jobs/{job}"))
    }

    /// The time and the cause of each of the job's recent failures, oldest first.
    pub fn failures(&self, job: &str) -> Result<Vec<(u64, String)>> {
        let history: Value = self.get(&format!("/jobs/{job}/exceptions"))?;
        let entries = history["exceptionHistory"]["entries"].as_array().into_iter().flatten();
        let failure =
            |it: &Value| it["timestamp"].as_u64().zip(it["stacktrace"].as_str().map(cause));
        Ok(entries.rev().filter_map(failure).collect())
    }

    /// Why a job whose state is `FAILED` has failed.
    pub fn cause_of_failure(&self, job: &str) -> Result<String> {
        let result: Value = self.get(&format!("/jobs/{job}/execution-result"))?;
        let trace = result["job-execution-result"]["failure-cause"]["stack-trace"].as_str();
        let cause = trace.map(cause).or(self.failures(job)?.pop().map(|(_, cause)| cause));
        Ok(cause.unwrap_or_else(|| "the job has failed, and Flink does not say why".to_owned()))
    }

    /// Stops the job with a savepoint, and returns the savepoint's location. `folder` is a URI, and
    /// `None` means the job's default folder.
    pub fn stop(&self, job: &str, folder: Option<&str>, drain: bool) -> Result<String> {
        let request = json!({ "targetDirectory": folder, "drain": drain });
        let trigger: Value = self.post(&format!("/jobs/{job}/stop"), &request)?;
        let trigger = trigger["request-id"].as_str().unwrap_or_default();
        loop {
            let status: Value = self.get(&format!("/jobs/{job}/savepoints/{trigger}"))?;
            if let Some(location) = status["operation"]["location"].as_str() {
                return Ok(location.to_owned());
            }
            if let Some(trace) = status["operation"]["failure-cause"]["stack-trace"].as_str() {
                return Err(format!("Flink cannot write the savepoint: {}", cause(trace)).into());
            }
            thread::sleep(POLL);
        }
    }

    /// Cancels the job, without a savepoint.
    pub fn cancel(&self, job: &str) -> Result<()> {
        let request = self.agent.patch(format!("{}/jobs/{job}?mode=cancel", self.url));
        self.read::<IgnoredAny>(request.send("")).map(drop)
    }

    /// Refuses a Flink version that the bridge does not support. Returns the cluster's total of
    /// slots, or `None` if it is elastic: it can add TaskManagers, or scale a job down.
    pub(super) fn inspect(&self) -> Result<Option<usize>> {
        #[derive(Deserialize)]
        struct Setting {
            key: String,
            value: String,
        }
        let Overview { flink_version, slots_total, .. } = self.get("/overview")?;
        if !flink_version.starts_with(SUPPORTED) {
            let shown = &self.shown;
            let problem =
                format!("{shown} runs Flink {flink_version}, and this build supports {SUPPORTED}x");
            return Err(problem.into());
        }
        let is_elastic = |Setting { key, value }: &Setting| match &**key {
            "execution.target" => value.starts_with("kubernetes") || value.starts_with("yarn"),
            "kubernetes.cluster-id" | "yarn.application.id" | "scheduler-mode" => true,
            "jobmanager.scheduler" => value.eq_ignore_ascii_case("adaptive"),
            _ => false,
        };
        let settings: Vec<Setting> = self.get("/jobmanager/config")?;
        Ok((!settings.iter().any(is_elastic)).then_some(slots_total))
    }

    /// Fails unless that many `slots` are free, or become so within [`RELEASE_TIME`].
    pub(super) fn require_free(&self, slots: usize) -> Result<()> {
        let asked = Instant::now();
        loop {
            let Overview { slots_total, slots_available, .. } = self.get("/overview")?;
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
        let upload = self.agent.post(format!("{}/jars/upload", self.url));
        let uploaded: Value =
            self.read(upload.send(Form::new().file("jarfile", jar)?)).map_err(|error| {
                format!(
                    "cannot upload the job: {error}\nhelp: the cluster needs `web.submit.enable`, \
                     or else use `--jar` and `flink run`"
                )
            })?;
        let name = uploaded["filename"].as_str().and_then(|path| path.rsplit('/').next());
        let path = format!("/jars/{}", name.unwrap_or_default());
        let started: Result<Value> = self.post(&format!("{path}/run"), &json!({}));
        // The jar is no longer needed, since a job that has started has its own copy.
        let deleted =
            self.read::<IgnoredAny>(self.agent.delete(format!("{}{path}", self.url)).call());
        if let Err(error) = deleted {
            tracing::warn!("the uploaded jar stays on the JobManager: {error}");
        }
        Ok(started?["jobid"].as_str().ok_or("Flink has started no job")?.to_owned())
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let request = self.agent.get(format!("{}{path}", self.url));
        self.read(request.config().timeout_global(Some(ANSWER_TIMEOUT)).build().call())
    }

    fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let request = self.agent.post(format!("{}{path}", self.url));
        self.read(request.content_type("application/json").send(body.to_string()))
    }

    fn read<T: DeserializeOwned>(&self, answer: Result<Response<Body>, ureq::Error>) -> Result<T> {
        #[derive(Deserialize)]
        struct Refusal {
            errors: Vec<String>,
        }
        let shown = &self.shown;
        let response = answer.and_then(|mut it| Ok((it.status(), it.body_mut().read_to_vec()?)));
        let (status, body) = response.map_err(|error| {
            format!("cannot reach Flink at {shown}: {error}\nhelp: `--flink` is the address of its web UI")
        })?;
        let strange = |_| format!("{shown} does not answer as Flink does, but with {status}");
        if status.is_success() {
            return Ok(serde_json::from_slice(&body).map_err(strange)?);
        }
        let Refusal { errors } = serde_json::from_slice(&body).map_err(strange)?;
        Err(cause(&errors.join("\n")).into())
    }
}
