//! `state list` and `state dump`: a savepoint as JSON Lines. They need none of the job's types.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use chainfuse_core::codec::Tree;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::schema::{Redistribution, StateSpec};
use chainfuse_core::snapshot::{StatePart, StoredOperator};
use clap::{Arg, ArgMatches, Command, value_parser};
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::output::unless_closed;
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
    let Err(error) = written else { return unless_closed(out.flush()) };
    // Only the output fails with a bare I/O error.
    unless_closed(Err(*error.downcast()?))
}

fn list(operator: &StoredOperator, state: &StateSpec, out: &mut dyn Write) -> Result<()> {
    let keyed = state.redistribution == Redistribution::Keyed;
    let (mut entries, mut bytes) = (0, 0);
    read(operator, state, &mut |_, part| {
        (entries, bytes) = (entries + part.entries, bytes + part.bytes.len());
        Ok(())
    })?;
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
        "entries": entries,
        "bytes": bytes,
    });
    Ok(writeln!(out, "{line}")?)
}

fn dump(operator: &StoredOperator, state: &StateSpec, out: &mut dyn Write) -> Result<()> {
    read(operator, state, &mut |subtask, part| {
        let mut decoder = part.decoder();
        while !decoder.is_at_end() {
            let (key, index, value): (Tree<'_>, Tree<'_>, Tree<'_>) =
                (decoder.read()?, decoder.read()?, decoder.read()?);
            let line = Entry {
                uid: operator.uid.as_deref(),
                id: operator.id,
                state: &state.name,
                subtask,
                key: Json(&key),
                index: Json(&index),
                value: Json(&value),
            };
            writeln!(out, "{}", serde_json::to_string(&line)?)?;
        }
        Ok(())
    })
}

/// Hands `each` the parts of `state`, with the index of their subtask.
fn read(
    operator: &StoredOperator,
    state: &StateSpec,
    each: &mut dyn FnMut(usize, &StatePart) -> Result<()>,
) -> Result<()> {
    let mut subtasks = operator.subtasks.iter().enumerate();
    subtasks.try_for_each(|(index, it)| it.read(&state.name, &mut |part| each(index, part)))
}

/// One line of a dump.
#[derive(Serialize)]
struct Entry<'a> {
    id: OperatorId,
    index: Json<'a>,
    key: Json<'a>,
    state: &'a str,
    subtask: usize,
    uid: Option<&'a str>,
    value: Json<'a>,
}

/// A stored value as JSON, written so that different values of one type never look alike.
struct Json<'a>(&'a Tree<'a>);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Tree::Some(inner) if matches!(**inner, Tree::Unit | Tree::None | Tree::Some(_)) => {
                BTreeMap::from([("Some", Json(inner))]).serialize(serializer)
            }
            Tree::Some(inner) => Json(inner).serialize(serializer),
            // Many readers of JSON would round these.
            &Tree::Unsigned(wide) if u64::try_from(wide).is_err() => serializer.collect_str(&wide),
            &Tree::Negative(wide) if i64::try_from(wide).is_err() => serializer.collect_str(&wide),
            &Tree::F32(bits) if !f32::from_bits(bits).is_finite() => {
                serializer.collect_str(&f32::from_bits(bits))
            }
            &Tree::F64(bits) if !f64::from_bits(bits).is_finite() => {
                serializer.collect_str(&f64::from_bits(bits))
            }
            Tree::List(elements) => serializer.collect_seq(elements.iter().map(Json)),
            Tree::Map(entries) => {
                let are_names = entries.iter().all(|(key, _)| matches!(key, Tree::Text(_)));
                let mut map = serializer.serialize_map(None)?;
                for (key, value) in entries {
                    if are_names {
                        map.serialize_entry(key, &Json(value))?;
                    } else {
                        let key = serde_json::to_string(&Json(key)).map_err(S::Error::custom)?;
                        map.serialize_entry(&key, &Json(value))?;
                    }
                }
                map.end()
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
