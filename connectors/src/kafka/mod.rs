//! Apache Kafka as a source and as a sink, on librdkafka. Start from [`Kafka`].

mod backlog;
mod client;
mod cluster;
mod decode;
mod discovery;
mod exactly_once;
mod fetcher;
mod limits;
mod log_text;
mod loss;
mod native;
mod oauth;
mod partition;
mod probe;
mod producer;
mod publisher;
mod reader;
mod record;
mod sink;
mod source;
mod state;
mod status;
mod subscription;
mod token_holders;
mod watchdog;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use exactly_once::ExactlyOnce;
pub use oauth::OAuthToken;
use oauth::TokenSource;
pub use record::{Header, KafkaMessage, KafkaRecord, TypedRecord};
pub use sink::{KafkaSink, OutputTopic};
pub use source::{KafkaSource, Start};
#[cfg(feature = "avro")]
pub(crate) use {decode::Undecoded, record::headers};

/// The address and the properties of a Kafka cluster, from which sources and sinks are made. It
/// opens no connection itself.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn sizes(env: &Env) -> Result<()> {
///     let kafka = Kafka::new("broker-1:9093,broker-2:9093")
///         .set("security.protocol", "SASL_SSL")
///         .set("sasl.mechanism", "SCRAM-SHA-512")
///         .set("sasl.username", "sizes")
///         .set("sasl.password", std::env::var("KAFKA_PASSWORD")?);
///     env.source(kafka.source("orders"))
///         .uid("orders")
///         .filter_map(|record| Some(record.value?.len()))
///         .sink(kafka.sink("sizes").json().exactly_once("sizes"))
///         .uid("sizes");
///     Ok(())
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Kafka {
    brokers: String,
    properties: BTreeMap<String, String>,
    timeout: Duration,
    tokens: Option<Arc<TokenSource>>,
}

impl Kafka {
    /// The cluster with these `brokers`, each as `host:port`, with commas between them.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self {
            brokers: brokers.into(),
            properties: BTreeMap::new(),
            timeout: Duration::from_secs(60),
            tokens: None,
        }
    }

    /// Sets a property of librdkafka's clients, as for TLS or SASL. The value is never shown or
    /// stored.
    pub fn set(mut self, property: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(property.into(), value.into());
        self
    }

    /// Sets how long the cluster, or one partition, may give no answer before the job fails. The
    /// default is one minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Kafka").field("brokers", &self.brokers))
            .field("properties", &self.properties.keys())
            .finish_non_exhaustive()
    }
}
