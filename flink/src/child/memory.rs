//! How much memory a child's state may take, unless `--state-memory` says.

use chainfuse_core::plan::{JobGraph, JobVertex, Mode};
use chainfuse_core::schema::Redistribution;
use serde::Deserialize;

/// What a child takes beside its state.
const PROCESS_BYTES: u64 = 50 << 20;

const LEAST_BYTES: u64 = 32 << 20;

/// The bytes that Flink has set aside for one slot, and that its JVM does not use for a job of ours.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlotMemory {
    managed: u64,
    off_heap: u64,
}

impl SlotMemory {
    /// An equal share for each child in the slot that may spill, of which that of `vertex` is one.
    pub fn share(&self, graph: &JobGraph, vertex: &JobVertex) -> u64 {
        let spills = |it: &&JobVertex| {
            let mut states = it.members().flat_map(|operator| &operator.states);
            states.any(|state| state.redistribution == Redistribution::Keyed)
                || graph.mode() == Mode::Batch && !it.inputs.is_empty()
        };
        let neighbours =
            graph.vertices.iter().filter(|it| it.slot_sharing_group == vertex.slot_sharing_group);
        let mut groups = graph.slot_sharing_groups.iter();
        let declared = groups
            .find(|it| it.name == vertex.slot_sharing_group)
            .map(|it| it.resources.memory_mib << 20);
        let all = self.managed + declared.filter(|&bytes| bytes > 0).unwrap_or(self.off_heap);
        let spare = all.saturating_sub(PROCESS_BYTES * neighbours.clone().count() as u64);
        (spare / neighbours.filter(spills).count().max(1) as u64).max(LEAST_BYTES)
    }
}
