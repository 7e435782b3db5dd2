//! Requests to a schema registry, with retries.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use chainfuse_core::{BoxError, Result};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::{Request, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::excerpt::excerpt;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// The limit on one request, so that there is time to ask another of the registry's servers.
const LONGEST_REQUEST: Duration = Duration::from_secs(10);

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Http {
    /// Without credentials, and without a slash at the end.
    pub urls: Vec<String>,
    /// `user:password`.
    pub login: Option<String>,
    pub root_certificates: Option<PathBuf>,
    pub timeout: Duration,
    agent: OnceLock<Agent>,
}

/// The answer to a request that the registry has understood and turned down.
#[derive(Deserialize)]
pub struct Refusal {
    #[serde(skip)]
    pub status: StatusCode,
    /// The registry's own code, such as 40403 for an unknown schema.
    #[serde(default)]
    pub error_code: u32,
    pub message: String,
}

impl Http {
    /// `urls` have commas between them. The first `user:password@` among them is for all.
    pub fn new(urls: &str) -> Self {
        // A comma may be in a password too, so only one before a scheme parts two URLs.
        let urls = urls.replace(", http", ",http").replace(",http", "\nhttp");
        let (logins, urls): (Vec<_>, _) = urls.lines().map(split_login).unzip();
        Self {
            urls,
            login: logins.into_iter().flatten().next(),
            root_certificates: None,
            timeout: Duration::from_secs(60),
            agent: OnceLock::new(),
        }
    }

    /// A copy that has made no request yet, and so can be set up otherwise.
    pub fn unused(&self) -> Self {
        Self { agent: OnceLock::new(), ..self.clone() }
    }

    /// Posts `body` to `path`, or gets that if there is none. `task` says what for, in an error.
    pub fn call<A: DeserializeOwned>(
        &self,
        task: &str,
        path: &str,
        body: Option<&str>,
    ) -> Result<Result<A, Refusal>> {
        let agent = self.agent().map_err(|cause| self.failure(task, &cause.to_string()))?;
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut urls = self.urls.iter().cycle();
        let (status, text) = loop {
            let url = format!("{}{path}", urls.next().map_or("", String::as_str));
            let cause = match self.request(agent, &url, body) {
                Ok((status, text)) if is_passing(status) => refusal(status, &text).to_string(),
                Ok(answer) => break answer,
                Err(error) if is_outage(&error) => error.to_string(),
                Err(error) => return Err(self.failure(task, &error.to_string())),
            };
            if began.elapsed() >= self.timeout {
                let cause =
                    format!("no answer within the `timeout` of {:?} ({cause})", self.timeout);
                return Err(self.failure(task, &cause));
            }
            if pause == FIRST_PAUSE {
                tracing::warn!("{}; trying again", self.failure(task, &cause));
            }
            thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        };
        if !status.is_success() {
            return Ok(Err(refusal(status, &text)));
        }
        serde_json::from_str(&text).map(Ok).map_err(|_| {
            self.failure(task, &format!("the answer is not a registry's: {:?}", excerpt(&text)))
        })
    }

    pub fn failure(&self, task: &str, cause: &str) -> BoxError {
        format!("cannot {task} at the schema registry {}: {cause}", self.urls.join(",")).into()
    }

    fn request(
        &self,
        agent: &Agent,
        url: &str,
        body: Option<&str>,
    ) -> Result<(StatusCode, String), ureq::Error> {
        let mut request = Request::get(url).header("Accept", MEDIA_TYPE);
        if let Some(login) = &self.login {
            request =
                request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let mut answer = match body {
            Some(body) => {
                agent.run(request.method("POST").header("Content-Type", MEDIA_TYPE).body(body)?)
            }
            None => agent.run(request.body(())?),
        }?;
        Ok((answer.status(), answer.body_mut().read_to_string()?))
    }

    fn agent(&self) -> Result<&Agent> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent);
        }
        if self.urls.is_empty()
            || !self
                .urls
                .iter()
                .all(|url| url.starts_with("http://") || url.starts_with("https://"))
        {
            return Err("its URL has to start with `https://` or `http://`".into());
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.root_certs(self.roots()?).build())
            .http_status_as_error(false)
            .timeout_global(Some(self.timeout.min(LONGEST_REQUEST)));
        Ok(self.agent.get_or_init(|| config.build().into()))
    }

    fn roots(&self) -> Result<RootCerts> {
        let Some(path) = &self.root_certificates else { return Ok(RootCerts::PlatformVerifier) };
        let pem = fs::read(path).map_err(|it| format!("cannot read {}: {it}", path.display()))?;
        let roots: Vec<_> = (parse_pem(&pem).flatten())
            .filter_map(|item| if let PemItem::Certificate(it) = item { Some(it) } else { None })
            .collect();
        if roots.is_empty() {
            return Err(format!("{} has no certificate in PEM", path.display()).into());
        }
        Ok(RootCerts::new_with_certs(&roots))
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.status, self.message)?;
        if self.status == StatusCode::UNAUTHORIZED {
            f.write_str("\nhelp: give `basic_auth` a user and a password that the registry knows")?;
        }
        Ok(())
    }
}

/// The credentials in `url`, and the rest. All up to the last `@` counts, so that no character in a password puts it
/// into a message.
fn split_login(url: &str) -> (Option<String>, String) {
    let url = url.trim().trim_end_matches('/');
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    match rest.rsplit_once('@') {
        Some((login, rest)) => {
            (Some(percent_decode_str(login).decode_utf8_lossy().into()), format!("{scheme}{rest}"))
        }
        None => (None, url.to_owned()),
    }
}

/// A proxy before the registry answers in words of its own.
fn refusal(status: StatusCode, text: &str) -> Refusal {
    let other = || Refusal { status, error_code: 0, message: format!("{:?}", excerpt(text)) };
    serde_json::from_str(text).map_or_else(|_| other(), |it| Refusal { status, ..it })
}

fn is_passing(status: StatusCode) -> bool {
    status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

fn is_outage(error: &ureq::Error) -> bool {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout};
    match error {
        // That is how rustls reports a certificate that it does not trust.
        Io(error) => error.kind() != std::io::ErrorKind::InvalidData,
        other => matches!(other, ConnectionFailed | HostNotFound | Timeout(_)),
    }
}
