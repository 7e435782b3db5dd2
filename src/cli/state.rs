//! `state list` and `state dump`: a savepoint as JSON Lines. They need none of the job's types.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use chainfuse_core::codec::Decoder;
use chainfuse_core::schema::{Spread, StateSpec};
use chainfuse_core::snapshot::StoredOperator;
use clap::{Arg, ArgMatches, Command, value_parser};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::{Value, json};

use crate::Result;
use crate::checkpoint::Checkpoint;

pub fn command() -> Command {
    let savepoint = Arg::new("savepoint")
        .value_name("SAVEPOINT")
        .required(true)
        .value_parser(value_parser!(PathBuf))
        .help("A folder of savepoints or checkpoints, or one of its files");
    let operator = Arg::new("operator")
        .long("operator")
        .value_name("UID")
        .help("Only the operator with this uid or id");
    let action = |name, about| Command::new(name).about(about).args([&savepoint, &operator]);
    Command::new("state")
        .about("Show what a savepoint or a checkpoint holds")
        .subcommand_required(true)
        .subcommand(action("list", "Print one line of JSON for each state"))
        .subcommand(action("dump", "Print one line of JSON for each entry of each state"))
}

pub fn show(matches: &ArgMatches) -> Result<()> {
    let Some((action, matches)) = matches.subcommand() else { return Ok(()) };
    let checkpoint =
        Checkpoint::open(matches.get_one::<PathBuf>("savepoint").ok_or("name a savepoint")?)?;
    let wanted = matches.get_one::<String>("operator");
    let is_wanted = |operator: &&StoredOperator| {
        wanted.is_none_or(|wanted| {
            operator.uid.as_ref() == Some(wanted) || operator.id.to_string() == *wanted
        })
    };
    let operators: Vec<_> = checkpoint.operators().iter().filter(is_wanted).collect();
    if let Some(wanted) = wanted.filter(|_| operators.is_empty()) {
        return Err(format!("no stored operator has the uid or id {wanted:?}").into());
    }
    let (mut out, write) =
        (BufWriter::new(io::stdout().lock()), if action == "list" { list } else { dump });
    let written = operators.into_iter().try_for_each(|operator| {
        operator.states.iter().try_for_each(|state| write(operator, state, &mut out))
    });
    super::unless_closed(written.and_then(|()| out.flush()))
}

fn list(operator: &StoredOperator, state: &StateSpec, out: &mut dyn Write) -> io::Result<()> {
    let keyed = state.spread == Spread::Keyed;
    let line = json!({
        "operator": operator.name,
        "uid": operator.uid,
        "id": operator.id,
        "state": state.name,
        "kind": state.kind,
        "key": keyed.then(|| state.key.to_string()),
        "max_parallelism": keyed.then(|| operator.key_groups.count()),
        "type": state.value.to_string(),
        "version": state.version,
        "entries": operator.entries(&state.name),
        "bytes": operator.parts(&state.name).map(|part| part.bytes.len()).sum::<usize>(),
    });
    writeln!(out, "{line}")
}

fn dump(operator: &StoredOperator, state: &StateSpec, out: &mut dyn Write) -> io::Result<()> {
    for (subtask, saved) in operator.subtasks.iter().enumerate() {
        for part in saved.parts.iter().filter(|part| part.state == state.name) {
            let mut decoder = Decoder::new(&part.bytes);
            while !decoder.is_at_end() {
                let mut next = || decoder.read().map(|Json(value)| value).map_err(io::Error::other);
                let line = json!({
                    "uid": operator.uid,
                    "id": operator.id,
                    "state": state.name,
                    "subtask": subtask,
                    "key": next()?,
                    "index": next()?,
                    "value": next()?,
                });
                writeln!(out, "{line}")?;
            }
        }
    }
    Ok(())
}

/// Any stored value. What JSON lacks becomes text: keys of other types, numbers beyond 64 bits, and
/// those that are not finite.
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($method:ident($($value:ident: $type:ty)?) => $json:expr;)*) => {$(
        fn $method<E>(self $(, $value: $type)?) -> Result<Value, E> {
            Ok($json)
        }
    )*};
}

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars! {
        visit_unit() => Value::Null;
        visit_none() => Value::Null;
        visit_bool(value: bool) => value.into();
        visit_u64(value: u64) => value.into();
        visit_i64(value: i64) => value.into();
        visit_u128(value: u128) => u64::try_from(value).map_or_else(|_| value.to_string().into(), Value::from);
        visit_i128(value: i128) => i64::try_from(value).map_or_else(|_| value.to_string().into(), Value::from);
        visit_f64(value: f64) => if value.is_finite() { value.into() } else { value.to_string().into() };
        visit_str(value: &str) => value.into();
        visit_bytes(value: &[u8]) => value.into();
    }

    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .map(|each| each.map(|Json(it)| it))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let entry = |(Json(key), Json(value))| match key {
            Value::String(text) => (text, value),
            other => (other.to_string(), value),
        };
        std::iter::from_fn(|| map.next_entry().transpose()).map(|each| each.map(entry)).collect()
    }
}
