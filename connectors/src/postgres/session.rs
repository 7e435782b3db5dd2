//! A connection that runs transactions, and runs them again after an outage.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use chainfuse_core::{BoxError, Result};
use postgres::{Client, IsolationLevel, Transaction};
use postgres_native_tls::MakeTlsConnector;

use super::Postgres;
use super::server::Server;

/// How long a server that has never answered is waited for, since the URL may well be wrong.
const FIRST_TIMEOUT: Duration = Duration::from_secs(30);

/// How long an outage is waited out. A managed database takes a minute or two to fail over.
const TIMEOUT: Duration = Duration::from_secs(300);

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A wait for a lock ends in time to be logged and to count towards the timeout. The server soon frees the locks of a job
/// whose machine is lost, which a restore would wait for. And what a checkpoint relies on has to be on the server's disk,
/// even if the server is set to acknowledge sooner.
const SETTINGS: &str = "SET LOCAL lock_timeout = '10s'; SET LOCAL idle_in_transaction_session_timeout = '1min';
    SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3;
    SET LOCAL tcp_user_timeout = '1min';
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";

/// How the SQLSTATEs of errors start that may pass by themselves: those of a connection, of a server that is read-only
/// during a failover, of a deadlock, of a lack of resources, of a lock, and of a server that starts or shuts down.
const PASSING_STATES: [&str; 7] = ["08", "25006", "25P03", "40", "53", "55P03", "57P0"];

pub struct Session {
    server: Server,
    tls: MakeTlsConnector,
    client: Option<Client>,
    timeout: Option<Duration>,
    has_answered: bool,
}

/// Why a transaction has failed.
pub enum Failure {
    /// It may succeed later.
    Passing(String),
    Lasting(String),
}

impl Session {
    pub fn new(database: &Postgres) -> Result<Self> {
        let server = Server::parse(&database.url)?;
        let tls = server.tls_connector();
        let tls =
            tls.map_err(|error| format!("cannot set up TLS for PostgreSQL at {server}: {error}"))?;
        Ok(Self { server, tls, client: None, timeout: database.timeout, has_answered: false })
    }

    /// Commits `work`, which has to be idempotent: a commit whose answer is lost may have happened. `task` says in
    /// errors what it is for.
    pub fn transact<R>(
        &mut self,
        task: &str,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<R, Failure>,
    ) -> Result<R> {
        let (mut failing_since, mut pause) = (None, FIRST_PAUSE);
        loop {
            let began = Instant::now();
            let was_connected = self.client.is_some();
            let cause = match self.attempt(&mut work) {
                Ok(outcome) => return Ok(outcome),
                Err(Failure::Lasting(cause)) => return Err(self.failure(task, &cause)),
                Err(Failure::Passing(cause)) => cause,
            };
            self.client = None;
            // A long transaction that breaks off was not failing all along.
            let since =
                *failing_since.get_or_insert(if was_connected { Instant::now() } else { began });
            let timeout = self.timeout();
            if since.elapsed() >= timeout {
                return Err(self.failure(
                    task,
                    &format!("{cause}; it was tried for the `timeout` of {timeout:?}"),
                ));
            }
            // The first failure is often that of an idle connection, which the server has closed.
            if pause == 2 * FIRST_PAUSE {
                tracing::warn!("{}; trying again for {timeout:?}", self.failure(task, &cause));
            }
            thread::sleep(pause);
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    /// Commits `work` if that is possible without waiting for the server to come back.
    pub fn tidy(&mut self, mut work: impl FnMut(&mut Transaction<'_>) -> Result<(), Failure>) {
        if self.client.is_some() {
            _ = self.attempt(&mut work);
        }
    }

    fn attempt<R>(
        &mut self,
        work: &mut impl FnMut(&mut Transaction<'_>) -> Result<R, Failure>,
    ) -> Result<R, Failure> {
        let client = match self.client.take() {
            Some(client) => client,
            None => self.connect()?,
        };
        self.has_answered = true;
        let transaction = self.client.insert(client).build_transaction();
        let mut transaction = transaction.isolation_level(IsolationLevel::ReadCommitted).start()?;
        transaction.batch_execute(SETTINGS)?;
        let outcome = work(&mut transaction)?;
        transaction.commit()?;
        Ok(outcome)
    }

    fn connect(&self) -> Result<Client, Failure> {
        match self.server.connect(self.tls.clone(), self.timeout().max(LONGEST_PAUSE)) {
            Ok(Some(Ok(client))) => Ok(client),
            // A handshake that has worked before is broken off by a server that is going down.
            Ok(Some(Err(error))) if self.has_answered && error.code().is_none() => {
                Err(Failure::Passing(describe(&error)))
            }
            Ok(Some(Err(error))) => Err(error.into()),
            Ok(None) => Err(Failure::Passing("the server does not answer".into())),
            Err(error) => Err(Failure::Lasting(error.to_string())),
        }
    }

    fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(if self.has_answered { TIMEOUT } else { FIRST_TIMEOUT })
    }

    fn failure(&self, task: &str, cause: &str) -> BoxError {
        format!("cannot {task} in PostgreSQL at {}: {cause}", self.server).into()
    }
}

impl From<postgres::Error> for Failure {
    fn from(error: postgres::Error) -> Self {
        let is_passing = match error.code() {
            Some(state) => PASSING_STATES.iter().any(|start| state.code().starts_with(start)),
            None => error.is_closed() || error.source().is_some_and(<dyn Error>::is::<io::Error>),
        };
        if is_passing { Self::Passing(describe(&error)) } else { Self::Lasting(describe(&error)) }
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Lasting(cause)
    }
}

/// The crate's own message is only the kind of the error.
pub fn describe(error: &postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        let detail = error.detail().map(|it| format!(" ({})", it.trim_end_matches('.')));
        return format!("{}{}", error.message(), detail.unwrap_or_default());
    }
    let causes = iter::once(error as &dyn Error).chain(error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
