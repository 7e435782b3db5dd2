//! What other subtasks send to a chain.

use std::collections::{BTreeMap, HashMap};

use chainfuse_core::fusion::{Batch, Flow, Host, Packing, Signal};
use chainfuse_core::plan::{DistributionPattern, JobVertex};
use chainfuse_runtime::remote::Chain;

use super::protocol::{Content, Envelope};

/// The channels into a subtask. Flink mixes them, and their envelopes tell them apart again.
pub struct Downlink {
    /// By the position of each edge: the input that it feeds, and its records' packing.
    inlets: BTreeMap<usize, (usize, Packing)>,
    /// The channel of each edge and writer, numbered as they first come.
    channels: HashMap<(usize, usize), usize>,
    /// By channel.
    is_open: Vec<bool>,
    /// By input.
    spare: HashMap<usize, Box<dyn Batch>>,
}

impl Downlink {
    pub fn new(
        inlets: BTreeMap<usize, (usize, Packing)>,
        channels: usize,
        vertex: &JobVertex,
    ) -> Self {
        // Where only the first writer has records, the chain expects those on the first channel.
        let first =
            vertex.inputs.first().filter(|edge| edge.pattern == DistributionPattern::AllToAll);
        Self {
            inlets,
            channels: first.map(|edge| ((edge.edge.position, 0), 0)).into_iter().collect(),
            is_open: vec![true; channels],
            spare: HashMap::new(),
        }
    }

    /// Gives `chain` what one of Flink's records holds.
    pub fn deliver(&mut self, mut record: &[u8], chain: &mut Chain) -> Flow {
        let Envelope { position, writer, content, .. } = Envelope::take(&mut record);
        let unused = self.channels.len();
        let channel = *self.channels.entry((position, writer)).or_insert(unused);
        let (signal, is_repeated) = match content {
            Content::Finish => (Signal::Finish, false),
            Content::FinishAgain => (Signal::Finish, true),
            Content::Drain => {
                chain.host.control.stop(Signal::Finish);
                (Signal::Finish, false)
            }
            Content::Stop => (Signal::Stop, false),
            Content::Packet => {
                let (input, packing) = self.inlets[&position];
                let mut batch =
                    (packing.unpack)(record, self.spare.remove(&input)).map_err(|error| {
                        chain.host.fail(
                            format!("cannot read a record from another process: {error}").into(),
                        )
                    })?;
                chain.take_batch(channel, input, &mut *batch)?;
                self.spare.insert(input, batch);
                return Ok(());
            }
        };
        self.is_open[channel] = false;
        chain.host.inheritance.note_input(is_repeated);
        chain.end_channel(channel, signal)
    }

    /// Ends the channels that are still open. Flink restores a task that had ended without its child.
    pub fn finish(&mut self, chain: &mut Chain) -> Flow {
        (self.is_open.iter_mut().enumerate())
            .filter_map(|(channel, is_open)| std::mem::take(is_open).then_some(channel))
            .try_for_each(|channel| chain.end_channel(channel, Signal::Finish))
    }
}
