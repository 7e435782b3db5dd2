//! A source of the lines that a TCP server sends.

use std::io::{self, BufReader, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Progress, Reopening, Source, SourceOutput, SourceReader};
use parking_lot::{Condvar, Mutex};

use crate::background::BackgroundReader;
use crate::lines::{LineError, LineReader, MAX_LINE_BYTES};

/// A source that connects to a server and reads UTF-8 lines until it closes the connection.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn listen(env: &Env) {
///     let lines = socket_text("127.0.0.1", 9090).reconnect(10, Duration::from_millis(500));
///     env.source(lines).sink(print());
/// }
/// ```
pub fn socket_text(host: impl Into<String>, port: u16) -> SocketText {
    SocketText {
        host: host.into(),
        port,
        retries: 0,
        delay: Duration::ZERO,
        max_line_bytes: MAX_LINE_BYTES,
    }
}

/// The source that [`socket_text`] returns. One subtask reads it.
#[derive(Debug, Clone)]
#[must_use]
pub struct SocketText {
    host: String,
    port: u16,
    retries: u32,
    delay: Duration,
    max_line_bytes: usize,
}

impl SocketText {
    /// Connects again when a connection is refused, closed or broken: up to `retries` times in a
    /// row, each after `delay`.
    ///
    /// When they are used up, the input ends if the server closed its last connection in order.
    /// Otherwise the job fails. A line that a broken connection cuts short is dropped.
    pub fn reconnect(self, retries: u32, delay: Duration) -> Self {
        Self { retries, delay, ..self }
    }

    /// Sets the length beyond which a line fails the job, 16 MiB by default.
    pub fn max_line_bytes(self, bytes: usize) -> Self {
        Self { max_line_bytes: bytes, ..self }
    }
}

impl Source for SocketText {
    type Item = String;
    type Split = ();
    type Reader = SocketReader;
    const NAME: &'static str = "socket_text";
    const PARALLEL: bool = false;
    const REPLAYS: bool = false;

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn is_endless(&self) -> bool {
        true
    }

    fn open(self, setup: &Setup) -> Result<SocketReader> {
        let signal = Arc::new(CloseSignal::default());
        let client = Client {
            source: self,
            signal: Arc::clone(&signal),
            lines: None,
            line: 0,
            last_connection: LastConnection::None,
        };
        Ok(SocketReader { signal, background: BackgroundReader::start(setup.waker(), || client)? })
    }
}

pub struct SocketReader {
    signal: Arc<CloseSignal>,
    background: BackgroundReader<String>,
}

impl SourceReader for SocketReader {
    type Item = String;
    type Split = ();

    fn add_split(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn remaining(&mut self) -> Result<Vec<()>> {
        Ok(vec![()])
    }

    fn poll(&mut self, out: &mut SourceOutput<String>) -> Result<Progress> {
        self.background.poll(out)
    }

    fn reopening(&self) -> Reopening {
        if self.signal.state.lock().has_connected { Reopening::Unknown } else { Reopening::AtStart }
    }

    fn close(&mut self) -> Result<()> {
        let mut state = self.signal.state.lock();
        state.closed = true;
        if let Some(stream) = state.stream.take() {
            // The server may have closed it first.
            _ = stream.shutdown(Shutdown::Both);
        }
        self.signal.closed.notify_all();
        Ok(())
    }
}

/// Shared with the reading thread, so that closing the reader interrupts its read or its delay
/// before a retry.
#[derive(Default)]
struct CloseSignal {
    state: Mutex<ConnectionState>,
    closed: Condvar,
}

#[derive(Default)]
struct ConnectionState {
    closed: bool,
    has_connected: bool,
    stream: Option<Arc<TcpStream>>,
}

impl CloseSignal {
    fn closes_within(&self, delay: Duration) -> bool {
        let mut state = self.state.lock();
        self.closed.wait_while_for(&mut state, |state| !state.closed, delay);
        state.closed
    }
}

struct SharedStream(Arc<TcpStream>);

impl Read for SharedStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

/// Iterates over the lines of one connection after another, on the reading thread.
struct Client {
    source: SocketText,
    signal: Arc<CloseSignal>,
    lines: Option<LineReader<BufReader<SharedStream>>>,
    /// The number of the line within the current connection.
    line: u64,
    last_connection: LastConnection,
}

/// How the last connection ended.
enum LastConnection {
    /// There has been no connection yet.
    None,
    Closed,
    Broken(String),
}

impl Client {
    fn next_line(&mut self) -> Result<Option<String>> {
        loop {
            if self.lines.is_none() {
                (self.lines, self.line) = (self.connect()?, 0);
            }
            let Some(lines) = &mut self.lines else { return Ok(None) };
            self.line += 1;
            self.last_connection = match lines.next_line() {
                Ok(Some(line)) => return Ok(Some(line.to_owned())),
                Ok(None) => LastConnection::Closed,
                Err(error @ LineError::Io(_)) => LastConnection::Broken(self.locate(&error)),
                Err(error) => return Err(self.locate(&error).into()),
            };
            self.lines = None;
            self.signal.state.lock().stream = None;
        }
    }

    /// Connects, with retries. `None` if the input has ended or the reader was closed.
    fn connect(&self) -> Result<Option<LineReader<BufReader<SharedStream>>>> {
        let SocketText { host, port, retries, delay, max_line_bytes } = &self.source;
        let first_attempt = u32::from(!matches!(self.last_connection, LastConnection::None));
        let mut refusal = String::new();
        for attempt in first_attempt..=*retries {
            if attempt > 0 && self.signal.closes_within(*delay) {
                return Ok(None);
            }
            match TcpStream::connect((host.as_str(), *port)).map(Arc::new) {
                Ok(stream) => {
                    let mut state = self.signal.state.lock();
                    state.has_connected = true;
                    let stream = (!state.closed).then(|| Arc::clone(state.stream.insert(stream)));
                    let input = stream.map(|stream| BufReader::new(SharedStream(stream)));
                    return Ok(input.map(|input| LineReader::new(input, 0, *max_line_bytes)));
                }
                Err(error) => refusal = format!("cannot connect to {host}:{port}: {error}"),
            }
        }
        match &self.last_connection {
            LastConnection::None => Err(refusal.into()),
            LastConnection::Closed => Ok(None),
            LastConnection::Broken(error) => Err(error.as_str().into()),
        }
    }

    fn locate(&self, error: &LineError) -> String {
        error.at(format_args!("{}:{}", self.source.host, self.source.port), self.line)
    }
}

impl Iterator for Client {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Result<String>> {
        self.next_line().transpose()
    }
}
