//! A sink to PostgreSQL that writes each record exactly once. Start from [`Postgres`].
//!
//! A server with default settings has no prepared transactions. So rows first go to a staging table, in batches of
//! `COPY` text. When their checkpoint is complete, one transaction copies them to their table and deletes them there.

mod apply;
mod batch;
mod lines;
mod literal;
mod row;
mod server;
mod session;
mod sink;
mod staging;
mod table;

use std::fmt;
use std::time::Duration;

pub use sink::PostgresSink;

/// The URL of a PostgreSQL database, from which sinks are made. It opens no connection itself.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Sale { shop: String, cents: i64 }
///
/// #[job]
/// fn sales(env: &Env) -> Result<()> {
///     let database = Postgres::new(std::env::var("DATABASE_URL")?);
///     let sales = env.source(files("sales.csv").csv::<Sale>()).uid("input").boxed();
///     sales.clone().sink(database.insert("sales")).uid("sales");
///     sales.sink(database.upsert("last_sales", ["shop"])).uid("last");
///     Ok(())
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Postgres {
    url: String,
    timeout: Option<Duration>,
}

impl Postgres {
    /// The database at `url`, such as `postgres://user:password@host:5432/shop?sslmode=verify-full`. Without a
    /// password there, that of the variable `PGPASSWORD` is used. It is never shown or stored.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), timeout: None }
    }

    /// Sets how long an outage may last before the job fails. The default is 30 seconds when the job starts, and five
    /// minutes later on.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = server::Server::parse(&self.url).map(|server| server.to_string());
        f.debug_struct("Postgres").field("address", &address.ok()).finish_non_exhaustive()
    }
}
