//! `run --ui`: the live page, the status as JSON, metrics for Prometheus, and a health check.

mod prometheus;
mod server;

use std::net::{Ipv4Addr, TcpListener};

use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Method, Response, StatusCode};

use crate::Result;
use crate::metrics::{JobState, Monitor};
use crate::plan::page::{self, Mode};
use crate::plan::{Graph, Plan};
pub use server::Server;

const TEXT: &str = "text/plain; charset=utf-8";

/// A server that is bound but does not answer yet. It is bound before the job starts, so that a
/// wrong address fails early.
pub struct BoundServer {
    listener: TcpListener,
    page: String,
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
        Ok(Self { listener, page: page::write(plan, Graph::Job, Mode::Live)? })
    }

    /// Starts to answer requests, until the returned server is dropped.
    pub fn serve(self, monitor: Monitor) -> Result<Server> {
        let Self { listener, page } = self;
        let address = listener.local_addr()?;
        let server =
            Server::start(listener, move |method, path| answer(method, path, &page, &monitor));
        let server = server.map_err(|error| format!("cannot serve `--ui`: {error}"))?;
        tracing::info!("the job's page is at http://{address}");
        Ok(server)
    }
}

fn answer(method: &Method, path: &str, page: &str, monitor: &Monitor) -> Response<String> {
    let (status, kind, body) = match path {
        _ if method != Method::GET && method != Method::HEAD => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "everything here is read-only\n".to_owned())
        }
        "/" => (StatusCode::OK, "text/html; charset=utf-8", page.to_owned()),
        "/status" => match serde_json::to_string(&monitor.metrics()) {
            Ok(json) => (StatusCode::OK, "application/json", json),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
        },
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
