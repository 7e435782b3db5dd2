//! `state list` and `state dump`: a savepoint as JSON Lines. They need none of the job's types.

use std::io::{self, BufWriter, Write};

use chainfuse_core::Timestamp;
use chainfuse_core::codec::Tree;
use chainfuse_core::plan::OperatorId;
use chainfuse_core::schema::{Redistribution, StateSpec};
use chainfuse_core::snapshot::{StatePart, StoredOperator};
use serde::Serialize;
use serde_json::json;

use super::json::Json;
use crate::Result;
use crate::cli::output::unless_closed;

/// Prints what `write` makes of each state of the `operators`.
pub fn print<'a>(
    mut operators: impl Iterator<Item = &'a StoredOperator>,
    write: fn(&StoredOperator, &StateSpec, &mut dyn Write) -> Result<()>,
) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = operators.try_for_each(|operator| {
        operator.states.iter().try_for_each(|state| write(operator, state, &mut out))
    });
    let Err(error) = written else { return unless_closed(out.flush()) };
    // Only the output fails with a bare I/O error.
    unless_closed(Err(*error.downcast()?))
}

fn if_any(watermark: Timestamp) -> Option<Timestamp> {
    (watermark > Timestamp::MIN).then_some(watermark)
}

pub fn list(operator: &StoredOperator, state: &StateSpec, out: &mut dyn Write) -> Result<()> {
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
        "watermark": if_any(operator.watermark()),
    });
    Ok(writeln!(out, "{line}")?)
}

pub fn dump(operator: &StoredOperator, state: &StateSpec, out: &mut dyn Write) -> Result<()> {
    let ended = operator.subtasks.iter().all(|it| it.finished);
    read(operator, state, &mut |subtask, part| {
        let mut decoder = part.decoder();
        while !decoder.is_at_end() {
            let (key, index, value): (Tree<'_>, Tree<'_>, Tree<'_>) =
                (decoder.read()?, decoder.read()?, decoder.read()?);
            let line = Entry {
                ended,
                uid: operator.uid.as_deref(),
                id: operator.id,
                state: &state.name,
                subtask,
                key: Json(&key),
                index: Json(&index),
                value: Json(&value),
                watermark: if_any(operator.subtasks[subtask].watermark),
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
    /// Whether it is of a source that had read all its input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ended: bool,
    id: OperatorId,
    index: Json<'a>,
    key: Json<'a>,
    state: &'a str,
    subtask: usize,
    uid: Option<&'a str>,
    value: Json<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watermark: Option<Timestamp>,
}
