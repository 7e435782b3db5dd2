//! [`KafkaRecord`] and [`TypedRecord`], which a source reads, and [`KafkaMessage`], which a sink writes.

use chainfuse_core::{Result, SmallString, Timestamp};
use rdkafka::message::{BorrowedMessage, Message};
use serde::{Deserialize, Serialize};

use super::native;
use crate::json::{JsonWriter, NonFinite};

/// The size of the header of a record batch in Kafka's protocol.
const BATCH_HEADER_BYTES: usize = 61;

/// How much of a key an error shows.
const SHOWN_KEY_BYTES: usize = 64;

/// A record as it was read from Kafka.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// fn decode(record: &KafkaRecord) -> serde_json::Result<Option<u64>> {
///     record.value.as_deref().map(serde_json::from_slice).transpose()
/// }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KafkaRecord {
    /// The topic that the record was read from.
    pub topic: SmallString,
    /// The record's partition in that topic.
    pub partition: i32,
    /// The record's offset in that partition.
    pub offset: i64,
    /// The timestamp from the producer or the broker, or else [`Timestamp::MIN`].
    pub timestamp: Timestamp,
    /// The key, if the record has one.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// The value. `None` for a tombstone.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
    /// The headers, in order. A name may come more than once.
    pub headers: Vec<Header>,
}

/// A decoded value with the key and the metadata of its record. See
/// [`with_metadata`](super::KafkaSource::with_metadata).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TypedRecord<T> {
    /// The topic that the record was read from.
    pub topic: SmallString,
    /// The record's partition in that topic.
    pub partition: i32,
    /// The record's offset in that partition.
    pub offset: i64,
    /// The timestamp from the producer or the broker, or else [`Timestamp::MIN`].
    pub timestamp: Timestamp,
    /// The key, if the record has one.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// The decoded value.
    pub value: T,
    /// The headers, in order. A name may come more than once.
    pub headers: Vec<Header>,
}

/// A header of a [`KafkaRecord`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// The name, with `U+FFFD` for bytes that are not UTF-8. [`name_bytes`](Self::name_bytes) is
    /// exact.
    pub name: String,
    /// The value, which may be null.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
    /// The bytes of the name, if they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "serde_bytes")]
    raw_name: Option<Vec<u8>>,
}

impl Header {
    fn new(name: &[u8], value: Option<&[u8]>) -> Self {
        Self {
            name: String::from_utf8_lossy(name).into_owned(),
            value: value.map(<[u8]>::to_vec),
            raw_name: str::from_utf8(name).is_err().then(|| name.to_vec()),
        }
    }

    /// The name as Kafka has it, which need not be UTF-8. A copy of the record is written with
    /// these bytes.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// fn has_latin_1_region(record: &KafkaRecord) -> bool {
    ///     record.headers.iter().any(|header| header.name_bytes() == b"r\xE9gion")
    /// }
    /// ```
    pub fn name_bytes(&self) -> &[u8] {
        let is_not_renamed = |raw: &&[u8]| String::from_utf8_lossy(raw) == self.name;
        self.raw_name.as_deref().filter(is_not_renamed).unwrap_or(self.name.as_bytes())
    }
}

impl KafkaRecord {
    pub(super) fn copy(message: &BorrowedMessage<'_>) -> Result<Self> {
        let TypedRecord { topic, partition, offset, timestamp, key, value, headers } =
            TypedRecord::of(message, message.payload().map(<[u8]>::to_vec))?;
        Ok(Self { topic, partition, offset, timestamp, key, value, headers })
    }
}

impl<T> TypedRecord<T> {
    pub(super) fn of(message: &BorrowedMessage<'_>, value: T) -> Result<Self> {
        let millis = message.timestamp().to_millis();
        Ok(Self {
            topic: message.topic().into(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: millis.map_or(Timestamp::MIN, Timestamp::from_millis),
            key: message.key().map(<[u8]>::to_vec),
            value,
            headers: headers(message)?,
        })
    }
}

pub fn headers(message: &BorrowedMessage<'_>) -> Result<Vec<Header>> {
    native::headers(message, Header::new).ok_or_else(|| {
        format!("the headers {} are damaged, or are more than 100,000", place(message)).into()
    })
}

/// Says in an error where a record is.
pub fn place(message: &BorrowedMessage<'_>) -> String {
    let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
    format!("at offset {offset} in partition {partition} of the Kafka topic {topic:?}")
}

/// What a sink writes to Kafka for one record.
///
/// ```
/// # use chainfuse::prelude::*;
/// let sink = Kafka::new("localhost:9092").sink("totals").messages(|(shop, cents): (String, u64)| {
///     Ok(KafkaMessage::json(&cents)?.key(shop).header("unit", "cent"))
/// });
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct KafkaMessage {
    pub(super) topic: Option<String>,
    pub(super) millis: Option<i64>,
    #[serde(with = "serde_bytes")]
    pub(super) key: Option<Vec<u8>>,
    #[serde(with = "serde_bytes")]
    pub(super) value: Option<Vec<u8>>,
    pub(super) headers: Vec<Header>,
}

impl KafkaMessage {
    const EMPTY: Self =
        Self { topic: None, millis: None, key: None, value: None, headers: Vec::new() };

    /// A message with this value.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::EMPTY }
    }

    /// A message whose value is `value` as JSON. NaN and infinity are errors, since JSON lacks
    /// them.
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Self::written(JsonWriter::default(), value)
    }

    /// Like [`json`](Self::json), with this spelling for NaN and infinity.
    pub fn json_with(value: &impl Serialize, spelling: NonFinite) -> Result<Self> {
        Self::written(JsonWriter { non_finite: Some(spelling), ..JsonWriter::default() }, value)
    }

    fn written(json: JsonWriter, value: &impl Serialize) -> Result<Self> {
        let mut bytes = Vec::new();
        json.write(value, &mut bytes)?;
        Ok(Self::new(bytes))
    }

    /// A message without a value, which deletes `key` from a compacted topic.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self::EMPTY.key(key)
    }

    /// Sets the key, which picks the same partition as with Java's producer.
    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push(Header { name: name.into(), value: Some(value.into()), raw_name: None });
        self
    }

    /// Sends the message to this topic rather than to that of the sink.
    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Sets the timestamp, which has to be after the start of 1970. The default is the time of
    /// sending.
    pub fn timestamp(self, time: Timestamp) -> Self {
        Self { millis: Some(time.as_millis()), ..self }
    }

    /// An upper bound of the size that librdkafka counts against `message.max.bytes`.
    pub(super) fn size(&self) -> usize {
        let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers =
            self.headers.iter().map(|header| 20 + header.name.len() + length(&header.value));
        100 + length(&self.key) + length(&self.value) + headers.sum::<usize>()
    }

    /// The size that a broker counts against `max.message.bytes`, if the message is alone in an
    /// uncompressed batch.
    pub(super) fn batch_size(&self) -> usize {
        let varint = |number: usize| (2 * number).max(1).ilog2() as usize / 7 + 1;
        let sized = |bytes: Option<&[u8]>| bytes.map_or(1, |it| varint(it.len()) + it.len());
        let header = |it: &Header| sized(Some(it.name_bytes())) + sized(it.value.as_deref());
        let headers = varint(self.headers.len()) + self.headers.iter().map(header).sum::<usize>();
        // The attributes, the timestamp delta and the offset delta take a byte each.
        let record = 3 + sized(self.key.as_deref()) + sized(self.value.as_deref()) + headers;
        BATCH_HEADER_BYTES + varint(record) + record
    }
}

/// Names a message in an error, by its size and its key.
pub fn describe_message(size: usize, key: Option<&[u8]>) -> String {
    let Some(key) = key else { return format!("a message of {size} bytes without a key") };
    let (shown, rest) = key.split_at(key.len().min(SHOWN_KEY_BYTES));
    let (shown, more) = (shown.escape_ascii(), if rest.is_empty() { "" } else { "…" });
    format!("the message of {size} bytes with the key \"{shown}{more}\"")
}

/// A copy with the same key, value, headers and timestamp, for the topic of the sink.
impl From<KafkaRecord> for KafkaMessage {
    fn from(KafkaRecord { timestamp, key, value, headers, .. }: KafkaRecord) -> Self {
        let millis = Some(timestamp.as_millis()).filter(|&millis| millis > 0);
        Self { topic: None, millis, key, value, headers }
    }
}
