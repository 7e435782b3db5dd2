//! Makes an Avro value of a record, as its schema wants it, and refuses any that would lose something.

use std::borrow::Cow;

use apache_avro::schema::{DecimalSchema, RecordSchema};
use apache_avro::types::Value;
use apache_avro::{Decimal, Schema};
use num_bigint::BigInt;

use super::read::FIRST_ELEMENT;
use super::schema::Node;
use crate::files::is_alike;
use crate::logical::calendar::{Date, DateTime, MICROSECOND, MILLISECOND, Time};
use crate::logical::digits::Digits;
use crate::logical::misfit::{Misfit, Result};
use crate::logical::scalar::Scalar;
use crate::logical::tree::Tree;

pub fn value(tree: &Tree, node: Node<'_>) -> Result<Value> {
    convert(tree, node).map_err(|misfit| misfit.of(tree))
}

fn convert(tree: &Tree, node: Node<'_>) -> Result<Value> {
    match (node.schema, tree) {
        (_, Tree::Some(inner)) if matches!(**inner, Tree::None) => {
            Err(Misfit::new("which Avro cannot tell from None"))
        }
        (_, Tree::Some(inner)) => convert(inner, node),
        (Schema::Union(union), _) => branch(tree, union.variants().iter().map(|it| node.at(it))),
        (Schema::Record(record), _) => fields(tree, record, node),
        (Schema::Array(array), Tree::List(items)) => {
            let item = |(index, item): (usize, _)| {
                value(item, node.at(&array.items))
                    .map_err(|it| it.within(format_args!("[{index}]")))
            };
            items.iter().enumerate().map(item).collect::<Result<_>>().map(Value::Array)
        }
        (Schema::Map(map), Tree::Map(_) | Tree::Struct(_)) => {
            let entry = |(key, it): (Cow<'_, str>, _)| {
                let value = value(it, node.at(&map.types)).map_err(|it| it.within(&key))?;
                Ok((key.into_owned(), value))
            };
            let entries = entries(tree).ok_or_else(|| Misfit::new("whose keys are no text"))?;
            entries.into_iter().map(entry).collect::<Result<_>>().map(Value::Map)
        }
        (_, Tree::Variant(name, content)) if is_alike(name, &node.name()) => convert(content, node),
        (schema, _) => scalar(tree, schema).ok_or_else(|| unfit(node)),
    }
}

fn unfit(node: Node<'_>) -> Misfit {
    Misfit::new(format_args!("which the schema's {} cannot hold exactly", node.name()))
}

/// The value in the first of `branches` that holds it. A variant takes the branch of its name, if there is one.
fn branch<'a>(tree: &Tree, branches: impl Iterator<Item = Node<'a>> + Clone) -> Result<Value> {
    let is_named = |node: &Node<'_>| match tree {
        Tree::Variant(name, _) | Tree::UnitVariant(name) => is_alike(name, &node.name()),
        _ => false,
    };
    let has_named = branches.clone().any(|it| is_named(&it));
    let (mut found, mut misfit) =
        (None, Misfit::new("which no branch of the schema's union holds"));
    for (index, node) in (0..).zip(branches).filter(|(_, it)| !has_named || is_named(it)) {
        match convert(tree, node) {
            // Of two records, such as `Created` and `Cancelled`, either would say something else.
            Ok(Value::Record(_)) if matches!(found, Some((_, Value::Record(_)))) => {
                return Err(Misfit::new(
                    "which fits two records of the schema's union\nhelp: use an enum whose variants have their names",
                ));
            }
            Ok(value) => found = found.or(Some((index, value))),
            Err(cause) if !matches!(node.schema, Schema::Null) => misfit = cause,
            Err(_) => {}
        }
    }
    found.map(|(index, value)| Value::Union(index, value.into())).ok_or(misfit)
}

fn fields(tree: &Tree, record: &RecordSchema, node: Node<'_>) -> Result<Value> {
    let given = match tree {
        Tree::UnitVariant(name) if is_alike(name, record.name.name()) => Some(Vec::new()),
        Tree::Variant(name, content) if is_alike(name, record.name.name()) => match &*record.fields
        {
            [only] if only.name == FIRST_ELEMENT => Some(vec![(FIRST_ELEMENT.into(), &**content)]),
            _ => return convert(content, node),
        },
        Tree::List(items) if items.len() == record.fields.len() => {
            Some(record.fields.iter().map(|field| Cow::from(&field.name)).zip(items).collect())
        }
        _ => entries(tree),
    };
    let mut values = vec![None; record.fields.len()];
    for (name, tree) in given.ok_or_else(|| unfit(node))? {
        let alike = || record.fields.iter().position(|field| is_alike(&field.name, &name));
        let converted = match record.lookup.get(&*name).copied().or_else(alike) {
            Some(index) if values[index].is_none() => {
                value(tree, node.at(&record.fields[index].schema))
                    .map(|it| values[index] = Some(it))
            }
            _ => Err(Misfit::new("and the schema has no field for it").of(tree)),
        };
        converted.map_err(|misfit| misfit.within(&name))?;
    }
    let fields = record.fields.iter().zip(values).map(|(field, value)| {
        let node = node.at(&field.schema);
        let value = value.or_else(|| match &field.default {
            Some(default) => node.default_value(default).ok(),
            None => convert(&Tree::None, node).ok(),
        });
        let lacking =
            || Misfit::new(format_args!("which lacks the field `{}` of the schema", field.name));
        Ok((field.name.clone(), value.ok_or_else(lacking)?))
    });
    fields.collect::<Result<_>>().map(Value::Record)
}

/// The fields of a struct, or the entries of a map whose keys can be written as text.
fn entries(tree: &Tree) -> Option<Vec<(Cow<'_, str>, &Tree)>> {
    match tree {
        Tree::Struct(fields) => {
            Some(fields.iter().map(|(name, it)| (Cow::from(&**name), it)).collect())
        }
        Tree::Map(entries) => {
            let key = |key| text(key).or_else(|| Some(primitive(key)?.to_string().into()));
            entries.iter().map(|(it, value)| Some((key(it)?, value))).collect()
        }
        _ => None,
    }
}

fn scalar(tree: &Tree, schema: &Schema) -> Option<Value> {
    let number = || primitive(tree).filter(|it| !matches!(it, Scalar::Bool(_)));
    Some(match (schema, tree) {
        (Schema::Null, Tree::None | Tree::Unit) => Value::Null,
        (Schema::Null, Tree::UnitVariant(name)) if is_alike(name, "null") => Value::Null,
        (Schema::Boolean, Tree::Bool(it)) => Value::Boolean(*it),
        (Schema::Int, _) => Value::Int(integer(tree)?),
        (Schema::Long, Tree::Timestamp(it)) => Value::Long(it.as_millis()),
        (Schema::Long, _) => Value::Long(integer(tree)?),
        (Schema::Float, _) => Value::Float(number()?.to_f32().ok()?),
        (Schema::Double, _) => Value::Double(number()?.to_f64().ok()?),
        (Schema::String, _) => Value::String(text(tree)?.into_owned()),
        (Schema::Bytes, _) => Value::Bytes(bytes(tree)?),
        (Schema::Fixed(fixed), _) => {
            Value::Fixed(fixed.size, bytes(tree).filter(|it| it.len() == fixed.size)?)
        }
        (Schema::Enum(schema), _) => {
            let (name, symbols) = (text(tree)?, || (0..).zip(&schema.symbols));
            let exact = symbols().find(|(_, it)| **it == name);
            let (index, symbol) =
                exact.or_else(|| symbols().find(|(_, it)| is_alike(it, &name)))?;
            Value::Enum(index, symbol.clone())
        }
        (Schema::Uuid(_), Tree::Text(text)) => Value::Uuid(text.parse().ok()?),
        (Schema::Decimal(schema), _) => Value::Decimal(decimal(&numeral(tree)?, schema)?),
        (Schema::BigDecimal, _) => Value::BigDecimal(numeral(tree)?.parse().ok()?),
        (Schema::Date, Tree::Text(text)) => Value::Date(Date::parse(text)?.0.try_into().ok()?),
        (Schema::Date, _) => Value::Date(integer(tree)?),
        (Schema::TimeMillis, _) => {
            Value::TimeMillis(time_of_day(tree, MILLISECOND)?.try_into().ok()?)
        }
        (Schema::TimeMicros, _) => Value::TimeMicros(time_of_day(tree, MICROSECOND)?),
        (Schema::TimestampMillis, _) => Value::TimestampMillis(count(tree, MILLISECOND, true)?),
        (Schema::TimestampMicros, _) => Value::TimestampMicros(count(tree, MICROSECOND, true)?),
        (Schema::TimestampNanos, _) => Value::TimestampNanos(count(tree, 1, true)?),
        (Schema::LocalTimestampMillis, _) => {
            Value::LocalTimestampMillis(count(tree, MILLISECOND, false)?)
        }
        (Schema::LocalTimestampMicros, _) => {
            Value::LocalTimestampMicros(count(tree, MICROSECOND, false)?)
        }
        (Schema::LocalTimestampNanos, _) => Value::LocalTimestampNanos(count(tree, 1, false)?),
        _ => return None,
    })
}

/// A number or a `bool`.
fn primitive(tree: &Tree) -> Option<Scalar<'static>> {
    match *tree {
        Tree::Bool(it) => Some(Scalar::Bool(it)),
        Tree::F32(bits) => Some(Scalar::F32(f32::from_bits(bits))),
        Tree::F64(bits) => Some(Scalar::F64(f64::from_bits(bits))),
        _ => integer(tree).map(Scalar::Int),
    }
}

fn integer<N: TryFrom<i128>>(tree: &Tree) -> Option<N> {
    match *tree {
        Tree::Signed(it, _) => it.try_into().ok(),
        Tree::Unsigned(it, _) => i128::try_from(it).ok()?.try_into().ok(),
        _ => None,
    }
}

/// Avro has no integers of 128 bits, so those are text too.
fn text(tree: &Tree) -> Option<Cow<'_, str>> {
    match tree {
        Tree::Text(text) => Some(text.into()),
        Tree::UnitVariant(name) => Some((*name).into()),
        Tree::Timestamp(it) => Some(it.to_string().into()),
        Tree::Signed(it, 128) => Some(it.to_string().into()),
        Tree::Unsigned(it, 128) => Some(it.to_string().into()),
        _ => None,
    }
}

fn numeral(tree: &Tree) -> Option<Cow<'_, str>> {
    text(tree).or_else(|| Some(primitive(tree)?.to_string().into()))
}

fn bytes(tree: &Tree) -> Option<Vec<u8>> {
    let byte = |it: &Tree| integer(it).filter(|_| matches!(it, Tree::Unsigned(_, 8)));
    match tree {
        Tree::Bytes(bytes) => Some(bytes.clone()),
        Tree::List(items) => items.iter().map(byte).collect(),
        _ => None,
    }
}

fn decimal(numeral: &str, schema: &DecimalSchema) -> Option<Decimal> {
    let unscaled: BigInt = Digits::parse(numeral)?.scaled(schema.scale.try_into().ok()?)?;
    let fits = unscaled.magnitude().to_string().len() <= schema.precision.get();
    fits.then(|| Decimal::new(unscaled.to_signed_bytes_be()).ok())?
}

/// The `unit`s since midnight.
fn time_of_day(tree: &Tree, unit: i64) -> Option<i64> {
    let Tree::Text(text) = tree else { return integer(tree) };
    Time::parse(text).filter(|it| it.0 % unit == 0).map(|it| it.0 / unit)
}

/// The `unit`s since 1970 of a time that `is_utc`, or else of one without a zone.
fn count(tree: &Tree, unit: i64, is_utc: bool) -> Option<i64> {
    let instant = |nanos| DateTime { nanos, is_utc: true };
    let time = match tree {
        Tree::Timestamp(it) => instant(i128::from(it.as_millis()) * i128::from(MILLISECOND)),
        Tree::Text(text) => DateTime::parse(text)
            .or_else(|| Some(instant(text.parse::<jiff::Timestamp>().ok()?.as_nanosecond())))?,
        _ => return integer(tree),
    };
    time.count(unit).filter(|_| time.is_utc == is_utc)?.try_into().ok()
}
