//! A small HTTP server on a thread of its own. It limits connections and their time, so that
//! clients cannot starve the job.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, net};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

/// The limit on open connections, since the job needs file descriptors too. Further clients wait
/// their turn.
const MOST_CONNECTIONS: usize = 256;

/// The time limit for one request and its response.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// A running server. Dropping it closes its socket and its connections.
pub struct Server {
    accepting: AbortHandle,
    /// `None` once the thread has been joined.
    thread: Option<JoinHandle<()>>,
}

pub trait Answer: Fn(&Method, &str) -> Response<String> + Send + Sync + 'static {}

impl<F: Fn(&Method, &str) -> Response<String> + Send + Sync + 'static> Answer for F {}

impl Server {
    /// `answer` is given the method and the path of each request.
    pub fn start(listener: net::TcpListener, answer: impl Answer) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let task = runtime.spawn(accept(listener, Arc::new(answer)));
        let (accepting, thread) =
            (task.abort_handle(), thread::Builder::new().name("ui".to_owned()));
        Ok(Self { accepting, thread: Some(thread.spawn(move || _ = runtime.block_on(task))?) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, answer: Arc<impl Answer>) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() == MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            // The cause may be a lack of file descriptors, so retrying at once would only spin.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let answer = Arc::clone(&answer);
        let service = service_fn(move |request: Request<_>| {
            ready(Ok::<_, Infallible>(answer(request.method(), request.uri().path())))
        });
        let mut http = http1::Builder::new();
        let connection =
            http.keep_alive(false).half_close(true).serve_connection(TokioIo::new(stream), service);
        connections.spawn(timeout(REQUEST_TIMEOUT, connection));
    }
}
