//! Typed records: the formats of a source, its tombstones, and what becomes of a value that does not decode.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chainfuse_core::connector::SourceOutput;
use chainfuse_core::time::TimeFormat;
use chainfuse_core::{BoxError, Parameter, Record, Result};
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::de::value::{Error, UnitDeserializer};

use super::record::{describe_message, place};
use super::{KafkaSource, TypedRecord};
use crate::files::JsonParser;

const TOMBSTONE: &str = "it is a tombstone, and has no value\n\
    help: read an `Option` of the type to get tombstones as `None`, or call `skip_tombstones`";

const FRAMED_HELP: &str =
    "\nhelp: it starts with the id of a schema; if that is one of Avro, read the topic with `avro`";

/// What starts the input of a failed record that is no text.
const BINARY: &str = "base64:";

type Decoder<T> = Box<dyn FnMut(&BorrowedMessage<'_>) -> Result<T, Undecoded>>;

/// Makes the decoder of one subtask.
pub type DecoderFactory<T> = Arc<dyn Fn(TimeFormat) -> Decoder<T> + Send + Sync>;

#[derive(Debug)]
pub enum Undecoded {
    /// The record is at fault, so `split_failed` takes it.
    Invalid(BoxError),
    /// Something else is, such as a schema registry that does not answer.
    Fatal(BoxError),
}

impl KafkaSource {
    /// Reads each value as JSON, by the rules of the file source. A schema registry's id before it is skipped.
    ///
    /// A value that makes no `T` fails the job, unless `split_failed` follows the source. So does a tombstone,
    /// unless `T` is an `Option`.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[derive(Serialize, Deserialize)]
    /// struct Order { at: Timestamp, cents: u64 }
    ///
    /// #[job]
    /// fn orders(env: &Env) {
    ///     let orders = Kafka::new("localhost:9092").source("orders").json::<Order>();
    ///     let timed = orders.event_time(|order| order.at, Watermarks::bounded(MINUTE));
    ///     let (orders, garbled) = env.source(timed).split_failed();
    ///     orders.sink(print());
    ///     garbled.sink(file_sink("garbled").json_lines());
    /// }
    /// ```
    pub fn json<T: Record>(self) -> KafkaSource<T> {
        self.decoding(|mut times| {
            let mut parser = JsonParser::plain::<T>();
            move |value: &[u8], _: &BorrowedMessage<'_>| {
                times.lend(|| json(&mut parser, value)).map_err(|it| Undecoded::Invalid(it.into()))
            }
        })
    }

    /// Like [`json`](Self::json), for any other format: `decode` makes a record of the bytes of each value.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let readings = Kafka::new("localhost:9092").source("readings");
    /// let numbers = readings.decode(|bytes| Ok(f64::from_be_bytes(bytes.try_into()?)));
    /// ```
    pub fn decode<T: Record>(
        self,
        decode: impl FnMut(&[u8]) -> Result<T> + Parameter,
    ) -> KafkaSource<T> {
        // Like every closure in a job, it need not be `Sync`.
        let decode = Mutex::new(decode);
        self.decoding(move |mut times| {
            let mut decode = decode.lock().clone();
            move |value: &[u8], _: &BorrowedMessage<'_>| {
                times.lend(|| decode(value)).map_err(Undecoded::Invalid)
            }
        })
    }

    /// A source whose subtasks each `open` a decoder of values.
    pub(crate) fn decoding<T: Record, D>(
        self,
        open: impl Fn(TimeFormat) -> D + Send + Sync + 'static,
    ) -> KafkaSource<T>
    where
        D: FnMut(&[u8], &BorrowedMessage<'_>) -> Result<T, Undecoded> + 'static,
    {
        self.with_decoder(Arc::new(move |times| {
            let mut decode = open(times);
            Box::new(move |message| match message.payload() {
                Some(value) => decode(value, message),
                None => T::deserialize(UnitDeserializer::<Error>::new())
                    .map_err(|_| Undecoded::Invalid(TOMBSTONE.into())),
            })
        }))
    }
}

impl<T: 'static> KafkaSource<T> {
    /// Gives each decoded value with its key, topic, partition, offset, timestamp and headers.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn deleted(env: &Env) {
    ///     let prices = Kafka::new("localhost:9092").source("prices").json::<Option<f64>>();
    ///     env.source(prices.with_metadata())
    ///         .filter(|record| record.value.is_none())
    ///         .filter_map(|tombstone| String::from_utf8(tombstone.key?).ok())
    ///         .sink(print());
    /// }
    /// ```
    pub fn with_metadata(self) -> KafkaSource<TypedRecord<T>> {
        let open = Arc::clone(&self.decoder);
        self.with_decoder(Arc::new(move |times| {
            let mut decode = open(times);
            Box::new(move |it| TypedRecord::of(it, decode(it)?).map_err(Undecoded::Fatal))
        }))
    }

    fn with_decoder<U>(self, decoder: DecoderFactory<U>) -> KafkaSource<U> {
        let Self { subscription, time_format, skips_tombstones, .. } = self;
        KafkaSource { subscription, time_format, skips_tombstones, decoder }
    }
}

fn json<T: Record>(parser: &mut JsonParser, value: &[u8]) -> Result<T, String> {
    // No JSON starts with NUL, which is the first byte of Confluent's framing.
    let (json, help) = match value {
        [0, _, _, _, _, json @ ..] => (json, FRAMED_HELP),
        json => (json, ""),
    };
    let text = str::from_utf8(json)
        .map_err(|error| format!("byte {} is not UTF-8{help}", error.valid_up_to() + 1))?;
    parser.record(text.trim_start_matches('\u{feff}')).map_err(|bad| bad.describe_alone() + help)
}

/// The decoder of one subtask.
pub struct SourceDecoder<T> {
    decode: Decoder<T>,
    skips_tombstones: bool,
}

/// What a source does with one of Kafka's records.
pub enum Decoded<T> {
    Emit(T),
    Skip,
    Reject { input: String, error: BoxError },
    Fail(BoxError),
}

impl<T> SourceDecoder<T> {
    pub fn of(source: &KafkaSource<T>) -> Self {
        let decode = (source.decoder)(source.time_format.clone());
        Self { decode, skips_tombstones: source.skips_tombstones }
    }

    #[inline]
    pub fn decode(&mut self, message: &BorrowedMessage<'_>) -> Decoded<T> {
        if self.skips_tombstones && message.payload().is_none() {
            return Decoded::Skip;
        }
        match (self.decode)(message) {
            Ok(record) => Decoded::Emit(record),
            Err(Undecoded::Invalid(cause)) => Decoded::rejected(message, &cause),
            Err(Undecoded::Fatal(error)) => Decoded::Fail(error),
        }
    }
}

impl<T> Decoded<T> {
    #[cold]
    fn rejected(message: &BorrowedMessage<'_>, cause: &BoxError) -> Self {
        let value = message.payload().unwrap_or_default();
        let is_text = |text: &&str| !text.contains('\0') && !text.starts_with(BINARY);
        let input = match str::from_utf8(value).ok().filter(is_text) {
            Some(text) => text.to_owned(),
            None => format!("{BINARY}{}", BASE64_STANDARD.encode(value)),
        };
        let (name, place) = (describe_message(value.len(), message.key()), place(message));
        Self::Reject { input, error: format!("cannot decode {name} {place}: {cause}").into() }
    }

    #[inline]
    pub fn hand_over(self, out: &mut SourceOutput<T>) -> Result<()> {
        match self {
            Self::Emit(record) => out.emit(record),
            Self::Skip => {}
            Self::Reject { input, error } => out.reject(input, error)?,
            Self::Fail(error) => return Err(error),
        }
        Ok(())
    }
}
