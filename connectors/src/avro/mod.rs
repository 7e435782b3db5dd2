//! Avro on Kafka, in the framing of Confluent's schema registry. Start from [`SchemaRegistry`].

mod decoder;
mod derive;
mod encoder;
mod http;
mod read;
mod registry;
mod schema;
mod write;

pub use encoder::AvroEncoder;
pub use registry::SchemaRegistry;
