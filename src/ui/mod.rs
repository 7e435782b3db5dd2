//! `run --ui`: the live page, the status as JSON, metrics for Prometheus, and a health check.

mod prometheus;
mod server;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Method, Response, StatusCode};
use serde::Serialize;

use crate::Result;
use crate::metrics::{JobMetrics, JobState, Monitor};
use crate::plan::page::{self, Mode};
use crate::plan::{Graph, Plan};

const TEXT: &str = "text/plain; charset=utf-8";

/// The time within which an open page asks for the status again.
const ROUND: Duration = Duration::from_millis(1500);

/// When the status was last asked for.
type LastAsked = Arc<Mutex<Option<Instant>>>;

/// A server that is bound but does not answer yet. It is bound before the job starts, so that a
/// wrong address fails early.
pub struct BoundServer {
    listener: TcpListener,
    page: String,
    run: String,
}

/// A server that answers. It outlasts the job for a moment if a page is open, which could not otherwise tell a
/// failure from a clean end.
pub struct Server {
    last_asked: LastAsked,
    _http: server::Server,
}

impl Drop for Server {
    fn drop(&mut self) {
        let last_asked = self.last_asked.lock().map_or(None, |at| *at);
        if last_asked.is_some_and(|at| at.elapsed() < 2 * ROUND) {
            thread::sleep(ROUND);
        }
    }
}

/// What the routes answer from.
struct Site {
    page: String,
    /// Tells this run from a later one on the same port, whose plan may differ.
    run: String,
    monitor: Monitor,
    last_asked: LastAsked,
}

#[derive(Serialize)]
struct Status<'a> {
    run: &'a str,
    #[serde(flatten)]
    metrics: JobMetrics,
}

impl BoundServer {
    /// `address` is a host with a port, or a port on loopback.
    pub fn bind(address: &str, plan: &Plan) -> Result<Self> {
        let bound = match address.parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address),
        };
        let listener = bound.map_err(|error| {
            format!(
                "cannot listen on `--ui {address}`: {error}\n\
                 help: it takes a free port, as in 8080 or 0.0.0.0:8080, and 0 finds one"
            )
        })?;
        let run = format!("{:x}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        Ok(Self { listener, page: page::write(plan, Graph::Job, Mode::Live { run: &run })?, run })
    }

    /// Starts to answer requests, until the returned server is dropped.
    pub fn serve(self, monitor: Monitor) -> Result<Server> {
        let Self { listener, page, run } = self;
        let (address, last_asked) = (listener.local_addr()?, Arc::default());
        let site = Site { page, run, monitor, last_asked: Arc::clone(&last_asked) };
        let http = server::Server::start(listener, move |method, path| answer(method, path, &site));
        let http = http.map_err(|error| format!("cannot serve `--ui`: {error}"))?;
        tracing::info!("the job's page is at http://{address}");
        Ok(Server { last_asked, _http: http })
    }
}

fn answer(method: &Method, path: &str, site: &Site) -> Response<String> {
    let Site { page, run, monitor, last_asked } = site;
    let (status, kind, body) = match path {
        _ if method != Method::GET && method != Method::HEAD => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "everything here is read-only\n".to_owned())
        }
        "/" => (StatusCode::OK, "text/html; charset=utf-8", page.to_owned()),
        "/status" => {
            _ = last_asked.lock().map(|mut at| at.replace(Instant::now()));
            match serde_json::to_string(&Status { run, metrics: monitor.metrics() }) {
                Ok(json) => (StatusCode::OK, "application/json", json),
                Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
            }
        }
        "/metrics" => {
            (StatusCode::OK, prometheus::MEDIA_TYPE, prometheus::write(&monitor.metrics()))
        }
        "/health" => match monitor.metrics().state {
            JobState::Restarting | JobState::Failed => {
                (StatusCode::SERVICE_UNAVAILABLE, TEXT, "failed\n".to_owned())
            }
            _ => (StatusCode::OK, TEXT, "ok\n".to_owned()),
        },
        _ => {
            (StatusCode::NOT_FOUND, TEXT, "there are /, /status, /metrics and /health\n".to_owned())
        }
    };
    let headers = [
        (CONTENT_TYPE, kind),
        (ALLOW, "GET, HEAD"),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
