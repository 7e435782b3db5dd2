//! Gets the state that a subtask starts with.

use std::collections::BTreeMap;

use bytes::Bytes;
use chainfuse_core::Result;
use chainfuse_core::plan::{JobVertex, NodeKind, OperatorConfig};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_runtime::checkpoint::Checkpoint;
use chainfuse_runtime::remote::{self, Home, Staging};
use serde_json::json;

use super::prepare::Assignment;
use super::protocol::{Bridge, Frame, Kind, home_of};

/// What Flink has for one operator, in either format.
#[derive(Default)]
struct Offer {
    summaries: Vec<Bytes>,
    first_format: Vec<(Home, Bytes)>,
}

/// How messages name the checkpoint, and as much of it as the subtask of `vertex` needs.
pub fn restore<'a>(
    assignment: &'a Assignment,
    vertex: &JobVertex,
    staging: &mut Staging,
    bridge: &mut Bridge<'_>,
) -> Result<(&'a str, Checkpoint)> {
    let mut offers = BTreeMap::<_, Offer>::new();
    loop {
        let Frame { kind, subject, number, body } = bridge.next()?;
        match kind {
            Kind::Summary => offers.entry(subject).or_default().summaries.push(body.into()),
            Kind::FirstFormat => {
                offers
                    .entry(subject)
                    .or_default()
                    .first_format
                    .push((home_of(number), body.into()));
            }
            _ => break,
        }
    }
    // Flink does not tell a task without state that it is being restarted, and the savepoint may be gone by then.
    let has_use = |it: &OperatorConfig| it.kind == NodeKind::Source || !it.states.is_empty();
    if let Some(path) = assignment.savepoint.as_ref().filter(|_| vertex.members().any(has_use)) {
        let mut savepoint = Checkpoint::open(path)?;
        savepoint.operators_mut().iter_mut().for_each(StoredOperator::forbid_deltas);
        return Ok((path, savepoint));
    }
    let (mut stored, folder) = (Vec::new(), staging.path().to_owned());
    for operator in vertex.members() {
        let node = operator.node.index();
        let Some(Offer { summaries, first_format }) = offers.remove(&node) else { continue };
        stored.push(if summaries.is_empty() {
            let joined = remote::assemble_first_format(assignment.index, first_format);
            let joined =
                joined.map_err(|problem| format!("the state of `{}` {problem}", operator.name))?;
            // It has been matched to the operator already, perhaps by a `uid_hash`.
            StoredOperator { id: operator.id, ..joined }
        } else {
            staging.restore(operator, summaries, &mut |places| {
                let request = json!({ "folder": folder.to_string_lossy(), "places": places });
                Ok(bridge.ask(Kind::Fetch, node, request.to_string().as_bytes()).map(drop)?)
            })?
        });
    }
    Ok(("Flink's checkpoint", Checkpoint::new("", stored)))
}
