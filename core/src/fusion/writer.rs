//! The end of a chain at a cut edge.

use std::any::Any;
use std::mem;

use super::route::{Route, Routing};
use super::{Channel, Chunk, Factory, Flow, Recipe, Signal, Stage, Task, Wire};
use crate::plan::{EdgeId, NodeId};

/// Gathers records into one batch for each reader.
pub struct Writer<T> {
    routing: Routing<T>,
    picks: Vec<usize>,
    lanes: Vec<Lane<T>>,
    batch_size: usize,
    task: Task,
}

struct Lane<T> {
    batch: Chunk<T>,
    /// The box that the last batch came back in, kept to carry the next.
    #[allow(clippy::box_collection)]
    envelope: Option<Box<Chunk<T>>>,
    channel: Box<dyn Channel>,
}

impl<T: Send + 'static> Writer<T> {
    pub(super) fn new(wire: Wire, route: &Route<T>, task: &Task) -> Self {
        let routing = route.routing(&wire, task.subtask().index());
        let lane = |channel| Lane { batch: Chunk::new(), envelope: None, channel };
        let lanes = wire.channels.into_iter().map(lane).collect();
        Self { routing, picks: Vec::new(), lanes, batch_size: wire.batch_size, task: task.clone() }
    }

    /// For the edges from `first` on into an operator with several inputs, which are never links.
    pub(crate) fn factory(to: NodeId, first: usize, routes: Vec<Route<T>>) -> Factory<Self> {
        Factory::of(Recipe::new((EdgeId { to, position: first }, routes)))
    }
}

impl<T: Send + 'static> Stage for Writer<T> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, task: &Task) -> Self {
        let (first, routes): &(EdgeId, Vec<Route<T>>) = recipe.get();
        let wire = task.wire(EdgeId { position: first.position + position, ..*first });
        Self::new(wire.expect("a plan links only sole inputs"), &routes[position], task)
    }

    #[inline(never)]
    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        match &mut self.routing {
            Routing::First => self.lanes[0].append(chunk, self.batch_size),
            Routing::All(copy) => {
                for lane in &mut self.lanes[1..] {
                    copy(chunk, &mut lane.batch);
                    lane.send_at(self.batch_size)?;
                }
                self.lanes[0].append(chunk, self.batch_size)
            }
            Routing::Each(pick) => {
                let picked = pick(chunk, &mut self.picks);
                for (record, lane) in chunk.drain(..).zip(self.picks.drain(..)) {
                    let lane = &mut self.lanes[lane];
                    lane.batch.push(record);
                    lane.send_at(self.batch_size)?;
                }
                picked.map_err(|error| self.task.fail(error))
            }
        }
    }

    #[inline(never)]
    fn signal(&mut self, signal: Signal) -> Flow {
        self.lanes.iter_mut().try_for_each(|lane| {
            if matches!(signal, Signal::Flush | Signal::Finish | Signal::Stop) {
                lane.send_at(1)?;
            }
            lane.channel.signal(signal)
        })
    }
}

impl<T: Send + 'static> Lane<T> {
    fn append(&mut self, chunk: &mut Chunk<T>, batch_size: usize) -> Flow {
        if self.batch.len() + chunk.len() > batch_size {
            self.send_at(1)?;
        }
        self.batch.append(chunk);
        self.send_at(batch_size)
    }

    #[inline]
    fn send_at(&mut self, size: usize) -> Flow {
        if self.batch.len() >= size { self.send() } else { Ok(()) }
    }

    #[inline(never)]
    fn send(&mut self) -> Flow {
        let mut envelope = self.envelope.take().unwrap_or_default();
        mem::swap(&mut *envelope, &mut self.batch);
        let returned = self.channel.send(envelope)?;
        self.envelope = returned.and_then(|batch| (batch as Box<dyn Any>).downcast().ok());
        if let Some(envelope) = &mut self.envelope {
            mem::swap(&mut **envelope, &mut self.batch);
        }
        Ok(())
    }
}
