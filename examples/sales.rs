//! Turns orders from Kafka into sales, in Kafka and in Parquet, each exactly once.
//!
//! Repeated orders are dropped, customers are looked up on a server, and whatever fails goes to a
//! topic of rejects. The server answers a line with a customer's number by a line with the name, or
//! by an empty one. docs/kafka.md shows how to run it.

use std::path::PathBuf;

use chainfuse::Failed;
use chainfuse::metrics::Counter;
use chainfuse::prelude::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, lookup_host};

#[derive(Debug, Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: u64,
    cents: u64,
    at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Sale {
    order: u64,
    customer: Option<String>,
    cents: u64,
    at: Timestamp,
}

impl Sale {
    fn day(&self) -> String {
        self.at.to_string().chars().take_while(|&c| c != 'T').collect()
    }
}

/// What could not be made a sale, and why.
#[derive(Debug, Serialize, Deserialize)]
struct Letter {
    input: String,
    error: String,
}

impl From<Failed<KafkaRecord>> for Letter {
    fn from(Failed { input, error, .. }: Failed<KafkaRecord>) -> Self {
        Self { input: String::from_utf8_lossy(&input.value.unwrap_or_default()).into(), error }
    }
}

impl From<Failed<Order>> for Letter {
    fn from(Failed { input, error, .. }: Failed<Order>) -> Self {
        Self { input: serde_json::json!(input).to_string(), error }
    }
}

#[operator]
fn decode(raw: &KafkaRecord) -> serde_json::Result<Order> {
    serde_json::from_slice(raw.value.as_deref().unwrap_or_default())
}

#[operator(uid = "dedup")]
fn first_only(_: &Order, #[state(ttl = DAY)] seen: &mut Value<()>) -> bool {
    seen.set_if_empty(())
}

struct Customers {
    server: Vec<std::net::SocketAddr>,
    unknown: Counter,
}

#[operator(uid = "customers")]
impl Customers {
    #[open]
    async fn connect(#[param] address: String, setup: &Setup) -> Result<Self> {
        let found = lookup_host(&address).await;
        let server: Vec<_> = found.map_err(|error| format!("{address}: {error}"))?.collect();
        // Fails the job at once, where every order would otherwise be rejected.
        TcpStream::connect(&*server).await.map_err(|error| format!("{address}: {error}"))?;
        Ok(Self { server, unknown: setup.counter("unknown_customers") })
    }

    #[input]
    async fn enrich(&self, order: &Order) -> Result<Sale> {
        let (mut stream, mut name) = (TcpStream::connect(&*self.server).await?, String::new());
        stream.write_all(format!("{}\n", order.customer).as_bytes()).await?;
        BufReader::new(stream).read_line(&mut name).await?;
        let name = name.strip_suffix('\n').ok_or("the server gave no answer")?.trim();
        if name.is_empty() {
            self.unknown.inc();
            tracing::debug!(order.id, "unknown customer");
        }
        let customer = (!name.is_empty()).then(|| name.to_owned());
        Ok(Sale { order: order.id, customer, cents: order.cents, at: order.at })
    }
}

#[derive(clap::Args)]
struct Shop {
    /// The Kafka brokers.
    #[arg(long, default_value = "127.0.0.1:9092")]
    brokers: String,

    /// What the names of the topics orders, sales and rejects start with.
    #[arg(long, default_value = "")]
    prefix: String,

    /// The server that knows the customers, as host:port.
    #[arg(long)]
    db: String,

    /// The folder for Parquet files.
    #[arg(long)]
    lake: PathBuf,
}

/// Writes a sale for each order, to the topic sales and to the lake.
#[job]
fn sales(env: &Env, Shop { brokers, prefix, db, lake }: Shop) {
    let (kafka, named) = (Kafka::new(brokers), |name| format!("{prefix}{name}"));
    let watermarks = Watermarks::bounded(5 * SECOND).idle_after(MINUTE);
    let raw = env.source(kafka.source(named("orders")).watermarks(watermarks)).uid("orders");
    let (orders, garbled) = raw.apply(decode()).split_failed();
    let (sales, unanswered) = orders
        .key_by(|order| &order.id)
        .apply(first_only())
        .apply(Customers::connect(db))
        .in_flight(64)
        .unordered()
        .timeout(2 * SECOND)
        .retries(3)
        .split_failed();

    let (sales, copy) = sales.tee();
    sales.sink(kafka.sink(named("sales")).json().exactly_once(named("sales"))).uid("sales-topic");
    copy.sink(file_sink(lake).parquet::<Sale>().partition_by(|sale| format!("day={}", sale.day())))
        .uid("lake");
    garbled
        .map(Letter::from)
        .union(unanswered.map(Letter::from))
        .sink(kafka.sink(named("rejects")).json().exactly_once(named("rejects")))
        .uid("rejects");
}

fn main() -> ExitCode {
    chainfuse::main()
}
