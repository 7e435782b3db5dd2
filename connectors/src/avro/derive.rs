//! The schema for a record's type.

use std::any::type_name;

use chainfuse_core::Record;
use chainfuse_core::schema::{Field, Notes, Shape, shape_of};
use serde_json::{Value, json};

use super::read::FIRST_ELEMENT;

/// The schema's text, or why `T` has none.
pub fn schema_of<T: Record>() -> Result<String, String> {
    let (shape, notes) = shape_of::<T>();
    let without_arguments = type_name::<T>().split('<').next().unwrap_or_default();
    let name = match shape {
        Shape::Struct(_) | Shape::Enum(_) => {
            without_arguments.rsplit("::").next().unwrap_or_default()
        }
        _ => "Record",
    };
    Place { notes: &notes, path: String::new(), name: name.to_owned() }
        .schema(&shape)
        .map(|it| it.to_string())
}

/// One part of the type.
struct Place<'a> {
    notes: &'a Notes,
    /// As in [`Notes`].
    path: String,
    /// The full name for a type that is defined here. The names of the fields above it are its namespace, which makes
    /// it unique.
    name: String,
}

impl Place<'_> {
    fn member(&self, step: &str, name: &str) -> Self {
        Self {
            notes: self.notes,
            path: format!("{}.{step}", self.path),
            name: format!("{}.{name}", self.name),
        }
    }

    fn elements(&self) -> Self {
        Self { notes: self.notes, path: format!("{}[]", self.path), name: self.name.clone() }
    }

    fn is_alias(&self, name: &str) -> bool {
        self.notes.aliases.contains_key(&format!("{}.{name}", self.path))
    }

    fn refusal(&self, cause: &str) -> String {
        match self.path.strip_prefix('.') {
            Some(field) => format!("its field `{field}` {cause}"),
            None => format!("it {cause}"),
        }
    }

    fn schema(&self, shape: &Shape) -> Result<Value, String> {
        let parser = self.notes.parsers.get(&self.path).map_or("", String::as_str);
        Ok(match shape {
            Shape::Any if parser == "Timestamp" => logical("long", "timestamp-millis"),
            // Avro's decimal needs a scale, which the type does not tell.
            Shape::Any if parser == "Decimal" => json!("string"),
            Shape::Any => return Err(self.refusal("has no fixed form")),
            Shape::Recursion(_) => return Err(self.refusal("is recursive")),
            Shape::Scalar(name) => match (&**name, parser) {
                ("string", "Uuid") => logical("string", "uuid"),
                ("string", "NaiveDate" | "Date") => logical("int", "date"),
                ("()", _) => json!("null"),
                ("bool", _) => json!("boolean"),
                ("i8" | "i16" | "i32" | "u8" | "u16", _) => json!("int"),
                ("i64" | "u32" | "u64", _) => json!("long"),
                ("f32", _) => json!("float"),
                ("f64", _) => json!("double"),
                ("bytes", _) => json!("bytes"),
                _ => json!("string"),
            },
            Shape::Option(inner) => match self.schema(inner)? {
                Value::Array(branches) if branches.contains(&json!("null")) => branches.into(),
                Value::Array(branches) => [vec![json!("null")], branches].concat().into(),
                other => json!(["null", other]),
            },
            Shape::List(item) if **item == Shape::Scalar("u8".into()) => json!("bytes"),
            Shape::List(item) => json!({ "type": "array", "items": self.elements().schema(item)? }),
            Shape::Map(key, _) if !matches!(**key, Shape::Scalar(_) | Shape::Enum(_)) => {
                return Err(self.refusal("has keys that are no text"));
            }
            Shape::Map(_, value) => {
                json!({ "type": "map", "values": self.elements().schema(value)? })
            }
            Shape::Tuple(parts) => {
                let field = |(index, part): (usize, _)| {
                    let name = format!("_{index}");
                    Ok(
                        json!({ "type": self.member(&index.to_string(), &name).schema(part)?, "name": name }),
                    )
                };
                self.record(parts.iter().enumerate().map(field))?
            }
            Shape::Struct(fields) => self.record(
                fields.iter().filter(|it| !self.is_alias(&it.name)).map(|it| self.field(it)),
            )?,
            Shape::Enum(variants) => {
                let variants: Vec<_> =
                    variants.iter().filter(|(name, _)| !self.is_alias(name)).collect();
                if variants.iter().all(|(_, content)| is_unit(content)) {
                    let symbols: Vec<_> = variants.iter().map(|(name, _)| name).collect();
                    return Ok(json!({ "type": "enum", "name": self.name, "symbols": symbols }));
                }
                let branch =
                    |(name, content): (&String, _)| self.member(name, name).variant(content);
                variants.into_iter().map(branch).collect::<Result<_, _>>()?
            }
            _ => return Err(self.refusal("has no counterpart in Avro")),
        })
    }

    /// A field with a default can be added without breaking the registry's rules of compatibility.
    fn field(&self, Field { name, shape, required, .. }: &Field) -> Result<Value, String> {
        let schema = self.member(name, name).schema(shape)?;
        let default = match shape {
            Shape::Option(_) => Value::Null,
            Shape::List(_) if !required && schema != "bytes" => json!([]),
            Shape::Map(..) if !required => json!({}),
            _ => return Ok(json!({ "name": name, "type": schema })),
        };
        Ok(json!({ "name": name, "type": schema, "default": default }))
    }

    /// The record that stands for a variant with this `content`, as a branch of a union.
    fn variant(&self, content: &Shape) -> Result<Value, String> {
        match content {
            Shape::Struct(_) | Shape::Tuple(_) => self.schema(content),
            _ if is_unit(content) => self.record([]),
            _ => {
                let name = format!("{}.{FIRST_ELEMENT}", self.name);
                let inner = Self { notes: self.notes, path: self.path.clone(), name };
                self.record([Ok(json!({ "name": FIRST_ELEMENT, "type": inner.schema(content)? }))])
            }
        }
    }

    fn record(
        &self,
        fields: impl IntoIterator<Item = Result<Value, String>>,
    ) -> Result<Value, String> {
        let fields: Value = fields.into_iter().collect::<Result<_, _>>()?;
        Ok(json!({ "type": "record", "name": self.name, "fields": fields }))
    }
}

fn logical(primitive: &str, name: &str) -> Value {
    json!({ "type": primitive, "logicalType": name })
}

fn is_unit(shape: &Shape) -> bool {
    matches!(shape, Shape::Scalar(name) if name == "()")
}
