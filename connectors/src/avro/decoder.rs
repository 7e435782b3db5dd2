//! Reads framed values: finds each one's schema, and makes a record of it.

use std::sync::Arc;

use chainfuse_core::time::TimeFormat;
use chainfuse_core::{Record, Result};
use rdkafka::message::BorrowedMessage;

use super::SchemaRegistry;
use super::read::Datum;
use super::registry::SchemaId;
use super::schema::AvroSchema;
use crate::kafka::{KafkaSource, Undecoded, headers};
use crate::logical::marking;

/// The header in which a producer may put the id, rather than before the value.
const ID_HEADER: &str = "__value_schema_id";

const UNFRAMED: &str = "it does not start with the id of a schema, as Avro from a schema registry's clients does\n\
    help: `json` and `decode` read other formats";

impl KafkaSource {
    /// Like [`json`](Self::json), for Avro. Each value is read with the schema that it was written with, and its
    /// fields meet those of `T` by name.
    pub fn avro<T: Record>(self, registry: &SchemaRegistry) -> KafkaSource<T> {
        let registry = registry.clone();
        self.decoding(move |times| {
            let mut decoder = Decoder::new(&registry, times);
            move |value: &[u8], message: &BorrowedMessage<'_>| {
                let headers = headers(message).map_err(Undecoded::Fatal)?;
                let in_header = headers.iter().rfind(|header| header.name == ID_HEADER);
                let framed = match in_header.and_then(|header| header.value.as_deref()) {
                    Some(id) => split_id(id).map(|(id, _)| (id, value)),
                    None => split_id(value),
                };
                decoder.decode(framed)
            }
        })
    }
}

impl SchemaRegistry {
    /// Decodes framed Avro that is at hand as bytes, such as the key of a record.
    ///
    /// ```
    /// # use chainfuse::{connectors::kafka::TypedRecord, prelude::*};
    /// #[operator]
    /// fn with_id(record: TypedRecord<f64>, #[param] registry: &SchemaRegistry) -> Result<(i64, f64)> {
    ///     Ok((registry.decode(&record.key.ok_or("there is no key")?)?, record.value))
    /// }
    /// ```
    pub fn decode<T: Record>(&self, bytes: &[u8]) -> Result<T> {
        let decoded = Decoder::new(self, TimeFormat::new()).decode(split_id(bytes));
        decoded.map_err(|(Undecoded::Invalid(error) | Undecoded::Fatal(error))| error)
    }
}

/// The id that `bytes` start with, and the rest.
fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest
            .split_first_chunk()
            .map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest)),
        (1, rest) => rest
            .split_first_chunk()
            .map(|(id, rest)| (SchemaId::Guid(u128::from_be_bytes(*id)), rest)),
        _ => None,
    }
}

struct Decoder {
    registry: SchemaRegistry,
    times: TimeFormat,
    /// The schema of the last value, which spares most values the lock of the registry's cache.
    last: Option<(SchemaId, Arc<AvroSchema>)>,
}

impl Decoder {
    fn new(registry: &SchemaRegistry, times: TimeFormat) -> Self {
        Self { registry: registry.clone(), times: marking(times), last: None }
    }

    fn decode<T: Record>(&mut self, framed: Option<(SchemaId, &[u8])>) -> Result<T, Undecoded> {
        let invalid = |cause: String| Undecoded::Invalid(cause.into());
        let (id, datum) = framed.ok_or_else(|| invalid(UNFRAMED.into()))?;
        let (_, schema) = match &mut self.last {
            Some(last) if last.0 == id => last,
            other => other.insert((id, self.registry.schema(id)?)),
        };
        let value = (schema.read(datum)).map_err(|error| {
            invalid(format!("it is not what its schema {id} describes: {error}"))
        })?;
        self.times.lend(|| Datum::new(&value, schema.root()).record()).map_err(|misfit| {
            invalid(format!("with the schema {id}, {}", misfit.describe("value", "field")))
        })
    }
}
