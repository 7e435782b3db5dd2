//! Writes framed values: registers their schema, and puts its id before each.

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use chainfuse_core::time::TimeFormat;
use chainfuse_core::{Record, Result};
use derive_where::derive_where;

use super::schema::AvroSchema;
use super::{SchemaRegistry, derive, write};
use crate::kafka::{KafkaMessage, KafkaSink, OutputTopic};
use crate::logical::marking;
use crate::logical::tree::Tree;

/// Writes records of type `T` as Avro, with the id of their schema in one subject.
///
/// ```
/// # use chainfuse::prelude::*;
/// let registry = SchemaRegistry::new("http://localhost:8081");
/// let (keys, values) = (registry.encoder::<i64>("prices-key"), registry.encoder("prices-value"));
/// let values = values.schema(r#"{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}"#);
/// let sink = Kafka::new("localhost:9092").sink("prices").messages(move |(id, price): (i64, f64)| {
///     Ok(KafkaMessage::new(values.encode(&price)?).key(keys.encode(&id)?))
/// });
/// ```
#[derive_where(Clone, Debug)]
#[must_use]
pub struct AvroEncoder<T> {
    registry: SchemaRegistry,
    subject: String,
    schema: Option<String>,
    #[derive_where(skip(Debug))]
    registered: Arc<OnceLock<(u32, AvroSchema)>>,
    #[derive_where(skip(Debug))]
    records: PhantomData<fn(&T)>,
}

impl SchemaRegistry {
    /// An encoder with the schema that follows from `T`, which it registers under `subject` when it is first used.
    pub fn encoder<T: Record>(&self, subject: impl Into<String>) -> AvroEncoder<T> {
        AvroEncoder {
            registry: self.clone(),
            subject: subject.into(),
            schema: None,
            registered: Arc::default(),
            records: PhantomData,
        }
    }
}

impl<T: Record> AvroEncoder<T> {
    /// Writes with this schema, in Avro's JSON. Its fields meet those of `T` by name.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: Some(schema.into()), registered: Arc::default(), ..self }
    }

    /// The id of the schema, followed by `record`. It fails if the schema cannot hold that exactly.
    pub fn encode(&self, record: &T) -> Result<Vec<u8>> {
        let (id, schema) = self.register()?;
        let refusal =
            |cause| format!("cannot write a record as Avro for {:?}: {cause}", self.subject);
        let tree = marking(TimeFormat::new()).lend(|| Tree::of(record));
        let value = write::value(&tree.map_err(|it| refusal(it.to_string()))?, schema.root());
        let value = value.map_err(|misfit| refusal(misfit.describe("record", "field")))?;
        let mut bytes = Vec::with_capacity(64);
        bytes.push(0);
        bytes.extend(id.to_be_bytes());
        schema.write(&value, &mut bytes).map_err(|error| refusal(error.to_string()))?;
        Ok(bytes)
    }

    /// Subtasks may do this side by side, since the registry gives each the same id.
    fn register(&self) -> Result<&(u32, AvroSchema)> {
        if let Some(registered) = self.registered.get() {
            return Ok(registered);
        }
        let underived = |cause| {
            format!(
                "no Avro schema follows from `{}`: {cause}\n\
                 help: write one, and give it to `AvroEncoder::schema`",
                type_name::<T>()
            )
        };
        let text =
            self.schema.clone().map_or_else(derive::schema_of::<T>, Ok).map_err(underived)?;
        let schema = AvroSchema::parse(&text, &[]).map_err(|error| match self.schema {
            Some(_) => format!("the Avro schema for {:?} is invalid: {error}", self.subject),
            None => underived(error.to_string()),
        })?;
        let id = self.registry.register(&self.subject, &text)?;
        Ok(self.registered.get_or_init(|| (id, schema)))
    }
}

impl OutputTopic {
    /// Writes each record as Avro, without a key. The schema follows from `T`, and is registered under the subject
    /// `TOPIC-value` when the job starts.
    pub fn avro<T: Record>(self, registry: &SchemaRegistry) -> KafkaSink<T> {
        let encoder = registry.encoder(format!("{}-value", self.topic));
        self.avro_with(encoder)
    }

    /// Like [`avro`](Self::avro), with the subject and the schema of `encoder`.
    pub fn avro_with<T: Record>(self, encoder: AvroEncoder<T>) -> KafkaSink<T> {
        let early = encoder.clone();
        self.values(
            move |record| encoder.encode(&record).map(KafkaMessage::new),
            move || early.register().map(drop),
        )
    }
}
