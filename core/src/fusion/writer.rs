//! The end of a chain at a cut edge.

use std::any::Any;

use super::route::{Route, Routing};
use super::{Channel, Chunk, Factory, Flow, Marks, Parcel, Recipe, Signal, Stage, Task, Wire};
use crate::Timestamp;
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
    marks: Marks,
    /// The last parcel that came back, kept to carry the next batch.
    parcel: Option<Box<Parcel<T>>>,
    channel: Box<dyn Channel>,
}

impl<T: Send + 'static> Writer<T> {
    pub(super) fn new(wire: Wire, route: &Route<T>, task: &Task) -> Self {
        let routing = route.routing(&wire, task.subtask().index());
        let lane =
            |channel| Lane { batch: Chunk::new(), marks: Marks::new(), parcel: None, channel };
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
                let picked = pick(&chunk.records, &mut self.picks);
                for (index, (record, lane)) in
                    chunk.records.drain(..).zip(self.picks.drain(..)).enumerate()
                {
                    let lane = &mut self.lanes[lane];
                    if let Some(&time) = chunk.times.get(index) {
                        lane.pad_times();
                        lane.batch.times.push(time);
                    }
                    lane.batch.records.push(record);
                    lane.send_at(self.batch_size)?;
                }
                chunk.times.clear();
                picked.map_err(|error| self.task.fail(error))
            }
        }
    }

    #[inline(never)]
    fn signal(&mut self, signal: Signal) -> Flow {
        self.lanes.iter_mut().try_for_each(|lane| {
            if signal.is_about_event_time() {
                lane.mark(signal);
                return lane.send_at(self.batch_size);
            }
            if matches!(signal, Signal::Flush | Signal::Barrier(_) | Signal::Finish | Signal::Stop)
            {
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

    /// Of two watermarks with no record between them, the later says all.
    fn mark(&mut self, signal: Signal) {
        let position = self.batch.len();
        if let Signal::Watermark(_) = signal {
            self.marks.pop_if(|last| matches!(*last, (at, Signal::Watermark(_)) if at == position));
        }
        self.marks.push((position, signal));
    }

    /// Catches up with the records that have no timestamp.
    #[inline]
    fn pad_times(&mut self) {
        if self.batch.times.len() < self.batch.len() {
            self.batch.times.resize(self.batch.len(), Timestamp::MIN);
        }
    }

    #[inline]
    fn send_at(&mut self, size: usize) -> Flow {
        if self.batch.len().max(self.marks.len()) >= size { self.send() } else { Ok(()) }
    }

    #[inline(never)]
    fn send(&mut self) -> Flow {
        if !self.batch.times.is_empty() {
            self.pad_times();
        }
        let mut parcel = self.parcel.take().unwrap_or_default();
        parcel.load(&mut self.batch, &mut self.marks);
        let returned = self.channel.send(parcel)?;
        self.parcel = returned.and_then(|batch| (batch as Box<dyn Any>).downcast().ok());
        Ok(())
    }
}
