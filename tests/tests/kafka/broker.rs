//! A broker as other clients see it.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use chainfuse::prelude::*;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaApiKey;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::support::{DEADLINE, wait_until};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub type Mock = MockCluster<'static, DefaultProducerContext>;

pub struct Broker {
    pub address: String,
    /// Present if it is this test's own.
    home: Option<TempDir>,
}

impl Broker {
    pub fn shared() -> Self {
        let address = fs::read_to_string(shared_file("address"));
        Self { address: address.expect("run `tools/kafka start` first").trim().into(), home: None }
    }

    /// One that the test may stop. Its ports lie below those that outgoing connections get.
    pub fn own() -> Self {
        let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..30_000));
        let port = ports.find(|&port| (port..port + 5).all(is_free)).unwrap();
        let broker = Self { address: format!("127.0.0.1:{port}"), home: tempfile::tempdir().ok() };
        broker.tool("start");
        broker
    }

    /// A mock cluster of two brokers, where the first leads every partition of `topics`.
    pub fn mock(topics: &[(&str, i32)]) -> (Self, Mock) {
        let mock = Mock::new(2).unwrap();
        // Later versions name the new leader, and the mock crashes where there is none.
        mock.apiversion(RDKafkaApiKey::Fetch, Some(0), Some(11)).unwrap();
        mock.apiversion(RDKafkaApiKey::Produce, Some(0), Some(9)).unwrap();
        for &(topic, partitions) in topics {
            mock.create_topic(topic, partitions, 2).unwrap();
            (0..partitions).for_each(|it| mock.partition_leader(topic, it, Some(1)).unwrap());
        }
        (Self { address: mock.bootstrap_servers(), home: None }, mock)
    }

    /// Where a broker that is the test's own keeps the first partition of `topic`.
    pub fn log_folder(&self, topic: &str) -> PathBuf {
        self.home.as_ref().unwrap().path().join(format!("data/{topic}-0"))
    }

    pub fn tool(&self, command: &str) {
        let mut tool = Command::new(format!("{ROOT}/tools/kafka"));
        tool.env("KAFKA_DIR", self.home.as_ref().unwrap().path());
        let ended = tool.env("KAFKA_PORT", self.port().to_string()).arg(command).output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    }

    /// Sends the signal with that `name` to a broker that is the test's own.
    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let id = fs::read_to_string(self.home.as_ref().unwrap().path().join("broker.pid")).unwrap();
        let kill = format!("kill -{name} {id}");
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn port(&self) -> u16 {
        self.address.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn sasl_address(&self) -> String {
        format!("127.0.0.1:{}", self.port() + 2)
    }

    /// Where it takes SCRAM and OAUTHBEARER, over TLS.
    pub fn secure_address(&self) -> String {
        format!("127.0.0.1:{}", self.port() + 3)
    }

    /// Where it asks for a client's certificate.
    pub fn mutual_address(&self) -> String {
        format!("127.0.0.1:{}", self.port() + 4)
    }

    pub fn kafka(&self) -> Kafka {
        Kafka::new(&self.address)
    }

    pub fn client<C: FromClientConfig>(&self, properties: &[(&str, &str)]) -> C {
        let mut config = ClientConfig::new();
        for (name, value) in properties {
            config.set(*name, *value);
        }
        config.set("bootstrap.servers", &self.address).create().unwrap()
    }

    /// A new topic with a name of its own.
    pub fn topic(&self, partitions: i32) -> String {
        let name = unique();
        self.create(&name, partitions);
        name
    }

    pub fn create(&self, name: &str, partitions: i32) {
        self.create_with(name, partitions, &[]);
    }

    pub fn create_with(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        // Tests give their records times that are long past.
        let topic = topic.set("retention.ms", "-1");
        let topic = settings.iter().fold(topic, |topic, (name, value)| topic.set(name, value));
        wait(self.admin().create_topics([&topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partitions(name, partitions);
    }

    /// Deletes `topic`, and creates another of that name.
    pub fn recreate(&self, topic: &str, partitions: i32) {
        wait(self.admin().delete_topics(&[topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        let consumer: BaseConsumer = self.client(&[]);
        wait_until(|| {
            consumer.fetch_metadata(Some(topic), DEADLINE).unwrap().topics()[0].error().is_some()
        });
        self.create(topic, partitions);
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions.try_into().unwrap());
        let grown = wait(self.admin().create_partitions([&more], &AdminOptions::new()));
        grown.unwrap().remove(0).unwrap();
        self.await_partitions(topic, partitions);
    }

    /// What retention does.
    pub fn delete_before(&self, topic: &str, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        wait(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    /// What the expiry of its offsets does.
    pub fn delete_group(&self, group: &str) {
        wait(self.admin().delete_groups(&[group], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    /// Writes each number, as value and as timestamp, to its partition.
    pub fn write(&self, topic: &str, numbers: impl IntoIterator<Item = (i32, i64)>) {
        write_with(&self.client(&[("enable.idempotence", "true")]), topic, numbers);
    }

    /// Writes each value to its partition, with its index as its key.
    pub fn write_values<V: AsRef<[u8]>>(
        &self,
        topic: &str,
        values: impl IntoIterator<Item = (i32, Option<V>)>,
    ) {
        let producer: BaseProducer = self.client(&[("enable.idempotence", "true")]);
        for (index, (partition, value)) in values.into_iter().enumerate() {
            let key = index.to_string();
            let mut record = BaseRecord::<_, [u8]>::to(topic).partition(partition).key(&key);
            record.payload = value.as_ref().map(V::as_ref);
            producer.send(record).unwrap();
        }
        flush(&producer);
    }

    /// All that a consumer with `read_committed` sees now.
    pub fn read(&self, topic: &str) -> Vec<OwnedMessage> {
        let consumer: BaseConsumer = self.client(&[
            ("group.id", "checker"),
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
        ]);
        let metadata = consumer.fetch_metadata(Some(topic), DEADLINE).unwrap();
        let mut open: Vec<_> = metadata.topics()[0]
            .partitions()
            .iter()
            .map(rdkafka::metadata::MetadataPartition::id)
            .collect();
        let mut list = TopicPartitionList::new();
        for &partition in &open {
            list.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&list).unwrap();
        let mut messages = Vec::new();
        while !open.is_empty() {
            match consumer.poll(DEADLINE).unwrap() {
                Err(KafkaError::PartitionEOF(ended)) => open.retain(|&it| it != ended),
                polled => messages.push(polled.unwrap().detach()),
            }
        }
        messages
    }

    pub fn values(&self, topic: &str) -> Vec<String> {
        self.read(topic).iter().map(|message| text(message.payload())).collect()
    }

    /// The offset that `group` has for the first partition.
    pub fn committed(&self, group: &str, topic: &str) -> Offset {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, 0);
        let consumer: BaseConsumer = self.client(&[("group.id", group)]);
        consumer.committed_offsets(list, DEADLINE).unwrap().elements()[0].offset()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    fn await_partitions(&self, topic: &str, count: i32) {
        let consumer: BaseConsumer = self.client(&[]);
        wait_until(|| (0..count).all(|it| consumer.fetch_watermarks(topic, it, SECOND).is_ok()));
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        if self.home.is_some() {
            self.tool("stop");
        }
    }
}

/// The path of a file in the shared broker's folder, such as a certificate.
pub fn shared_file(name: &str) -> String {
    let target = env::var("CARGO_TARGET_DIR").unwrap_or(format!("{ROOT}/target"));
    format!("{}/{name}", env::var("KAFKA_DIR").unwrap_or(format!("{target}/kafka")))
}

pub fn unique() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}

pub fn text(bytes: Option<&[u8]>) -> String {
    str::from_utf8(bytes.unwrap()).unwrap().to_owned()
}

pub fn write_with(
    producer: &BaseProducer,
    topic: &str,
    numbers: impl IntoIterator<Item = (i32, i64)>,
) {
    for (partition, number) in numbers {
        let (key, value) = ((number % 100).to_string(), number.to_string());
        let record = BaseRecord::to(topic).partition(partition).timestamp(number);
        producer.send(record.key(&key).payload(&value)).unwrap();
    }
    flush(producer);
}

pub fn flush(producer: &BaseProducer) {
    wait_until(|| {
        producer.poll(Duration::ZERO);
        producer.in_flight_count() == 0
    });
}

fn wait<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}
