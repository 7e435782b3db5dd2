//! Seeded random jobs, each with a model in plain Rust.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::thread;

use chainfuse::prelude::*;
use fastrand::Rng;

/// Describes the job of `seed`, gives each of its outputs to `end`, and returns all that they must hold.
pub fn describe(
    env: &Env,
    (seed, parallelism, random_hints): (u64, usize, bool),
    crossings: &Crossings,
    end: impl Fn(BoxStream<(usize, u64)>),
) -> Vec<(usize, u64)> {
    let hints = random_hints.then(|| Rng::with_seed(seed << 8 | parallelism as u64));
    let (shape, crossings) = (Rng::with_seed(seed), Arc::clone(crossings));
    Generator { env, shape, hints, parallelism, nodes: 0, streams: Vec::new(), crossings }
        .build(end)
}

/// A number, and who touched it last. A record changes thread when it takes a channel, unless that
/// is of a `key_by` and stays in its slot.
#[derive(Clone, Serialize, Deserialize)]
struct Traced {
    value: u64,
    node: usize,
    thread: u64,
}

/// Every edge that a record has taken, and whether it stayed on its thread.
pub type Crossings = Arc<Mutex<BTreeSet<(usize, usize, bool)>>>;

#[derive(Clone)]
struct Tracer {
    node: usize,
    crossings: Crossings,
}

impl Tracer {
    fn take(&self, record: &Traced) -> u64 {
        self.crossings.lock().unwrap().insert((
            record.node,
            self.node,
            record.thread == this_thread(),
        ));
        record.value
    }

    fn give(&self, value: u64) -> Traced {
        Traced { value, node: self.node, thread: this_thread() }
    }
}

fn this_thread() -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(thread::current().id())
}

#[operator]
fn source(subtask: Subtask, #[param] tracer: Tracer) -> impl Iterator<Item = Traced> {
    (subtask.index() as u64..RECORDS).step_by(subtask.count()).map(move |value| tracer.give(value))
}

#[operator]
fn expand(
    record: Traced,
    #[param] tracer: &Tracer,
    out: &mut impl Emit<Traced>,
    #[side] side: &mut impl Emit<Traced>,
) {
    let value = tracer.take(&record);
    expanded(value).for_each(|value| out.emit(tracer.give(value)));
    side.emit(tracer.give(value + 1));
}

fn expanded(value: u64) -> impl Iterator<Item = u64> {
    (0..value % 3).map(move |copy| (value * 7 + copy) % 1009)
}

#[derive(Clone)]
struct Join(Tracer);

#[operator]
impl Join {
    #[input]
    fn left(&self, record: Traced) -> Traced {
        self.0.give(self.0.take(&record) + 2)
    }

    #[input]
    fn right(&self, record: Traced) -> Traced {
        self.0.give(self.0.take(&record) + 5)
    }
}

const RECORDS: u64 = 40;

/// A stream, and the values that it must hold.
#[derive(Clone)]
struct Modelled {
    stream: BoxStream<Traced>,
    values: Vec<u64>,
    from_source: bool,
}

/// Builds one topology from `shape`, with options from `hints` if there are any.
struct Generator<'a> {
    env: &'a Env,
    shape: Rng,
    hints: Option<Rng>,
    parallelism: usize,
    nodes: usize,
    streams: Vec<Modelled>,
    crossings: Crossings,
}

impl Generator<'_> {
    fn tracer(&mut self) -> Tracer {
        self.nodes += 1;
        Tracer { node: self.nodes - 1, crossings: Arc::clone(&self.crossings) }
    }

    fn options(&mut self, reads_source: bool) -> (chainfuse::ChainingStrategy, usize) {
        let Some(hints) = &mut self.hints else { return (ALWAYS, self.parallelism) };
        let with_sources = if reads_source { HEAD_WITH_SOURCES } else { ALWAYS };
        let strategy =
            hints.choice([ALWAYS, ALWAYS, HEAD, NEVER, with_sources, with_sources]).unwrap();
        (strategy, if hints.usize(..5) == 0 { hints.usize(1..=4) } else { self.parallelism })
    }

    /// Some earlier stream, perhaps partitioned, and perhaps united with another or with itself.
    fn input(&mut self) -> Modelled {
        let Modelled { stream, mut values, mut from_source } =
            self.streams[self.shape.usize(..self.streams.len())].clone();
        let mut stream = match self.shape.usize(..14) {
            0 => stream.rebalance().boxed(),
            1 => stream.rescale().boxed(),
            2 => stream.shuffle().boxed(),
            3 => stream.global().boxed(),
            4 => stream.key_by(|record| &record.value).boxed(),
            5 => stream.partition_custom(|record, of| record.node % of).boxed(),
            _ => stream,
        };
        if values.len() < 200 && self.shape.usize(..5) == 0 {
            let other = self.input();
            stream = stream.union(other.stream).boxed();
            values.extend(other.values);
            from_source |= other.from_source;
        }
        Modelled { stream, values, from_source }
    }

    fn add(&mut self, stream: impl Stream<Item = Traced>, values: impl IntoIterator<Item = u64>) {
        self.streams.push(Modelled {
            stream: stream.boxed(),
            values: values.into_iter().collect(),
            from_source: false,
        });
    }

    fn add_source(&mut self) {
        let (strategy, subtasks) = self.options(false);
        let stream =
            self.env.source(source(self.tracer())).chain(strategy).parallelism(subtasks).boxed();
        self.streams.push(Modelled { stream, values: (0..RECORDS).collect(), from_source: true });
    }

    fn add_operator(&mut self) {
        let (Modelled { stream, values, from_source }, tracer) = (self.input(), self.tracer());
        match self.shape.usize(..4) {
            0 => {
                let (strategy, subtasks) = self.options(from_source);
                let stream = stream.map(move |record| tracer.give(tracer.take(&record) + 3));
                self.add(
                    stream.chain(strategy).parallelism(subtasks),
                    values.iter().map(|value| value + 3),
                );
            }
            1 => {
                let (strategy, subtasks) = self.options(from_source);
                let (main, side) = stream
                    .apply(expand(tracer))
                    .chain(strategy)
                    .parallelism(subtasks)
                    .split_sides();
                self.add(main, values.iter().copied().flat_map(expanded));
                self.add(side, values.iter().map(|value| value + 1));
            }
            2 => {
                let right = self.input();
                let (strategy, subtasks) = self.options(from_source || right.from_source);
                let joined = stream
                    .connect(right.stream)
                    .apply(Join(tracer))
                    .chain(strategy)
                    .parallelism(subtasks);
                self.add(
                    joined,
                    values
                        .iter()
                        .map(|value| value + 2)
                        .chain(right.values.iter().map(|value| value + 5)),
                );
            }
            _ => {
                // One record for each key. It takes three nodes to trace, as a reduce sees only some records.
                let (reduce, after) = (self.tracer(), self.tracer());
                let distinct = (stream.map(move |record| tracer.give(tracer.take(&record))))
                    .key_by(|record| &record.value)
                    .window(EndOfInput)
                    .reduce(move |_, next| _ = reduce.take(&next))
                    .map(move |record| after.give(record.value));
                self.add(distinct, values.into_iter().collect::<BTreeSet<_>>());
            }
        }
    }

    /// Ends about half the streams in sinks, and returns what they must get.
    fn build(mut self, end: impl Fn(BoxStream<(usize, u64)>)) -> Vec<(usize, u64)> {
        (0..self.shape.usize(1..=3)).for_each(|_| self.add_source());
        (0..self.shape.usize(1..=7)).for_each(|_| self.add_operator());
        let (mut expected, last) = (Vec::new(), self.streams.len() - 1);
        for (index, Modelled { stream, values, .. }) in
            std::mem::take(&mut self.streams).into_iter().enumerate()
        {
            if index == last || self.shape.bool() {
                let tracer = self.tracer();
                self.tracer();
                end(stream.map(move |record| (index, tracer.take(&record))).boxed());
                expected.extend(values.into_iter().map(|value| (index, value)));
            }
        }
        expected.sort_unstable();
        expected
    }
}
