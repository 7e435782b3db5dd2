//! timely. It has no keyed state and no windows, so those are `unary` operators.

use peers::*;
use rustc_hash::FxHashMap;
use std::{cell::Cell, collections::BTreeMap, rc::Rc};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::{Filter, Map};
use timely::dataflow::operators::{Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, StreamVec};
use timely::worker::Worker;

type Stream<'scope, D> = StreamVec<'scope, u64, D>;
type Out<D> = CapacityContainerBuilder<Vec<D>>;

const BATCH: u64 = 1024;
const BATCHES_PER_STEP: u64 = 16;
const EPOCH: u64 = 1 << 16;
const AHEAD: u64 = 16;

/// Feeds this worker's records to the dataflow and sums `term` over its outputs.
///
/// timely has no back-pressure, so the driver supplies it. An epoch is `epoch` record indices
/// and `tick` units of time, and no source runs more than `AHEAD` epochs before the sinks.
fn drive<D: Clone + 'static, R: 'static>(
    worker: &mut Worker,
    (n, epoch, tick): (u64, u64, u64),
    record: impl Fn(u64) -> D,
    build: impl for<'scope> FnOnce(Stream<'scope, D>) -> Stream<'scope, R>,
    term: impl Fn(&R) -> u64 + 'static,
) -> u64 {
    let (index, peers) = (worker.index() as u64, worker.peers() as u64);
    let mut input = InputHandle::<u64, Out<D>>::new();
    let probe = ProbeHandle::new();
    let checksum = Rc::new(Cell::new(0u64));
    let total = checksum.clone();
    worker.dataflow(|scope| {
        build(input.to_stream(scope))
            .unary::<Out<()>, _, _, _>(Pipeline, "Sum", |_, _| {
                move |input, _| {
                    input.for_each(|_, data| {
                        total.set(data.iter().map(&term).fold(total.get(), u64::wrapping_add))
                    })
                }
            })
            .probe_with(&probe);
    });

    let (mut next, mut batch, mut sent) = (index, Vec::new(), 0u64);
    for round in 1..=n.div_ceil(epoch) {
        let end = n.min(round * epoch);
        while next < end {
            let len = (end - next).div_ceil(peers).min(BATCH);
            batch.clear();
            batch.extend((0..len).map(|j| record(next + j * peers)));
            next += len * peers;
            input.send_batch(&mut batch);
            sent += 1;
            // Often enough for the batches in flight to stay in cache.
            if sent % BATCHES_PER_STEP == 0 {
                worker.step();
            }
        }
        input.advance_to(round * tick);
        while probe.less_than(&(round.saturating_sub(AHEAD) * tick)) {
            worker.step_or_park(None);
        }
    }
    input.close();
    while !probe.done() {
        worker.step_or_park(None);
    }
    checksum.get()
}

fn chain(worker: &mut Worker, Job { n, hand, .. }: Job) -> u64 {
    use chain::*;
    fn stock(records: Stream<u64>) -> Stream<u64> {
        records
            .map_in_place(|x| *x = map::<1>(*x))
            .map_in_place(|x| *x = map::<2>(*x))
            .map_in_place(|x| *x = map::<3>(*x))
            .filter(keep)
            .map_in_place(|x| *x = map::<4>(*x))
            .flat_map(expand)
            .map_in_place(|x| *x = map::<5>(*x))
            .map_in_place(|x| *x = map::<6>(*x))
    }
    fn by_hand(records: Stream<u64>) -> Stream<u64> {
        records.unary::<Out<u64>, _, _, _>(Pipeline, "Fused", |_, _| {
            let mut out = Vec::new();
            move |input, output| {
                input.for_each(|time, data| {
                    fused(data, &mut out);
                    output.session(&time).give_container(&mut out);
                })
            }
        })
    }
    drive(worker, (n, EPOCH, 1), splitmix, if hand { by_hand } else { stock }, |x| *x)
}

fn keyed(worker: &mut Worker, Job { n, .. }: Job) -> u64 {
    fn build(records: Stream<(u64, u64)>) -> Stream<(u64, u64, u64)> {
        let by_key = Exchange::new(|record: &(u64, u64)| route(record.0));
        records.unary::<Out<_>, _, _, _>(by_key, "RollingSum", |_, _| {
            let mut sums = FxHashMap::<u64, u64>::default();
            let mut out = Vec::new();
            move |input, output| {
                input.for_each(|time, data| {
                    out.clear();
                    out.extend(data.drain(..).map(|(key, value)| {
                        let sum = sums.entry(key).or_default();
                        *sum += value;
                        (key, value, *sum)
                    }));
                    output.session(&time).give_container(&mut out);
                })
            }
        })
    }
    drive(worker, (n, EPOCH, 1), keyed::record, build, |r| keyed::term(r.0, r.1, r.2))
}

/// Folds a stream into counts, which it emits when the stream ends.
fn count<'scope, D: 'static>(
    stream: Stream<'scope, D>,
    pact: impl timely::dataflow::channels::pact::ParallelizationContract<u64, Vec<D>>,
    add: impl Fn(&mut words::Counts, D) + 'static,
) -> Stream<'scope, (Box<str>, u64)> {
    stream.unary_frontier::<Out<_>, _, _, _>(pact, "Count", |capability, _| {
        let mut at_end = Some(capability.delayed(&u64::MAX));
        let mut counts = words::Counts::default();
        move |(input, frontier), output| {
            input.for_each(|_, data| data.drain(..).for_each(|d| add(&mut counts, d)));
            if let Some(time) = at_end.take_if(|_| frontier.is_empty()) {
                output.session(&time).give_iterator(counts.drain());
            }
        }
    })
}

fn words(worker: &mut Worker, Job { n, hand, .. }: Job, lines: words::Lines) -> u64 {
    use words::*;
    fn build<'scope>(
        text: Stream<'scope, &'static str>,
        hand: bool,
    ) -> Stream<'scope, (Box<str>, u64)> {
        let partial = if hand {
            count(text, Pipeline, |counts, line| split(line).for_each(|word| add(counts, word, 1)))
        } else {
            count(text.flat_map(split), Pipeline, |counts, word| add(counts, word, 1))
        };
        let by_word = Exchange::new(|(word, _): &(Box<str>, u64)| route(hash(word)));
        count(partial, by_word, |counts, (word, by)| *counts.entry(word).or_default() += by)
    }
    drive(worker, (n, EPOCH, 1), |i| line(lines, i), |text| build(text, hand), |r| term(&r.0, r.1))
}

fn sliding(worker: &mut Worker, Job { n, hand, .. }: Job) -> u64 {
    use sliding::*;
    // The timely timestamp is the last watermark. It lies in the same slide as the events sent
    // with it, so an event need not carry its own.
    const { assert!(SLIDE.is_multiple_of(WATERMARK_EVERY)) };

    /// Sums each slide next to the source, so that only partial sums are exchanged.
    fn combine(events: Stream<(u64, u64)>) -> Stream<(u64, u64)> {
        events.unary_frontier::<Out<_>, _, _, _>(Pipeline, "Combine", |_, _| {
            let mut open = BTreeMap::new();
            move |(input, frontier), output| {
                input.for_each(|time, data| {
                    let last = time.least().unwrap() / SLIDE * SLIDE + SLIDE - 1;
                    let (_, pane) =
                        open.entry(last).or_insert_with(|| (time.delayed(&last, 0), new_pane()));
                    data.drain(..).for_each(|(key, value)| *pane.entry(key).or_default() += value);
                });
                while let Some(first) = open.first_entry().filter(|e| !frontier.less_equal(e.key()))
                {
                    let (time, pane) = first.remove();
                    output.session(&time).give_iterator(pane.into_iter());
                }
            }
        })
    }

    fn build(events: Stream<(u64, u64)>, hand: bool) -> Stream<(u64, u64, u64)> {
        let events = if hand { combine(events) } else { events };
        let by_key = Exchange::new(|event: &(u64, u64)| route(event.0));
        events.unary_frontier::<Out<_>, _, _, _>(by_key, "Windows", |capability, _| {
            let mut open = BTreeMap::<u64, Pane>::new();
            let mut windows = Windows::default();
            let mut held = Some(capability.delayed(&SLIDE));
            move |(input, frontier), output| {
                input.for_each(|time, data| {
                    let end = time.least().unwrap() / SLIDE * SLIDE + SLIDE;
                    let pane = open.entry(end).or_insert_with(new_pane);
                    data.drain(..).for_each(|(key, value)| *pane.entry(key).or_default() += value);
                });
                while let Some(time) = held.take_if(|time| !frontier.less_than(time.time())) {
                    let mut session = output.session(&time);
                    let pane = open.remove(time.time()).unwrap_or_default();
                    windows.push(pane, |key, end, sum| session.give((key, end, sum)));
                    if !(frontier.is_empty() && open.is_empty() && windows.is_empty()) {
                        held = Some(time.delayed(&windows.next_end()));
                    }
                }
            }
        })
    }

    let record = |i| {
        let (key, value, _) = event(i);
        (key, value)
    };
    let pace = (n, WATERMARK_EVERY * EVENTS_PER_MS, WATERMARK_EVERY);
    drive(worker, pace, record, |events| build(events, hand), |r| term(r.0, r.1, r.2))
}

fn main() {
    peers::main(|job| {
        let config = match job.parallelism {
            1 => timely::Config::thread(),
            workers => timely::Config::process(workers as usize),
        };
        let workers = timely::execute(config, move |worker| match job.workload {
            Workload::Chain => chain(worker, job),
            Workload::Keyed => keyed(worker, job),
            Workload::Words(lines) => words(worker, job, lines),
            Workload::Sliding => sliding(worker, job),
        });
        workers.unwrap().join().into_iter().map(Result::unwrap).fold(0, u64::wrapping_add)
    })
}
