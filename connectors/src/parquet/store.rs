//! Records into [`Column`]s. After an error the columns are of no further use.

use chainfuse_core::{Record, Timestamp};

use super::column::{Column, Data, Logical, Null, Values};
use super::de::{self, Cell};
use crate::excerpt::excerpt;
use crate::logical::calendar::{Date, DateTime, MILLISECOND};
use crate::logical::digits::{Digits, decimal};
use crate::logical::misfit::Misfit;
use crate::logical::target::Target;
use crate::logical::tree::Tree;

/// The help for a type that reads otherwise than it writes.
const ONE_WAY_HELP: &str = "help: the sink reads each record back, so if its type has a `deserialize_with`, \
    `skip_deserializing` or `rename(deserialize)`, `.map(..)` it to a struct without that";

/// Adds `record` to `rows`, and refuses it unless a `T` that is read from there serializes the same.
pub fn push_record<T: Record>(rows: &mut Column, mut record: Tree) -> Result<(), String> {
    push(rows, &record).map_err(|misfit| misfit.of(&record).to_string())?;
    let read = de::record(Cell::new(rows, rows.len() - 1), |row| T::deserialize(row));
    let read = read.map_err(|misfit| {
        format!("it would not read back: {}\n{ONE_WAY_HELP}", misfit.of_own_value())
    })?;
    let mut read = Tree::of(&read).map_err(|error| error.to_string())?;
    if read != record {
        for tree in [&mut record, &mut read] {
            rescale(rows, tree);
            tree.normalize();
        }
    }
    if read == record { Ok(()) } else { Err(difference(&record, &read)) }
}

/// Gives decimals the scale of their column, since 1.5 and 1.50 are the same in one.
fn rescale(column: &Column, tree: &mut Tree) {
    match (&column.data, tree) {
        (_, Tree::Some(inner)) => rescale(column, inner),
        (Data::Leaf(Logical::Decimal { scale, .. }, _), Tree::Text(text)) => {
            if let Some(unscaled) = Digits::parse(text).and_then(|it| it.scaled(*scale)) {
                *text = decimal(unscaled, *scale);
            }
        }
        (Data::List { item, .. }, Tree::List(all)) => {
            for it in all {
                rescale(item, it);
            }
        }
        (Data::List { item, .. }, Tree::Map(all)) => {
            let value = item.children().last().unwrap_or(item);
            for (_, it) in all {
                rescale(value, it);
            }
        }
        (Data::Struct(fields), Tree::List(all)) => {
            fields.iter().zip(all).for_each(|(field, it)| rescale(field, it));
        }
        (Data::Struct(_), Tree::Struct(all)) => {
            for (name, value) in all {
                column.child(name).inspect(|field| rescale(field, value));
            }
        }
        (Data::Struct(_), Tree::Variant(name, value)) => {
            column.child(name).inspect(|field| rescale(field, value));
        }
        _ => {}
    }
}

/// Names the innermost field that differs.
fn difference(written: &Tree, read: &Tree) -> String {
    let (mut path, mut sides) = (Vec::new(), [Some(written), Some(read)]);
    while let [Some(written @ Tree::Struct(_)), Some(read @ Tree::Struct(_))] = sides {
        let mut names = written.fields().iter().chain(read.fields()).map(|field| &*field.0);
        let Some(name) = names.find(|name| written.field(name) != read.field(name)) else { break };
        path.push(name);
        sides = [written.field(name), read.field(name)];
    }
    let [written, read] =
        sides.map(|side| side.map_or("left out".to_owned(), |it| excerpt(&it.to_string())));
    let subject =
        if path.is_empty() { "it".into() } else { format!("the field `{}`", path.join(".")) };
    format!("{subject} is {written}, and would read back as {read}\n{ONE_WAY_HELP}")
}

fn one_way(cause: &str) -> Misfit {
    Misfit::new(format_args!("{cause}\n{ONE_WAY_HELP}"))
}

fn unread() -> Misfit {
    one_way("which the field's type writes but does not read")
}

/// Adds a slot with `value` to `column`.
pub fn push(column: &mut Column, value: &Tree) -> Result<(), Misfit> {
    let is_null = match value {
        Tree::None => true,
        Tree::Unit => matches!(column.data, Data::Leaf(Logical::Null, _)),
        Tree::Timestamp(Timestamp::MIN | Timestamp::MAX) => {
            column.target == Some(Target::WindowBound)
        }
        _ => false,
    };
    if is_null && column.null != Null::Never {
        column.push_null();
        return Ok(());
    }
    push_present(column, value)
}

fn push_present(column: &mut Column, value: &Tree) -> Result<(), Misfit> {
    let (slots, is_serialized) = (column.len(), column.is_serialized());
    match (&mut column.data, value) {
        (_, Tree::Some(inner)) if !is_serialized => {
            return match **inner {
                Tree::None => Err(Misfit::new("which a column cannot tell from None")),
                _ => push_present(column, inner),
            };
        }
        (Data::Leaf(logical, values), _) => push_scalar(*logical, column.target, values, value)?,
        (Data::List { ends, item, .. }, Tree::List(items)) => {
            for (place, value) in items.iter().enumerate() {
                push(item, value).map_err(|it| it.of(value).within(format_args!("[{place}]")))?;
            }
            ends.push(item.len());
        }
        (Data::List { ends, item, .. }, Tree::Map(entries)) if item.children().len() == 2 => {
            for (key, value) in entries {
                item.present.push(true);
                for (side, part) in item.children_mut().iter_mut().zip([key, value]) {
                    push(side, part).map_err(|it| it.of(part).within(format_args!("[{key}]")))?;
                }
            }
            ends.push(item.len());
        }
        (Data::Struct(fields), Tree::List(items)) if fields.len() == items.len() => {
            for (field, value) in fields.iter_mut().zip(items) {
                push(field, value).map_err(|it| it.of(value).within(&field.name))?;
            }
        }
        (Data::Struct(fields), Tree::Struct(values)) => {
            let values = values.iter().map(|(name, value)| (&**name, value));
            push_fields(fields, slots, values, push)?;
        }
        (Data::Struct(variants), Tree::Variant(name, content)) => {
            push_fields(variants, slots, [(*name, &**content)], push_present)?;
        }
        (Data::Struct(variants), Tree::UnitVariant(name)) => {
            push_fields(variants, slots, [(*name, &Tree::Unit)], push_present)?;
        }
        _ => return Err(unread()),
    }
    column.present.push(true);
    Ok(())
}

/// Adds one slot to each of `fields`, which have `slots` so far. Those without a value get a null.
fn push_fields<'a>(
    fields: &mut [Column],
    slots: usize,
    values: impl IntoIterator<Item = (&'a str, &'a Tree)>,
    push: fn(&mut Column, &Tree) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    // Values nearly always come in the order of the fields, so the search starts after the last.
    let mut next = 0;
    for (name, value) in values {
        let place = (next..fields.len()).chain(0..next).find(|&it| *fields[it].name == *name);
        let outcome = match place {
            Some(place) if fields[place].len() == slots => push(&mut fields[place], value),
            Some(_) => Err(Misfit::new("and another field of the record has the same name")),
            None => Err(one_way("and the record's type reads no field of that name")),
        };
        outcome.map_err(|misfit| misfit.of(value).within(name))?;
        next = place.map_or(0, |place| place + 1);
    }
    for field in fields.iter_mut().filter(|field| field.len() == slots) {
        if field.null == Null::Never {
            let cause = "since the record's type reads a field of that name but has written none\n\
                help: if the field is skipped, give it a `default`";
            return Err(one_way(cause).of("no value").within(&field.name));
        }
        field.push_null();
    }
    Ok(())
}

fn push_scalar(
    logical: Logical,
    target: Option<Target>,
    values: &mut Values,
    value: &Tree,
) -> Result<(), Misfit> {
    let unfit = || refusal(logical, value);
    match (logical, values, value) {
        (Logical::Serialized, Values::Bytes(all), _) => {
            let json = serde_json::to_vec(value).map_err(|error| {
                Misfit::new(format_args!(
                    "whose type is stored as JSON, where it has no form: {error}"
                ))
            })?;
            all.push(&json);
        }
        (Logical::Text, Values::Bytes(all), Tree::Text(it)) => all.push(it.as_bytes()),
        (Logical::Text, Values::Bytes(all), Tree::UnitVariant(it)) => all.push(it.as_bytes()),
        (Logical::Text, Values::Bytes(all), Tree::Signed(..) | Tree::Unsigned(..)) => {
            all.push(numeral(value).ok_or_else(unfit)?.as_bytes());
        }
        (Logical::Plain, Values::Bytes(all), Tree::Bytes(it)) => all.push(it),
        (_, Values::Bool(all), Tree::Bool(it)) => all.push(*it),
        (_, Values::Bool(all), Tree::Unit) => all.push(true),
        (_, Values::Float(all), Tree::F32(bits)) => all.push(f32::from_bits(*bits)),
        (_, Values::Double(all), Tree::F64(bits)) => all.push(f64::from_bits(*bits)),
        (_, values, _) => {
            let number = number(logical, target, value).ok_or_else(unfit)?;
            let is_unsigned = matches!(logical, Logical::Int { is_signed: false, .. });
            let pushed = match values {
                Values::Int32(all) if is_unsigned => {
                    u32::try_from(number).map(|it| all.push(it.cast_signed()))
                }
                Values::Int64(all) if is_unsigned => {
                    u64::try_from(number).map(|it| all.push(it.cast_signed()))
                }
                Values::Int32(all) => number.try_into().map(|it| all.push(it)),
                Values::Int64(all) => number.try_into().map(|it| all.push(it)),
                Values::Bytes(all) => {
                    all.push(&number.to_be_bytes());
                    Ok(())
                }
                _ => return Err(unfit()),
            };
            pushed.map_err(|_| unfit())?;
        }
    }
    Ok(())
}

/// The number by which a column of `logical` stores `value` exactly.
fn number(logical: Logical, target: Option<Target>, value: &Tree) -> Option<i128> {
    match (logical, value) {
        (Logical::Int { .. }, Tree::Signed(it, _)) => Some(*it),
        (Logical::Int { .. }, Tree::Unsigned(it, _)) => (*it).try_into().ok(),
        (Logical::Decimal { precision, scale }, _) => {
            let unscaled: i128 = Digits::parse(&numeral(value)?)?.scaled(scale)?;
            (unscaled.unsigned_abs() < 10_u128.pow(precision.unsigned_abs())).then_some(unscaled)
        }
        (Logical::Uuid, Tree::Text(text)) => {
            u128::from_str_radix(&text.replace('-', ""), 16).ok().map(u128::cast_signed)
        }
        (Logical::Uuid, Tree::Bytes(it)) => it[..].try_into().ok().map(i128::from_be_bytes),
        (Logical::Date, Tree::Text(text)) => Some(Date::parse(text)?.0.into()),
        (Logical::Timestamp { unit: MILLISECOND, .. }, Tree::Timestamp(it)) => {
            Some(it.as_millis().into())
        }
        (Logical::Timestamp { unit, is_utc }, _) => {
            let counted = |count: i128, unit: i64| {
                Some(DateTime { nanos: count.checked_mul(unit.into())?, is_utc: true })
            };
            let time = match (value, target) {
                (Tree::Text(text), _) => DateTime::parse(text),
                (Tree::Timestamp(it), _) => counted(it.as_millis().into(), MILLISECOND),
                (Tree::Signed(count, _), Some(Target::Epoch { unit })) => counted(*count, unit),
                _ => None,
            };
            time.filter(|time| time.is_utc == is_utc)?.count(unit)
        }
        _ => None,
    }
}

fn numeral(value: &Tree) -> Option<String> {
    Some(match value {
        Tree::Text(it) => it.clone(),
        Tree::Signed(it, _) => it.to_string(),
        Tree::Unsigned(it, _) => it.to_string(),
        Tree::F32(bits) => format!("{:e}", f32::from_bits(*bits)),
        Tree::F64(bits) => format!("{:e}", f64::from_bits(*bits)),
        _ => return None,
    })
}

fn refusal(logical: Logical, value: &Tree) -> Misfit {
    let has_time = match value {
        Tree::Text(text) => DateTime::parse(text).is_some(),
        _ => matches!(value, Tree::Timestamp(_)),
    };
    let cause = match logical {
        Logical::Decimal { precision, scale } => {
            format!("DECIMAL({precision}, {scale}) cannot hold exactly")
        }
        Logical::Uuid => "is no UUID".to_owned(),
        Logical::Date if has_time => "is a time, and a DATE keeps neither a time of day nor a zone\n\
            help: `.map(..)` the field to a date, such as chrono's `NaiveDate`, or use `ColumnType::Timestamp`"
            .to_owned(),
        Logical::Date => "is no date".to_owned(),
        Logical::Timestamp { unit, is_utc } => {
            let zone = if is_utc { "in UTC" } else { "without a zone" };
            let range = match unit {
                1 => "between the years 1677 and 2262",
                MILLISECOND => "in whole milliseconds",
                _ => "in whole microseconds",
            };
            format!("is no time {zone} {range}")
        }
        _ => return unread(),
    };
    Misfit::new(format_args!("which {cause}"))
}
