//! Requests to a JobManager: its address, the credentials for it, and what can go wrong.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chainfuse_core::Result;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::http::uri::Authority;
use ureq::http::{HeaderValue, Response, StatusCode, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, RequestBuilder};

use super::trace::cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout of a request that the JobManager answers from memory.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// The timeout of any other request, such as an upload.
const WORK_TIMEOUT: Duration = Duration::from_secs(600);

/// How to reach a cluster that is behind TLS or a proxy, apart from any `user:password@` in its URL.
#[derive(Default)]
pub struct Credentials {
    /// A bearer token.
    pub token: Option<String>,
    /// A PEM file with the authorities to trust, in place of the system's.
    pub authorities: Option<PathBuf>,
    /// A PEM file with the client's certificate.
    pub certificate: Option<PathBuf>,
    /// A PEM file with the key of that, unless it is in the same file.
    pub key: Option<PathBuf>,
}

/// Why a request has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// It may or may not have been carried out, and another try may succeed.
    #[error("{0}")]
    Outage(String),
    /// Flink has turned it down, with this stack trace.
    #[error("{}", cause(.0))]
    Refused(String),
    /// Whatever answers is not Flink, or keeps us from it.
    #[error("{0}")]
    Barred(String),
}

pub struct Endpoint {
    /// Without credentials, and without a slash at the end.
    pub url: String,
    authorization: Option<HeaderValue>,
    agent: Agent,
}

impl Endpoint {
    pub fn new(url: &str, credentials: &Credentials) -> Result<Self> {
        let (scheme, rest) =
            url.split_once("://").filter(|(it, _)| !it.contains(':')).unwrap_or(("http", url));
        // A password may have any character, so only the last `@` tells where it ends.
        let (login, rest) =
            rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        // A browser's address bar has the page of the web UI after a `#`.
        let rest = rest.split_once('#').map_or(rest, |(before, _)| before);
        let url = format!("{scheme}://{}", rest.trim_end_matches('/'));
        let uri = url.parse::<Uri>().map_err(|error| format!("`--flink` is not a URL: {error}"))?;
        // The client would take the scheme's own port instead, and send the credentials there.
        if uri.port().is_none() && uri.authority().map(Authority::as_str) != uri.host() {
            return Err("`--flink` is not a URL: its port is not a number up to 65535".into());
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(WORK_TIMEOUT))
            // Flink closes a connection after some answers without saying so.
            .max_idle_connections(0)
            .tls_config(tls(credentials)?);
        let authorization = authorization(login, credentials.token.as_deref())?;
        Ok(Self { url, authorization, agent: config.build().into() })
    }

    /// A request for `path`, by a method such as [`Agent::post`].
    pub fn request<B>(
        &self,
        method: fn(&Agent, String) -> RequestBuilder<B>,
        path: &str,
    ) -> RequestBuilder<B> {
        let request = method(&self.agent, format!("{}{path}", self.url));
        self.authorization.iter().fold(request, |request, it| request.header("Authorization", it))
    }

    /// A question has no cause of its own to fail with 500, so that counts as an outage.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Trouble> {
        let answer = self
            .request(Agent::get, path)
            .config()
            .timeout_global(Some(ANSWER_TIMEOUT))
            .build()
            .call();
        let is_server_error = answer.as_ref().is_ok_and(|it| it.status().is_server_error());
        self.read(answer).map_err(|trouble| {
            if is_server_error { Trouble::Outage(trouble.to_string()) } else { trouble }
        })
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &serde_json::Value,
    ) -> Result<T, Trouble> {
        self.read(
            self.request(Agent::post, path).content_type("application/json").send(body.to_string()),
        )
    }

    pub fn read<T: DeserializeOwned>(
        &self,
        answer: Result<Response<Body>, ureq::Error>,
    ) -> Result<T, Trouble> {
        #[derive(Deserialize)]
        struct Refusal {
            errors: Vec<String>,
        }
        let url = &self.url;
        let response = answer.and_then(|mut it| Ok((it.status(), it.body_mut().read_to_vec()?)));
        let (status, body) = response.map_err(|error| {
            let problem = format!("cannot reach Flink at {url}: {error}\nhelp:");
            if error.to_string().to_lowercase().contains("certificate") {
                Trouble::Barred(format!(
                    "{problem} `--flink-ca` names the authority of its certificate, and `--flink-cert` gives it one of yours"
                ))
            } else {
                Trouble::Outage(format!("{problem} `--flink` is the address of its web UI"))
            }
        })?;
        let strange = format!("{url} does not answer as Flink does, but with {status}");
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| Trouble::Barred(strange));
        }
        let trace = serde_json::from_slice(&body).ok().map(|Refusal { errors }| errors.join("\n"));
        Err(match (status, trace) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => Trouble::Barred(format!(
                "{url} answers with {status}\nhelp: check the `user:password@` in `--flink`, or `--flink-token`"
            )),
            (StatusCode::SERVICE_UNAVAILABLE, Some(trace)) => Trouble::Outage(cause(&trace)),
            (_, Some(trace)) => Trouble::Refused(trace),
            (_, None) if status.is_server_error() => Trouble::Outage(strange),
            (_, None) => Trouble::Barred(strange),
        })
    }
}

fn authorization(login: Option<&str>, token: Option<&str>) -> Result<Option<HeaderValue>> {
    let text = match (login, token) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => {
            return Err("pass either a password in `--flink` or `--flink-token`".into());
        }
        (None, Some(token)) => format!("Bearer {}", token.trim()),
        (Some(login), None) => {
            let mut login: Vec<_> = percent_decode_str(login).collect();
            login.extend((!login.contains(&b':')).then_some(b':'));
            format!("Basic {}", BASE64_STANDARD.encode(login))
        }
    };
    Ok(Some(text.parse().map_err(|_| "`--flink-token` has a character that no token has")?))
}

fn tls(Credentials { authorities, certificate, key, .. }: &Credentials) -> Result<TlsConfig> {
    let roots = authorities.as_deref().map(certificates).transpose()?;
    let client = certificate.as_deref().map(|path| -> Result<_> {
        let path_of_key = key.as_deref().unwrap_or(path);
        let key = PrivateKey::from_pem(&read(path_of_key)?).map_err(|_| {
            format!(
                "{} has no unencrypted private key as PEM\nhelp: name its file with `--flink-key`",
                path_of_key.display()
            )
        })?;
        Ok(ClientCert::new_with_certs(&certificates(path)?, key))
    });
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as Java 17 does")]
    let tls = TlsConfig::builder()
        .root_certs(roots.map_or(RootCerts::PlatformVerifier, RootCerts::from))
        .client_cert(client.transpose()?)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    Ok(tls.build())
}

fn certificates(path: &Path) -> Result<Vec<Certificate<'static>>> {
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    let all: Vec<_> = parse_pem(&read(path)?).filter_map(certificate).collect();
    if all.is_empty() {
        Err(format!("{} has no certificate as PEM", path.display()).into())
    } else {
        Ok(all)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}
