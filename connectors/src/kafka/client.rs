//! Configures librdkafka's clients, and collects the errors, statistics and log lines that their
//! callbacks deliver.

use std::error::Error;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use chainfuse_core::{BoxError, Result};
use parking_lot::{Mutex, MutexGuard};
use rdkafka::client::OAuthToken;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, Statistics, TopicPartitionList};

use super::oauth::TokenSource;
use super::record::describe_message;
use super::{Kafka, log_text};

/// The limit on the timeout of one call, which librdkafka takes as 32 bits of milliseconds.
const LONGEST_CALL: Duration = Duration::from_secs(86_400);

/// The limit on draining events, since a client may produce them as fast as they are polled.
const LONGEST_DRAIN: Duration = Duration::from_secs(1);

/// The properties that users cannot set because the guarantees rest on them, each with what to do
/// instead.
const RESERVED: [(&str, &str); 8] = [
    ("auto.offset.reset", "use `start` and `skip_lost_records`"),
    ("bootstrap.servers", "give the brokers to `Kafka::new`"),
    ("delivery.report.only.error", "leave it out"),
    ("enable.auto.commit", "offsets are committed after each checkpoint if `group` is set"),
    ("enable.auto.offset.store", "leave it out"),
    ("enable.partition.eof", "use `until_latest` or `until`"),
    ("group.id", "use `group`"),
    ("transactional.id", "use `exactly_once`"),
];

/// Names and values of librdkafka properties. A later one overrides an earlier one.
pub type Properties<'a> = &'a [(&'a str, &'a str)];

impl Kafka {
    /// The user's properties override `defaults`, and `fixed` overrides those.
    pub(super) fn config(&self, defaults: Properties, fixed: Properties) -> Result<ClientConfig> {
        if let Some((name, help)) =
            RESERVED.iter().find(|(name, _)| self.properties.contains_key(*name))
        {
            return Err(format!("the Kafka property `{name}` cannot be set\nhelp: {help}").into());
        }
        if self.brokers.trim().is_empty() {
            return Err("no Kafka broker is given".into());
        }
        self.check_mechanism()?;
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let common = [
            ("bootstrap.servers", self.brokers.as_str()),
            ("client.id", "chainfuse"),
            ("allow.auto.create.topics", "false"),
            ("reconnect.backoff.max.ms", "1000"),
        ];
        let oauth = [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "OAUTHBEARER")];
        let common = common.iter().chain(oauth.iter().filter(|_| self.tokens.is_some()));
        let mut config = ClientConfig::new();
        for (name, value) in common.chain(defaults).copied().chain(own).chain(fixed.iter().copied())
        {
            config.set(name, value);
        }
        config.set_log_level(RDKafkaLogLevel::Debug);
        Ok(config)
    }

    /// Refuses a SASL mechanism that could only end in a timeout.
    fn check_mechanism(&self) -> Result<()> {
        let names = ["sasl.mechanism", "sasl.mechanisms"];
        let mechanism = names.iter().find_map(|name| self.properties.get(*name));
        match (mechanism.map(|it| it == "OAUTHBEARER"), &self.tokens) {
            (Some(true), None) => Err("the SASL mechanism OAUTHBEARER needs tokens\n\
                                       help: return them from `Kafka::oauth_token`"
                .into()),
            (Some(false), Some(_)) => {
                Err("`oauth_token` works only with the `sasl.mechanism` OAUTHBEARER".into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn create<C>(&self, config: &ClientConfig) -> Result<C>
    where
        C: FromClientConfigAndContext<EventListener>,
    {
        let listener = EventListener { tokens: self.tokens.clone(), ..EventListener::default() };
        config.create_with_context(listener).map_err(|error| match error {
            // rdkafka's message quotes the value, which may be a secret under a mistyped name.
            KafkaError::ClientConfig(_, problem, name, value) => {
                let problem =
                    if value.is_empty() { problem } else { problem.replace(&value, "…") };
                format!("the Kafka property `{name}` is refused: {problem}").into()
            }
            other => format!("cannot create a Kafka client: {other}").into(),
        })
    }

    /// The user's value for a numeric property. A value that does not parse gives `None`, and
    /// librdkafka refuses it later.
    pub(super) fn number<N: FromStr>(&self, property: &str) -> Option<N> {
        self.properties.get(property)?.trim().parse().ok()
    }

    pub(super) fn call_timeout(&self) -> Duration {
        self.timeout.min(LONGEST_CALL)
    }

    /// The error for a `task` that has failed, with the client's last connection error.
    pub(super) fn failure(
        &self,
        task: impl Display,
        cause: impl Display,
        listener: &EventListener,
    ) -> BoxError {
        let report = listener.reports().last_error.take().map(|(_, reason)| format!("; {reason}"));
        let (brokers, report) = (&self.brokers, report.unwrap_or_default());
        format!("cannot {task} on Kafka at {brokers}: {cause}{report}").into()
    }
}

/// The context of every client. Its callbacks run while the client is polled, and fill the
/// [`Reports`].
#[derive(Default)]
pub struct EventListener {
    has_event: AtomicBool,
    reports: Mutex<Reports>,
    tokens: Option<Arc<TokenSource>>,
}

/// What a client's callbacks have delivered and nobody has taken yet.
#[derive(Default)]
pub struct Reports {
    /// The latest error other than `AllBrokersDown`, which only follows from others.
    pub last_error: Option<(RDKafkaErrorCode, String)>,
    /// The error code and the message for the first delivery that failed.
    pub undelivered: Option<(Option<RDKafkaErrorCode>, String)>,
    pub statistics: Option<Box<Statistics>>,
    /// The latest topic whose id the client has learnt, and that id.
    pub topic_id: Option<(String, String)>,
}

impl EventListener {
    pub fn reports(&self) -> MutexGuard<'_, Reports> {
        self.reports.lock()
    }

    /// Calls `poll` until the client's event queue is empty. Each call takes one event.
    ///
    /// No poll tells whether more are left, and an error may lie behind any number of log lines.
    pub fn drain_events(&self, poll: impl Fn()) {
        let began = Instant::now();
        poll();
        while self.take_has_event() && began.elapsed() < LONGEST_DRAIN {
            poll();
        }
    }

    /// Whether a callback has run since the last call. A poll that runs one returns `None`,
    /// although more may be queued.
    pub fn take_has_event(&self) -> bool {
        self.has_event.swap(false, Relaxed)
    }

    fn note_event(&self) {
        self.has_event.store(true, Relaxed);
    }
}

impl ClientContext for EventListener {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    /// A client has its token by then, but librdkafka asks once all the same.
    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.note_event();
        self.tokens.as_ref().ok_or("there is no `oauth_token`")?.token().map_err(|it| it as _)
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", "{facility}: {message}");
        if let Some(topic_id) = log_text::topic_id(message) {
            self.reports().topic_id = Some(topic_id);
        }
        self.note_event();
    }

    fn stats(&self, statistics: Statistics) {
        self.reports().statistics = Some(Box::new(statistics));
        self.note_event();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if let Some(code) = code.filter(|&code| code != RDKafkaErrorCode::AllBrokersDown) {
            self.reports().last_error = Some((code, reason.to_owned()));
        }
        self.note_event();
    }
}

impl ConsumerContext for EventListener {
    /// Only warns of a failure. The job restores from its checkpoints, not from the group's
    /// offsets.
    fn commit_callback(&self, outcome: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = outcome {
            tracing::warn!("cannot commit offsets to the Kafka group: {error}");
        }
        self.note_event();
    }
}

impl ProducerContext for EventListener {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = outcome {
            self.reports().undelivered.get_or_insert_with(|| {
                let (code, topic) = (error.rdkafka_error_code(), message.topic());
                let size = message.key_len() + message.payload_len();
                let name = describe_message(size, message.key());
                let cause = if code == Some(RDKafkaErrorCode::MessageSizeTooLarge) {
                    format!("{name} is too large for the topic {topic:?}, alone or in its batch")
                } else {
                    format!("{name} has not reached the topic {topic:?} ({error})")
                };
                (code, cause)
            });
        }
        self.note_event();
    }
}
