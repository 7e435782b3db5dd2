//! What other subtasks send to a task.

use std::collections::{BTreeMap, HashMap};

use bytes::Buf;
use chainfuse_core::exchange::Batch;
use chainfuse_core::plan::{DistributionPattern, JobVertex, NodeId};
use chainfuse_core::task::{Ending, Halted, Host};
use chainfuse_runtime::remote::{Replay, TaskEvent, TaskHost};

use super::gathering::Gathering;
use super::protocol::{Content, Envelope};
use super::uplink::Packings;

/// The channels into a subtask. Flink mixes them, and their envelopes tell them apart again.
pub struct Downlink {
    /// By the position of each edge: the input that it feeds, and how that is packed.
    inputs: BTreeMap<usize, (usize, Packings)>,
    /// The channel of each edge and writer, numbered as they first come.
    channels: HashMap<(usize, usize), usize>,
    /// For the records and for the partial values of each input. They are filled again and again.
    batches: HashMap<(usize, bool), Batch>,
    head: Option<NodeId>,
}

impl Downlink {
    pub fn new(inputs: BTreeMap<usize, (usize, Packings)>, vertex: &JobVertex) -> Self {
        // Where only the first writer has records, the task expects those on the first channel.
        let first =
            vertex.inputs.first().filter(|edge| edge.pattern == DistributionPattern::AllToAll);
        Self {
            inputs,
            channels: first.map(|edge| ((edge.edge.position, 0), 0)).into_iter().collect(),
            batches: HashMap::new(),
            head: vertex.operators.last().map(|head| head.node),
        }
    }

    /// Adds one of Flink's records to the input that is being gathered, and returns that once it is complete.
    pub fn gather(
        &mut self,
        record: &[u8],
        to: &mut Gathering,
        host: &TaskHost,
    ) -> Result<Option<Replay>, Halted> {
        let Envelope { position, writer, .. } = Envelope::take(&mut &*record);
        let gathered = match self.unpack(record, host)? {
            TaskEvent::Batch { batch, .. } => {
                to.add((position, writer), batch, host).map(|()| None)
            }
            _ => to.end_channel(),
        };
        gathered.map_err(|error| host.fail(error))
    }

    /// What one of Flink's records holds for the task of `host`.
    pub fn unpack(&mut self, mut record: &[u8], host: &TaskHost) -> Result<TaskEvent<'_>, Halted> {
        let Envelope { position, writer, content, .. } = Envelope::take(&mut record);
        let unused = self.channels.len();
        let channel = *self.channels.entry((position, writer)).or_insert(unused);
        let ending = match content {
            Content::Packet | Content::Partials => {
                let (input, Packings { records, partials }) = self.inputs[&position];
                let partials = partials.filter(|_| matches!(content, Content::Partials));
                if let Some(head) = self.head.filter(|_| partials.is_some()) {
                    host.view.meter(head).records_in.add(record.get_u64().try_into().unwrap_or(0));
                }
                let batch = self.batches.entry((input, partials.is_some())).or_default();
                batch.is_combined = partials.is_some();
                (partials.unwrap_or(records).unpack)(record, batch).map_err(|error| {
                    host.fail(format!("cannot read a record from another process: {error}").into())
                })?;
                return Ok(TaskEvent::Batch { channel, input, batch });
            }
            Content::FinishAgain => return Ok(TaskEvent::End { channel, ending: Ending::Finish }),
            Content::Finish => Ending::Finish,
            Content::Drain => {
                host.control.stop(Ending::Finish);
                Ending::Finish
            }
            Content::Stop => Ending::Stop,
        };
        host.note_fresh_ending();
        Ok(TaskEvent::End { channel, ending })
    }
}
