//! Between the schema in a footer and empty [`Column`]s.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::Type;

use super::column::{ByteStrings, Column, Data, Logical, Null, Values};
use crate::logical::calendar::{MICROSECOND, MILLISECOND};

/// The column for a field of a schema. A group without leaves has none.
pub fn column(field: &Type) -> Option<Column> {
    let (info, content) = (field.get_basic_info(), content(field)?);
    let column = match info.has_repetition().then(|| info.repetition()) {
        Some(Repetition::REPEATED) => Column::list(content, false),
        Some(Repetition::OPTIONAL) => content.with_null(Null::None),
        _ => content,
    };
    Some(column.named(field.name()))
}

/// One value of `field`, however often that is repeated.
///
/// Lists and maps follow the rules for backward compatibility in the format's `LogicalTypes.md`.
fn content(field: &Type) -> Option<Column> {
    if field.is_primitive() {
        return Some(Column::new(Data::Leaf(logical(field), values(field.get_physical_type()))));
    }
    let is_repeated = |field: &Type| {
        let info = field.get_basic_info();
        info.has_repetition() && info.repetition() == Repetition::REPEATED
    };
    let repeated = match field.get_fields() {
        [only] if is_repeated(only) => only,
        _ => return group(field),
    };
    let inner = if repeated.is_group() { repeated.get_fields() } else { &[] };
    let is_old_style =
        repeated.name() == "array" || repeated.name().strip_suffix("_tuple") == Some(field.name());
    Some(match (field.get_basic_info().converted_type(), inner) {
        (ConvertedType::LIST, [item]) if !is_old_style && !is_repeated(item) => {
            Column::list(column(item)?, false)
        }
        (ConvertedType::LIST, _) => Column::list(content(repeated)?, false),
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [key]) => {
            Column::list(column(key)?, false)
        }
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [_, _]) => {
            let entry = group(repeated)?;
            let is_map = entry.children().len() == 2;
            Column::list(entry, is_map)
        }
        _ => group(field)?,
    })
}

fn group(field: &Type) -> Option<Column> {
    let fields: Vec<_> = field.get_fields().iter().filter_map(|field| column(field)).collect();
    (!fields.is_empty()).then(|| Column::new(Data::Struct(fields)))
}

fn values(physical: Physical) -> Values {
    match physical {
        Physical::BOOLEAN => Values::Bool(Vec::new()),
        Physical::INT32 => Values::Int32(Vec::new()),
        Physical::INT64 => Values::Int64(Vec::new()),
        Physical::INT96 => Values::Int96(Vec::new()),
        Physical::FLOAT => Values::Float(Vec::new()),
        Physical::DOUBLE => Values::Double(Vec::new()),
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
            Values::Bytes(ByteStrings::default())
        }
    }
}

/// The `parquet` crate derives a converted type from each logical type that has one.
fn logical(leaf: &Type) -> Logical {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => MILLISECOND,
        TimeUnit::MICROS => MICROSECOND,
        TimeUnit::NANOS => 1,
    };
    let unsigned = |bits| Logical::Int { bits, is_signed: false };
    let info = leaf.get_basic_info();
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Unknown), _) => Logical::Null,
        (Some(LogicalType::Uuid), _) => Logical::Uuid,
        (Some(LogicalType::Float16), _) => Logical::Float16,
        (Some(LogicalType::Time(time)), _) => Logical::Time { unit: nanos(&time.unit) },
        (Some(LogicalType::Timestamp(time)), _) => {
            Logical::Timestamp { unit: nanos(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
        }
        (_, ConvertedType::UTF8 | ConvertedType::ENUM) => Logical::Text,
        (_, ConvertedType::JSON) => Logical::Json,
        (_, ConvertedType::DECIMAL) => {
            Logical::Decimal { precision: leaf.get_precision(), scale: leaf.get_scale() }
        }
        (_, ConvertedType::DATE) => Logical::Date,
        (_, ConvertedType::TIME_MILLIS) => Logical::Time { unit: MILLISECOND },
        (_, ConvertedType::TIME_MICROS) => Logical::Time { unit: MICROSECOND },
        (_, ConvertedType::TIMESTAMP_MILLIS) => {
            Logical::Timestamp { unit: MILLISECOND, is_utc: true }
        }
        (_, ConvertedType::TIMESTAMP_MICROS) => {
            Logical::Timestamp { unit: MICROSECOND, is_utc: true }
        }
        (_, ConvertedType::UINT_8) => unsigned(8),
        (_, ConvertedType::UINT_16) => unsigned(16),
        (_, ConvertedType::UINT_32) => unsigned(32),
        (_, ConvertedType::UINT_64) => unsigned(64),
        (_, ConvertedType::INTERVAL) => Logical::Interval,
        _ => Logical::Plain,
    }
}

/// The schema of a file with `columns`, each under the name that comes with it.
pub fn message<'a>(columns: impl Iterator<Item = (&'a str, &'a Column)>) -> Result<Type> {
    let fields = columns.map(|(name, column)| field(name, column)).collect::<Result<_>>()?;
    Type::group_type_builder("schema").with_fields(fields).build()
}

fn field(name: &str, column: &Column) -> Result<Arc<Type>> {
    let repetition =
        if column.null == Null::Never { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let fields = |columns: &[Column]| -> Result<Vec<_>> {
        columns.iter().map(|column| field(&column.name, column)).collect()
    };
    let group = |name, repetition| Type::group_type_builder(name).with_repetition(repetition);
    let field = match &column.data {
        Data::Leaf(logical, values) => leaf(name, repetition, *logical, values),
        Data::Struct(children) => group(name, repetition).with_fields(fields(children)?).build(),
        Data::List { item, is_map, .. } => {
            let (logical, middle, inner) = if *is_map {
                (LogicalType::Map, "key_value", fields(item.children())?)
            } else {
                (LogicalType::List, "list", vec![field("element", item)?])
            };
            let repeated = group(middle, Repetition::REPEATED).with_fields(inner).build()?;
            let outer = group(name, repetition).with_logical_type(Some(logical));
            outer.with_fields(vec![Arc::new(repeated)]).build()
        }
    };
    field.map(Arc::new)
}

fn leaf(name: &str, repetition: Repetition, logical: Logical, values: &Values) -> Result<Type> {
    let physical = match (values, logical) {
        (Values::Bool(_), _) => Physical::BOOLEAN,
        (Values::Int32(_), _) => Physical::INT32,
        (Values::Int64(_), _) => Physical::INT64,
        (Values::Int96(_), _) => Physical::INT96,
        (Values::Float(_), _) => Physical::FLOAT,
        (Values::Double(_), _) => Physical::DOUBLE,
        (_, Logical::Uuid | Logical::Decimal { .. }) => Physical::FIXED_LEN_BYTE_ARRAY,
        (Values::Bytes(_), _) => Physical::BYTE_ARRAY,
    };
    let mut leaf = Type::primitive_type_builder(name, physical).with_repetition(repetition);
    if physical == Physical::FIXED_LEN_BYTE_ARRAY {
        leaf = leaf.with_length(16);
    }
    let annotation = match logical {
        Logical::Null => Some(LogicalType::Unknown),
        // Signed integers of full width need none, and the sink makes no columns of the last three.
        Logical::Plain
        | Logical::Int { bits: 32.., is_signed: true }
        | Logical::Float16
        | Logical::Time { .. }
        | Logical::Interval => None,
        Logical::Int { bits, is_signed } => {
            Some(LogicalType::integer(bits.cast_signed(), is_signed))
        }
        Logical::Decimal { precision, scale } => {
            leaf = leaf.with_precision(precision).with_scale(scale);
            Some(LogicalType::decimal(scale, precision))
        }
        Logical::Text => Some(LogicalType::String),
        Logical::Json | Logical::Serialized => Some(LogicalType::Json),
        Logical::Uuid => Some(LogicalType::Uuid),
        Logical::Date => Some(LogicalType::Date),
        Logical::Timestamp { unit, is_utc } => {
            let unit = match unit {
                MILLISECOND => TimeUnit::MILLIS,
                MICROSECOND => TimeUnit::MICROS,
                _ => TimeUnit::NANOS,
            };
            Some(LogicalType::timestamp(is_utc, unit))
        }
    };
    leaf.with_logical_type(annotation).build()
}
