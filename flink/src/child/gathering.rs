//! The input of a subtask in batch mode.
//!
//! Flink keeps the blocking data sets, but mixes their channels and knows nothing of keys. So the child sorts what
//! comes, as writers do within one process, and starts its chain on that once every channel has ended.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use chainfuse_core::exchange::Batch;
use chainfuse_core::plan::{JobVertex, Mode, Policies};
use chainfuse_core::spill::Spill;
use chainfuse_core::{Program, Result};
use chainfuse_runtime::remote::{Intake, Replay, SealedIntake, TaskHost};

pub struct Gathering {
    program: Program,
    vertex: JobVertex,
    spill: Spill,
    /// By the position of each edge and the index of its writer.
    intakes: BTreeMap<(usize, usize), Intake>,
    open_channels: usize,
}

impl Gathering {
    /// For a subtask of `vertex` with so many `channels`.
    pub fn new(program: &Program, vertex: &JobVertex, channels: usize, spill: &Spill) -> Self {
        let (program, vertex, spill) = (program.clone(), vertex.clone(), spill.clone());
        Self { program, vertex, spill, intakes: BTreeMap::new(), open_channels: channels }
    }

    /// Empties a `batch` from the `writer` of the edge at that `position`.
    pub fn add(
        &mut self,
        (position, writer): (usize, usize),
        batch: &mut Batch,
        host: &TaskHost,
    ) -> Result<()> {
        match self.intakes.entry((position, writer)) {
            Entry::Occupied(known) => known.into_mut().add(batch, host),
            Entry::Vacant(new) => {
                let edge = self.vertex.inputs.iter().find(|it| it.edge.position == position);
                let edge = *edge.ok_or("Flink sends records on an edge that the plan lacks")?;
                new.insert(Intake::new(&self.program, (edge, &self.vertex), false, &self.spill)?)
                    .add(batch, host)
            }
        }
    }

    /// Hears that a channel has ended, and returns all the input once none is left.
    pub fn end_channel(&mut self) -> Result<Option<Replay>> {
        self.open_channels -= 1;
        let Some(head) = self.vertex.operators.last().filter(|_| self.open_channels == 0) else {
            return Ok(None);
        };
        let intakes = std::mem::take(&mut self.intakes).into_values();
        let mut sealed: Vec<_> = intakes.map(Intake::seal).collect::<Result<_>>()?;
        let (channels, topology) =
            (sealed.iter_mut().flat_map(SealedIntake::open).collect(), &self.program.topology);
        let policy = Policies::new(topology, Mode::Batch)[head.node];
        Ok(Some(Replay::new((topology, &self.vertex, &policy), channels, None)))
    }
}
