//! The end of a chain at a cut edge.

use std::any::Any;

use super::route::{Route, Routing};
use super::{
    Channel, Chunk, Factory, Flow, Marks, Parcel, Recipe, Signal, SplitEvent, Stage, Task, Wire,
};
use crate::Timestamp;
use crate::plan::{EdgeId, NodeId};

/// What the end of a chain is built from.
pub struct Outlet<'a, T> {
    pub(crate) wire: Wire,
    pub(crate) route: &'a Route<T>,
    pub(crate) reader: NodeId,
    pub(crate) task: &'a Task,
}

impl<T: Send + 'static> Outlet<'_, T> {
    pub(crate) fn into_writer(self) -> Box<dyn Exit<T>> {
        Box::new(Writer::new(self.wire, self.route, self.task))
    }
}

/// The end of a chain.
pub trait Exit<T> {
    /// As [`Stage::push`].
    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow;

    /// As [`Stage::signal`].
    fn signal(&mut self, signal: Signal) -> Flow;
}

impl<T: Send + 'static> Exit<T> for Writer<T> {
    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        Stage::push(self, chunk)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        Stage::signal(self, signal)
    }
}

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
    /// Records that are dealt one by one gather in a `batch` that never leaves this core's cache. One
    /// copy then takes them into the memory that the reader has had.
    outgoing: Option<Chunk<T>>,
    marks: Marks,
    /// Whether its reader has yet to hear that no split leads there.
    expects_splits: bool,
    /// The last parcel that came back, kept to carry the next batch.
    parcel: Option<Box<Parcel<T>>>,
    channel: Box<dyn Channel>,
}

impl<T: Send + 'static> Writer<T> {
    pub(crate) fn new(wire: Wire, route: &Route<T>, task: &Task) -> Self {
        let routing = route.routing(&wire, task.subtask().index());
        let is_dealt = matches!(routing, Routing::Each(_));
        let lane = |channel| Lane {
            batch: Chunk::new(),
            outgoing: is_dealt.then(Chunk::new),
            marks: Marks::new(),
            expects_splits: true,
            parcel: None,
            channel,
        };
        let lanes = wire.channels.into_iter().map(lane).collect();
        Self { routing, picks: Vec::new(), lanes, batch_size: wire.batch_size, task: task.clone() }
    }

    pub(crate) fn batch_size(&self) -> usize {
        self.batch_size
    }

    pub(crate) fn send_all(&mut self) -> Flow {
        self.lanes.iter_mut().try_for_each(|lane| lane.send_at(1))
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
                // A lane that one more such chunk could overfill goes now.
                let nearly_full =
                    self.batch_size - (chunk.len() / self.lanes.len()).min(self.batch_size / 4);
                deal(chunk, &self.picks, &mut self.lanes);
                self.picks.clear();
                self.lanes.iter_mut().try_for_each(|lane| lane.send_at(nearly_full))?;
                picked.map_err(|error| self.task.fail(error))
            }
        }
    }

    #[inline(never)]
    fn signal(&mut self, signal: Signal) -> Flow {
        let is_first_only = matches!(self.routing, Routing::First);
        self.lanes.iter_mut().enumerate().try_for_each(|(index, lane)| {
            if matches!(signal, Signal::Split(_)) && is_first_only && index > 0 {
                return lane.expect_no_splits(self.batch_size);
            }
            if signal.is_mark() {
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

/// Moves each record that has a pick to that lane.
#[inline(never)]
fn deal<T: Send + 'static>(chunk: &mut Chunk<T>, picks: &[usize], lanes: &mut [Lane<T>]) {
    if !chunk.times.is_empty() {
        lanes.iter_mut().for_each(Lane::pad_times);
        for (time, &pick) in chunk.times.drain(..).zip(picks) {
            lanes[pick].batch.times.push(time);
        }
    }
    for (record, &pick) in chunk.records.drain(..).zip(picks) {
        lanes[pick].batch.records.push(record);
    }
}

impl<T: Send + 'static> Lane<T> {
    fn append(&mut self, chunk: &mut Chunk<T>, batch_size: usize) -> Flow {
        if self.batch.len() + chunk.len() > batch_size {
            self.send_at(1)?;
        }
        if self.batch.len() == 0 && 2 * chunk.len() > batch_size {
            std::mem::swap(&mut self.batch, chunk);
            return self.send();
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

    /// A reader that gets no records must not wait for the watermarks of their splits.
    fn expect_no_splits(&mut self, batch_size: usize) -> Flow {
        if std::mem::take(&mut self.expects_splits) {
            self.mark(Signal::Split(SplitEvent::Expecting(false)));
        }
        self.send_at(batch_size)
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
        if let Some(outgoing) = &mut self.outgoing {
            outgoing.append(&mut self.batch);
        }
        parcel.load(self.outgoing.as_mut().unwrap_or(&mut self.batch), &mut self.marks);
        let returned = self.channel.send(parcel)?;
        self.parcel = returned.and_then(|batch| (batch as Box<dyn Any>).downcast().ok());
        Ok(())
    }
}
