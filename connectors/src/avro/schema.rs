//! A parsed schema, which turns the bytes of a datum into a value and back.

use std::collections::HashMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{Name, ResolvedSchema, SchemaKind};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use apache_avro::{AvroResult, Schema};
use chainfuse_core::Result;
use self_cell::self_cell;

self_cell!(
    pub struct AvroSchema {
        owner: Schemas,
        #[covariant]
        dependent: Codec,
    }
);

struct Schemas {
    root: Schema,
    referenced: Vec<Schema>,
}

/// What borrows from the [`Schemas`], and takes too long to make for each record.
struct Codec<'a> {
    names: HashMap<Name, &'a Schema>,
    reader: GenericDatumReader<'a>,
    writer: GenericDatumWriter<'a>,
}

/// A part of a schema that is no reference.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub schema: &'a Schema,
    whole: &'a AvroSchema,
}

impl Schemas {
    fn all(&self) -> Vec<&Schema> {
        self.referenced.iter().chain([&self.root]).collect()
    }
}

impl AvroSchema {
    /// `text` may name the types of the schemas that are `referenced`.
    pub fn parse(text: &str, referenced: &[String]) -> AvroResult<Self> {
        let (root, referenced) = Schema::parse_str_with_list(text, referenced)?;
        Self::try_new(Schemas { root, referenced }, |schemas| {
            let (root, all) = (&schemas.root, || schemas.all());
            Ok(Codec {
                names: ResolvedSchema::new_with_schemata(all())?.get_names().clone(),
                reader: GenericDatumReader::builder(root).writer_schemata(all())?.build()?,
                writer: GenericDatumWriter::builder(root).schemata(all())?.build()?,
            })
        })
    }

    pub fn root(&self) -> Node<'_> {
        let schema = &self.borrow_owner().root;
        Node { schema, whole: self }.at(schema)
    }

    /// Confluent's clients write a value of the schema `bytes` without its length.
    fn is_raw(&self) -> bool {
        matches!(self.root().schema, Schema::Bytes)
    }

    pub fn read(&self, mut datum: &[u8]) -> Result<Value> {
        if self.is_raw() {
            return Ok(Value::Bytes(datum.to_vec()));
        }
        let value = self.borrow_dependent().reader.read_value(&mut datum)?;
        match datum.len() {
            0 => Ok(value),
            left => Err(format!("{left} bytes are left over").into()),
        }
    }

    pub fn write(&self, value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
        match value {
            Value::Bytes(raw) if self.is_raw() => bytes.extend(raw),
            _ => _ = self.borrow_dependent().writer.write_value_ref(bytes, value)?,
        }
        Ok(())
    }
}

impl<'a> Node<'a> {
    /// Another `part` of the same schema.
    pub fn at(self, part: &'a Schema) -> Self {
        let schema = match part {
            Schema::Ref { name } => self.whole.borrow_dependent().names.get(name).copied(),
            _ => None,
        };
        Self { schema: schema.unwrap_or(part), ..self }
    }

    /// The name of the type without its namespace, or else its kind, such as `Long`.
    pub fn name(self) -> String {
        let kind = || format!("{:?}", SchemaKind::from(self.schema));
        self.schema.name().map_or_else(kind, |name| name.name().to_owned())
    }

    /// The value that a field of this type has by `default`.
    pub fn default_value(self, default: &serde_json::Value) -> AvroResult<Value> {
        Value::try_from(default.clone())?
            .resolve_schemata(self.schema, self.whole.borrow_owner().all())
    }
}
